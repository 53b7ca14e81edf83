#include <vigil/start.hpp>

#include "triangles.hpp"

namespace {

struct Projector {
  static constexpr bool runs_on_host = true;

  VIGIL_HOST_DEVICE void operator()(vigil::grid team, const Project& request, vigil::done&) const {
    // One SM alone reads the bus slowly, so every block takes a share.
    const vigil::block block = team.block();
    const std::uint32_t blocks = team.size() / block.size();
    const auto count = static_cast<std::uint32_t>(request.boxes.size());
    const std::uint32_t share = (count + blocks - 1) / blocks;
    const std::uint32_t first = team.rank() / block.size() * share;
    for (std::uint32_t i = first + block.rank(); i < first + share && i < count;
         i += block.size()) {
      request.boxes[i] = request.bound(i);
    }
  }
};

}  // namespace

vigil::runtime<Project> start_projector(vigil::device where) {
  return vigil::start<Project>(where, Projector{});
}
