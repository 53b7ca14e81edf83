#pragma once

#include <vigil/detail/gpu/serve/block_memory.cuh>
#include <vigil/detail/gpu/serve/copy_placement.cuh>

// The turn of a server with one ring: opened as its lease takes over, passed on after each request,
// and claimed for good when the lease is over.
namespace vigil::detail::gpu {

/// For one thread of a server with one ring, after `lease::await_predecessor`.
template <class Traits>
__device__ __forceinline__ void take_over_ring(const server<Traits>& self) {
  block_memory<Traits>& shared = self.shared;
  const auto progress = ring_progress<arch>::load(self.params.rings, blockIdx.x);
  shared.lease.take_over(self.params, blockIdx.x, arch::now());
  place_copies(self.params, shared.lease, blockIdx.x);
  shared.progress = progress;
  shared.turn = make_turn(progress.cursor(self.params.rings), turn_open);
  shared.unused_turn = blockIdx.x != 0 && progress.served == 0 ? shared.turn : turn_claimed;
  // Time for a read and the work around it, even on a page that is not the nearest.
  shared.poll_period_cycles = shared.lease.saved().read_cycles * 11 / 8;
  shared.first_poll_cycles = arch::short_cycles();
}

/// For the warp that has the turn: opens it again, or summons the block to do `job`.
template <class Traits>
__device__ __forceinline__ void pass_turn(const server<Traits>& self, std::uint32_t cursor,
                                          turn_mode mode, std::uint32_t job = 0) {
  __syncwarp();
  if (lane() == 0) {
    self.shared.job = job;
    arch::release_to_block();  // The scratch and effects, to the acquire after the next claim.
    store_relaxed(self.shared.turn, make_turn(cursor, mode));
  }
  __syncwarp();
}

/// Waits until another lookout has replied, if that is before the lease runs out. Returns the turn.
template <class Traits>
__device__ __forceinline__ std::uint32_t await_reply(const server<Traits>& self,
                                                     std::uint32_t turn) {
  for (;;) {
    const std::uint32_t now = __shfl_sync(all_lanes, load_relaxed(self.shared.turn), 0);
    if ((now != turn && mode_of(now) != turn_claimed) ||
        __any_sync(all_lanes, self.shared.lease.overdue(arch::nanoseconds())))
      return now;
  }
}

/// For the first lookout. A check reads the host's memory, so the others serve from their copies
/// meanwhile. Returns whether it has summoned the block to retire.
template <class Traits>
__device__ __forceinline__ bool review_lease(const server<Traits>& self, std::uint32_t turn,
                                             bool just_replied) {
  bool over = false;
  // A handover is best hidden behind a reply's way to the host and the next request's way back.
  for (bool may_wait = !just_replied && Traits::lookouts > 1; mode_of(turn) == turn_open;
       may_wait = false) {
    bool ended = false;
    if (lane() == 0) {
      arch::acquire_from_block();  // Earlier requests' effects, from the release in pass_turn.
      self.shared.progress.report(self.params.rings, self.wire, cursor_of(turn));
      ended = self.shared.lease.check(self.params, blockIdx.x, arch::now());
    }
    if (!__any_sync(all_lanes, ended)) break;
    if (!may_wait) {
      over = exchange_if(lane() == 0, self.shared.turn, turn, turn | turn_claimed);
      break;
    }
    turn = await_reply(self, turn);
  }
  // With no state to save, the successor need not wait for this block's last polls.
  if (over && !Traits::has_state) self.hand_over();
  if (!__any_sync(all_lanes, over)) return false;
  pass_turn(self, cursor_of(turn), turn_summoned, job_retire);
  return true;
}

}  // namespace vigil::detail::gpu
