#include "backend/sm_budget.hpp"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <map>

#include "cuda/calls.hpp"
#include "os/fail.hpp"
#include "os/fork.hpp"

namespace vigil::detail {

/// Only the worker adds to them.
struct sm_budget::totals {
  static constexpr double parts_of_an_sm = 1000;
  std::atomic<long> taken{0};
  std::atomic<long> blocks{0};
};

sm_budget::sm_budget(device gpu, double sms_of_a_lease, const launch_shape& shape, bool overlap)
    : totals_(process_local<std::map<int, totals>>()[gpu.ordinal()]) {
  constexpr double scale = totals::parts_of_an_sm;
  const int sms = attribute(gpu, cudaDevAttrMultiProcessorCount);
  // The GPU spreads blocks over its SMs, and any one of them keeps an SM from being owned.
  const long others =
      shape.own_sms ? std::lround(static_cast<double>(std::min<long>(totals_.blocks, sms)) * scale)
                    : totals_.taken.load();
  const long room = std::lround(sms * scale) - others;
  const long lease = std::lround(sms_of_a_lease * scale);
  if (lease > room) {
    fail(
        "the kernel needs the room of {:.1f} SMs, and this process's other runtimes take {:.1f} of "
        "the GPU's {}; stop one, {}or lower grid_blocks or options::channels",
        sms_of_a_lease, static_cast<double>(others) / scale, sms,
        shape.own_sms ? "set options::own_sms to false, " : "");
  }
  overlaps_ = overlap && 2 * lease <= room;
  taken_ = overlaps_ ? 2 * lease : lease;
  blocks_ = overlaps_ ? 2L * shape.blocks : shape.blocks;
  totals_.taken += taken_;
  totals_.blocks += blocks_;
}

sm_budget::~sm_budget() {
  totals_.taken -= taken_;
  totals_.blocks -= blocks_;
}

bool sm_budget::has_company() const { return totals_.taken != taken_; }

}  // namespace vigil::detail
