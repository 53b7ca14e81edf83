#pragma once

#include <vigil/detail/gpu/serve/grid_leader.cuh>
#include <vigil/detail/gpu/serve/polled_cells.cuh>
#include <vigil/detail/gpu/serve/turn.cuh>

// A read of host memory takes a microsecond. So several warps, the lookouts, each poll their own
// copy of the next request in their own time slot, and the first to see it claims and serves it.
// The first lookout also checks the lease.
namespace vigil::detail::gpu {

/// Every release fence on the GPU waits for the polls in flight, so a ring that has never been
/// used polls only once in this time.
inline constexpr std::uint32_t unused_period_ns = 8000;

/// Keeps a lookout's polls evenly spaced from the others'.
class time_slot {
 public:
  __device__ time_slot(std::uint32_t first, std::uint32_t period) : next_(first), period_(period) {}

  [[nodiscard]] __device__ bool has_come() const { return next_ - arch::short_cycles() > period_; }

  /// A lookout that is only a little late for its next slot keeps it.
  __device__ void advance() {
    const std::uint32_t passed = arch::short_cycles() - next_;
    next_ += passed < period_ + period_ / 4 ? period_ : passed - passed % period_ + period_;
  }

 private:
  std::uint32_t next_;
  std::uint32_t period_;
};

/// Where a request's reply may go, worked out while the poll is on its way.
class reply_targets {
 public:
  __device__ __forceinline__ reply_targets(const ring& wire, std::uint32_t cursor)
      : lone_(wire.reply_to(cursor, true)), in_slot_(wire.reply_to(cursor, false)) {
    compute_now(lone_.cells);
    compute_now(in_slot_.cells);
  }

  [[nodiscard]] __device__ __forceinline__ reply_target of(cell_header header) const {
    return {header.lone() ? lone_.cells : in_slot_.cells,
            header.lone() ? lone_.stamp : in_slot_.stamp};
  }

