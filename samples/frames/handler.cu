#include <vigil/start.hpp>

#include "frames.hpp"
#include "stages.hpp"

namespace {

struct Pipeline {
  static constexpr bool runs_on_host = true;
  static constexpr unsigned block_threads = 1024;
  Scratch scratch;

  VIGIL_HOST_DEVICE void operator()(vigil::grid team, const Process& request,
                                    std::uint32_t& checksum) const {
    const std::uint8_t* in = request.frame.data();
    std::uint32_t mine = 0;
    for_each_stage([&]<Stage Kind>(int stage) {
      if (stage > 0) team.sync();
      std::uint8_t* out = scratch.output_of(stage);
      mine = run_stage<Kind>(in, out, scratch.width, scratch.pixels, team.rank(), team.size());
      in = out;
    });
    const std::uint32_t total = team.reduce(mine);
    if (team.rank() == 0) checksum = total;
  }
};

}  // namespace

vigil::runtime<Process> start_pipeline(vigil::device where, Scratch scratch,
                                       const vigil::options& settings) {
  return vigil::start<Process>(where, Pipeline{scratch}, settings);
}
