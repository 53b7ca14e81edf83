#include <vigil/start.hpp>
#include <vigil/timed.hpp>

#include "option.hpp"

namespace {

/// With 0 blocks, the options decide.
template <unsigned Blocks>
struct Pricer {
  static constexpr bool runs_on_host = true;
  static constexpr unsigned grid_blocks = Blocks;
  static constexpr unsigned block_threads = 1024;

  VIGIL_HOST_DEVICE void operator()(vigil::grid team, const Price& request, Sums& out) const {
    const Price option = request;
    Sums mine;
    const auto [first, last] = team.share(option.paths);
    const vigil::block block = team.block();
    for (std::uint32_t path = first + block.rank(); path < last; path += block.size()) {
      mine = mine + option.simulate(path);
    }
    const Sums total = team.all_reduce(mine);
    if (team.rank() == 0) out = total;
  }
};

template <unsigned Blocks>
vigil::runtime<Price> start(vigil::device where, vigil::handler_clock* clock,
                            const vigil::options& settings) {
  if (clock == nullptr) return vigil::start<Price>(where, Pricer<Blocks>{}, settings);
  return vigil::start<Price>(where, vigil::timed{Pricer<Blocks>{}, *clock}, settings);
}

}  // namespace

vigil::runtime<Price> start_cluster_pricer(vigil::device where, vigil::handler_clock* clock) {
  return start<15>(where, clock, {});
}

vigil::runtime<Price> start_pricer(vigil::device where, vigil::handler_clock* clock,
                                   const vigil::options& settings) {
  return start<0>(where, clock, settings);
}