 private:
  reply_target lone_;
  reply_target in_slot_;
};

enum class poll_result : std::uint8_t { nothing, served, summoned };

/// For the warp that has claimed a request.
template <class Request, class Traits>
__device__ __forceinline__ poll_result serve_claimed(const server<Traits>& self,
                                                     std::uint32_t cursor, cell_header header,
                                                     const polled_cells<Traits>& head,
                                                     reply_target reply) {
  constexpr scope runs_on = Traits::template runs_on<Request>;
  auto& scratch = self.shared.scratch;
  if (!head.template unpack<Request>(header, self.wire.request(cursor), scratch)) {
    pass_turn(self, cursor, turn_open);
    return poll_result::nothing;
  }

  if constexpr (runs_on == scope::block || Traits::leads_itself) {
    // The barrier at which the block meets orders the rest.
    self.shared.job = header.bits;
    if (!Traits::template fits_poll<Request>)
      store_relaxed(self.shared.turn, make_turn(cursor, turn_summoned));
    return poll_result::summoned;
  } else {
    __syncwarp();
    if constexpr (runs_on == scope::grid) {
      serve_on_grid<Request>(self, header, reply);
    } else {
      self.template run<Request>(scratch);
      self.template reply<whole_warp, Request>(reply);
    }
    pass_turn(self, cursor + 1, header.queued() ? turn_summoned : turn_open, job_batches);
    return poll_result::served;
  }
}

/// A warp that looks at a read waits for it, and would keep a summoned block waiting. So it watches
/// the turn until the read should be back and no other has the request.
template <class Traits>
__device__ __forceinline__ bool summoned_during_read(const server<Traits>& self,
                                                     std::uint32_t began, std::uint32_t usual) {
  const std::uint32_t wait = usual - usual / 6;
  for (;;) {
    const std::uint32_t mode = mode_of(load_relaxed(self.shared.turn));
    if (__any_sync(all_lanes, mode == turn_summoned)) return true;
    if (__any_sync(all_lanes, mode == turn_open && arch::short_cycles() - began >= wait))
      return false;
  }
}

/// Serves the request if it is in what this lookout has read, and no other has it.
template <class Traits>
__device__ __forceinline__ poll_result poll(const server<Traits>& self, std::uint32_t turn,
                                            const polled_cells<Traits>& head,
                                            std::uint32_t& arrived_at) {
  const std::uint32_t cursor = cursor_of(turn);
  const std::uint32_t awaited_stamp = self.wire.polled_stamp(cursor, warp_index());
  const reply_targets replies{self.wire, cursor};

  const cell_header seen = head.header();
  const bool whole = head.is_whole(seen, awaited_stamp);
  arrived_at = arch::short_cycles();
  const turn_mode mode =
      (Traits::summoning_kinds >> seen.kind() & 1) != 0 ? turn_summoned : turn_claimed;
  if (!__any_sync(all_lanes,
                  exchange_if(whole && lane() == 0, self.shared.turn, turn, turn | mode)))
    return poll_result::nothing;

  const cell_header header = seen.with_stamp(self.wire.stamp(cursor));
  // The caller's writes, from client::send; and the scratch, from pass_turn.
  arch::acquire_from_host();
  __syncwarp();
  poll_result result{};
  Traits::dispatch(header.kind(), [&]<class Request>() {
    result = serve_claimed<Request>(self, cursor, header, head, replies.of(header));
  });
  return result;
}

/// A lookout's loop. Returns when the block is summoned, which may be before `head` has arrived,
/// and whether this warp has summoned it.
template <class Traits>
__device__ __forceinline__ bool poll_until_summoned(const server<Traits>& self,
                                                    polled_cells<Traits>& head) {
  constexpr bool staggered = Traits::lookouts > 1;
  block_memory<Traits>& shared = self.shared;
  const bool first = uniform(warp_index() == 0);
  const std::uint32_t period = shared.poll_period_cycles;
  time_slot slot{shared.first_poll_cycles + warp_index() * period / Traits::lookouts, period};
  if (Traits::watches_during_reads) slot.advance();

  std::uint32_t polled_turn = turn_claimed;
  for (bool just_replied = true;;) {
    const std::uint32_t turn = __shfl_sync(all_lanes, load_relaxed(shared.turn), 0);
    if (mode_of(turn) == turn_summoned) return false;
    const bool open = mode_of(turn) == turn_open;
    // Asked after reading the turn, so that no request begins once the lease has run out.
    const std::uint64_t now = arch::nanoseconds();
    if (open && __any_sync(all_lanes, first ? shared.lease.due(now) : shared.lease.overdue(now))) {
      if (first && review_lease(self, turn, just_replied)) return true;
      continue;
    }
    const bool unused = uniform(turn == shared.unused_turn);
    const cell* copy =
        polled_cells<Traits>::own_cell(self.wire.polled(cursor_of(turn), warp_index()));
    compute_now(copy);

    // Pipelined requests that come one by one overwrite each other's copies, so the next may be
    // waiting where only the first lookout looks.
    const bool hurried = !Traits::all_batched && uniform(first && open && turn != polled_turn);
    // The turn is watched to the last moment: a poll that leaves after a claim delays its fence.
    std::uint32_t latest = turn;
    for (bool waiting = staggered && !hurried; waiting;) {
      const bool early = !slot.has_come();
      latest = load_relaxed(shared.turn);
      waiting = __all_sync(all_lanes, early && latest == turn);
    }
    if (__any_sync(all_lanes, mode_of(latest) == turn_summoned)) return false;
    if (__any_sync(all_lanes, latest != turn)) continue;

    if (open && (!unused || first)) {
      const std::uint32_t began = arch::short_cycles();
      head = polled_cells<Traits>{copy};
      const std::uint32_t usual = shared.lease.saved().read_cycles;
      if (Traits::watches_during_reads && summoned_during_read(self, began, usual)) return false;
      std::uint32_t arrived_at = 0;
      const poll_result result = poll(self, turn, head, arrived_at);
      if (result == poll_result::summoned) return true;
      latest = Traits::watches_during_reads ? load_relaxed(shared.turn) : turn;
      if (__any_sync(all_lanes, mode_of(latest) == turn_summoned)) return false;
      just_replied = result == poll_result::served;
      polled_turn = turn;
      // After another lookout's request, the time is that of its handler.
      if (!just_replied && latest == turn && threadIdx.x == 0)
        shared.lease.note_read(arrived_at - began > usual);
    }
    if (unused) __nanosleep(first ? unused_period_ns : unused_period_ns / 8);
    if (staggered && !hurried) slot.advance();
  }
}

}  // namespace vigil::detail::gpu
