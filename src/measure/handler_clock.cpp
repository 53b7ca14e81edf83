#include <fmt/format.h>

#include <algorithm>
#include <vector>
#include <vigil/detail/protocol/control.hpp>
#include <vigil/handler_clock.hpp>

namespace vigil {

std::string to_string(handler_time time) {
  return fmt::format("{:.2f} µs in the slowest block, {:.2f} µs summed over blocks", time.max_us,
                     time.sum_us);
}

handler_clock::handler_clock(device where)
    : counts_cycles_(where.is_cuda()),
      tallies_(buffer<detail::block_tally>::on_device(where, detail::max_grid_blocks + 1)) {}

handler_time handler_clock::read(const stats& so_far) const {
  std::vector<detail::block_tally> blocks(tallies_.size());
  tallies_.download(blocks);
  double ticks = 0;
  double requests = 0;
  double slowest = 0;
  for (const detail::block_tally& block : blocks) {
    if (block.runs == 0) continue;
    ticks += static_cast<double>(block.ticks);
    requests += static_cast<double>(block.requests);
    slowest = std::max(slowest, static_cast<double>(block.ticks) / static_cast<double>(block.runs));
  }
  const double ticks_per_us = counts_cycles_ ? so_far.sm_clock_mhz : 1000;
  if (requests == 0 || ticks_per_us == 0) return {};
  return {ticks / requests / ticks_per_us, slowest / ticks_per_us};
}

}  // namespace vigil
