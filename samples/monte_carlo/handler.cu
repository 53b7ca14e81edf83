#include <vigil/start.hpp>
#include <vigil/timed.hpp>

#include "option.hpp"

namespace {

struct Pricer {
  static constexpr bool runs_on_host = true;
  /// On half of an H100's SMs, this makes a thread for each of 32,768 paths.
  static constexpr unsigned block_threads = 512;

  VIGIL_HOST_DEVICE void operator()(vigil::grid team, const Price& request, Sums& out) const {
    const Price option = request;
    Sums mine;
    for (std::uint32_t path = team.rank(); path < option.paths; path += team.size()) {
      mine = mine + option.simulate(path);
    }
    const Sums total = team.all_reduce(mine);
    if (team.rank() == 0) out = total;
  }
};

}  // namespace

vigil::runtime<Price> start_pricer(vigil::device where) {
  return vigil::start<Price>(where, Pricer{});
}

vigil::runtime<Price> start_timed_pricer(vigil::device where, vigil::handler_clock& clock) {
  return vigil::start<Price>(where, vigil::timed{Pricer{}, clock});
}
