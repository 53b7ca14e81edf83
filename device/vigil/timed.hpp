#pragma once

#include <atomic>
#include <cstdint>
#include <type_traits>
#include <vigil/handler_clock.hpp>
#include <vigil/team.hpp>

namespace vigil {

/// A handler that also reports its time to a `handler_clock`.
template <class Handler>
class timed : public Handler {
 public:
  timed(const Handler& handler, handler_clock& clock)
      : Handler(handler), tallies_(clock.tallies_.view()) {}

  template <detail::scope Scope, class... Arguments>
    requires std::is_invocable_v<const Handler&, team<Scope>, Arguments...>
  VIGIL_HOST_DEVICE void operator()(team<Scope> members, Arguments&&... arguments) const {
    const std::uint64_t began = ticks();
    Handler::operator()(members, static_cast<Arguments&&>(arguments)...);
    if constexpr (Scope == detail::scope::grid) {
      finish(members.block(), began, members.rank() == 0);
    } else {
      finish(members, began, true);
    }
  }

 private:
  static VIGIL_HOST_DEVICE std::uint64_t ticks() {
#ifdef __CUDA_ARCH__
    return detail::gpu::arch::cycles();
#else
    return detail::arch::nanoseconds();
#endif
  }

  template <class Team>
  VIGIL_HOST_DEVICE void finish(Team on_one_sm, std::uint64_t began, bool counts_request) const {
    on_one_sm.sync();
    if (on_one_sm.rank() != 0) return;
    const std::uint64_t took = ticks() - began;
#ifdef __CUDA_ARCH__
    detail::block_tally& tally = tallies_[blockIdx.x];
    const auto add = [](unsigned long long& total, unsigned long long n) { atomicAdd(&total, n); };
#else
    detail::block_tally& tally = tallies_[0];
    const auto add = [](unsigned long long& total, unsigned long long n) {
      std::atomic_ref{total} += n;
    };
#endif
    add(tally.ticks, took);
    add(tally.runs, 1);
    add(tally.requests, counts_request ? 1 : 0);
  }

  view<detail::block_tally> tallies_;
};

}  // namespace vigil
