#include <vigil/start.hpp>

#include "triangles.hpp"

namespace {

struct Projector {
  static constexpr bool runs_on_host = true;

  VIGIL_HOST_DEVICE void operator()(vigil::grid team, const Project& request, vigil::done&) const {
    // One SM alone reads the bus slowly, so neighbouring warps' worth of triangles go to different
    // blocks.
    const Project local = request;
    const std::uint32_t lanes = team.warp().size();
    const std::uint32_t blocks = team.size() / team.block().size();
    const std::uint32_t turn =
        team.block().rank() / lanes * blocks + team.rank() / team.block().size();
    for (std::size_t i = turn * lanes + team.warp().rank(); i < local.boxes.size();
         i += team.size()) {
      local.boxes[i] = local.bound(i);
    }
  }
};

}  // namespace

vigil::runtime<Project> start_projector(vigil::device where) {
  return vigil::start<Project>(where, Projector{});
}
