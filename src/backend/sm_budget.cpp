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

sm_budget::sm_budget(const context& home, double sms_of_a_lease, const launch_shape& shape,
                     bool overlap, std::string_view option)
    : of_gpu_(process_local<std::map<int, totals>>()[home.where.ordinal()]),
      of_context_(process_local<std::map<unsigned long long, totals>>()[home.id]) {
  constexpr double scale = totals::parts_of_an_sm;
  const long lease = std::lround(sms_of_a_lease * scale);
  const auto room_among = [&](const totals& others, int sms) {
    // The GPU spreads blocks over its SMs, and any one of them keeps an SM from being owned.
    const long taken =
        shape.own_sms ? std::lround(static_cast<double>(std::min<long>(others.blocks, sms)) * scale)
                      : others.taken.load();
    const long room = std::lround(sms * scale) - taken;
    if (lease > room) {
      fail(
          "the kernel needs the room of {:.1f} SMs, and this process's other runtimes take {:.1f} "
          "of the {} that it can use; stop one, {}or lower {}",
          sms_of_a_lease, static_cast<double>(taken) / scale, sms,
          shape.own_sms ? "set options::own_sms to false, " : "", option);
    }
    return room;
  };
  const long room =
      std::min({room_among(of_context_, usable_sms(home.where)),
                room_among(of_gpu_, attribute(home.where, cudaDevAttrMultiProcessorCount))});
  overlaps_ = overlap && 2 * lease <= room;
  taken_ = overlaps_ ? 2 * lease : lease;
  blocks_ = overlaps_ ? 2L * shape.blocks : shape.blocks;
  add(taken_, blocks_);
}

sm_budget::~sm_budget() { add(-taken_, -blocks_); }

void sm_budget::add(long taken, long blocks) {
  for (totals* each : {&of_gpu_, &of_context_}) {
    each->taken += taken;
    each->blocks += blocks;
  }
}

bool sm_budget::shares_gpu() const { return of_gpu_.taken != taken_; }

}  // namespace vigil::detail
