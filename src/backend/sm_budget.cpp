#include "backend/sm_budget.hpp"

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
};

sm_budget::sm_budget(device gpu, double sms_of_a_lease, bool overlap)
    : totals_(process_local<std::map<int, totals>>()[gpu.ordinal()]) {
  constexpr double scale = totals::parts_of_an_sm;
  const int sms = attribute(gpu, cudaDevAttrMultiProcessorCount);
  const long others = totals_.taken;
  const long room = std::lround(sms * scale) - others;
  const long lease = std::lround(sms_of_a_lease * scale);
  if (lease > room) {
    fail(
        "the kernel needs the room of {:.1f} SMs, and this process's other runtimes take {:.1f} of "
        "the GPU's {}; stop one, or lower grid_blocks or options::channels",
        sms_of_a_lease, static_cast<double>(others) / scale, sms);
  }
  overlaps_ = overlap && 2 * lease <= room;
  taken_ = overlaps_ ? 2 * lease : lease;
  totals_.taken += taken_;
}

sm_budget::~sm_budget() { totals_.taken -= taken_; }

bool sm_budget::has_company() const { return totals_.taken != taken_; }

}  // namespace vigil::detail
