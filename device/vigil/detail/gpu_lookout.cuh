#pragma once

#include <cstdint>
#include <vigil/detail/gpu_grid.cuh>
#include <vigil/detail/gpu_station.cuh>

// A read of host memory takes a microsecond. So several warps, the lookouts, each poll their own
// copy of the next request in their own time slot, and the first to see it claims and serves it.
// The first lookout is also the lease's steward.
namespace vigil::detail::gpu {

/// Every release fence on the GPU waits for the polls in flight, so a channel that has never been
/// used polls only once in this time.
inline constexpr std::uint32_t doze_ns = 8000;

/// Keeps a lookout's polls evenly spaced from the others'.
class time_slot {
 public:
  __device__ time_slot(std::uint32_t first, std::uint32_t period) : next_(first), period_(period) {}

  [[nodiscard]] __device__ bool has_come() const { return next_ - short_cycles() > period_; }

  __device__ void advance() {
    const std::uint32_t now = short_cycles();
    next_ = now + period_ - (now - next_) % period_;
  }

 private:
  std::uint32_t next_;
  std::uint32_t period_;
};

/// For one lane.
template <class Blueprint>
__device__ __forceinline__ bool claim(const server<Blueprint>& self, std::uint32_t turn) {
  return atomicCAS(&self.shared.turn, turn, turn | turn_claimed) == turn;
}

/// For the warp that has the turn: opens it again, or summons the block to do `job`.
template <class Blueprint>
__device__ __forceinline__ void pass_turn(const server<Blueprint>& self, std::uint32_t cursor,
                                          turn_mode mode, std::uint32_t job = 0) {
  __syncwarp();
  if (lane() == 0) {
    self.shared.job = job;
    release_to_block();  // The desk and effects, to the acquire that follows the next claim.
    racy(self.shared.turn) = make_turn(cursor, mode);
  }
  __syncwarp();
}

/// For the warp that has claimed a request, with one cell of its head in each lane.
template <class Request, class Blueprint>
__device__ __forceinline__ void serve_claimed(const server<Blueprint>& self, std::uint32_t cursor,
                                              wire_tag tag, const cell& head, cell* reply) {
  constexpr scope runs_on = Blueprint::template runs_on<Request>;
  // Enough for 4 KiB in one round of reads, where the registers allow.
  constexpr std::uint32_t most_in_flight = Blueprint::threads <= 512 ? 11 : 6;
  constexpr std::uint32_t needed = (cells_of<Request> + warp_size - 1) / warp_size;
  constexpr std::uint32_t in_flight = needed < most_in_flight ? needed : most_in_flight;

  const vigil::warp lanes{self.my_seat()};
  auto& desk = runs_on == scope::grid ? grid_hall<Blueprint>::of(self.plan).desk : self.shared.desk;
  if (Blueprint::template fits_poll<Request> || tag.cells() <= Blueprint::head_cells) {
    if (lane() < cells_of<Request>) desk.put(lane(), head);
  } else if (!receive<in_flight>(lanes, self.wire.request(cursor), tag, desk)) {
    return pass_turn(self, cursor, turn_open);
  }

  if constexpr (runs_on == scope::block) {
    pass_turn(self, cursor, turn_summoned, tag.kind());
  } else {
    __syncwarp();
    if constexpr (runs_on == scope::grid) {
      run_on_grid(self, tag.kind());
    } else {
      self.template run<Request>(desk);
    }
    send_reply<Request>(lanes, reply, tag.stamp(), desk);
    pass_turn(self, cursor + 1, tag.queued() ? turn_summoned : turn_open, job_burst);
  }
}

/// Reads this lookout's copy once, and serves the request if it is there and no other has it.
/// Returns whether it did.
template <class Blueprint>
__device__ __forceinline__ bool poll(const server<Blueprint>& self, std::uint32_t turn,
                                     const cell* copy) {
  const cell head = load_cell(copy);
  const std::uint32_t cursor = cursor_of(turn);
  const std::uint32_t awaited_stamp = self.wire.head_stamp(cursor, warp_index());
  cell* reply = self.wire.reply(cursor);
  compute_now(reply);

  const wire_tag seen{__shfl_sync(all_lanes, head.tag.bits, 0)};
  // The client writes whole lines, so the claim of a one-line head need not wait for the length.
  const bool needed =
      Blueprint::head_cells == cells_per_line || lane() == 0 || lane() < seen.cells();
  const bool whole = __all_sync(all_lanes, !needed || head.tag.stamp() == awaited_stamp);
  if (!__any_sync(all_lanes, whole && lane() == 0 && claim(self, turn))) return false;

  const wire_tag tag = seen.with_stamp(self.wire.stamp(cursor));
  acquire_from_host();  // The caller's writes, from client::post; and the desk, from pass_turn.
  __syncwarp();
  Blueprint::dispatch(
      tag.kind(), [&]<class Request>() { serve_claimed<Request>(self, cursor, tag, head, reply); });
  return true;
}

/// For one lane: waits until another lookout has replied, if that is before the lease runs out.
/// Returns the turn.
template <class Blueprint>
__device__ __forceinline__ std::uint32_t await_reply(const server<Blueprint>& self,
                                                     std::uint32_t turn) {
  for (;;) {
    const std::uint32_t now = racy(self.shared.turn);
    if ((now != turn && mode_of(now) != turn_claimed) || self.shared.term.overdue()) return now;
  }
}

/// For the steward. A review reads the host's memory, so the others serve from their copies
/// meanwhile.
template <class Blueprint>
__device__ __forceinline__ void review_lease(const server<Blueprint>& self, std::uint32_t turn,
                                             bool just_replied) {
  lease& term = self.shared.term;
  bool over = false;
  // A handover is best hidden behind a reply's way to the host and the next request's way back.
  for (bool may_wait = !just_replied && Blueprint::lookouts > 1;
       lane() == 0 && mode_of(turn) == turn_open; may_wait = false) {
    acquire_from_block();  // The effects of earlier requests, from the release in pass_turn.
    if (!term.review(self.plan, blockIdx.x, cursor_of(turn))) break;
    if (!may_wait) {
      over = claim(self, turn);
      break;
    }
    turn = await_reply(self, turn);
  }
  // With no state to save, the successor need not wait for this block's last polls.
  if (over && !Blueprint::has_state) term.hand_over(self.plan, blockIdx.x);
  if (__any_sync(all_lanes, over)) pass_turn(self, cursor_of(turn), turn_summoned, job_retire);
}

/// A lookout's loop. Returns when the block is summoned.
template <class Blueprint>
__device__ __forceinline__ void keep_watch(const server<Blueprint>& self) {
  constexpr bool staggered = Blueprint::lookouts > 1;
  station<Blueprint>& shared = self.shared;
  const bool steward = warp_index() == 0;
  const std::uint32_t period = shared.poll_period_cycles;
  time_slot slot{shared.first_poll_cycles + warp_index() * period / Blueprint::lookouts, period};

  std::uint32_t polled_turn = turn_claimed;
  for (bool just_replied = true;;) {
    const std::uint32_t turn = __shfl_sync(all_lanes, racy(shared.turn), 0);
    if (mode_of(turn) == turn_summoned) return;
    const bool open = mode_of(turn) == turn_open;
    // Asked after reading the turn, so that no request begins once the lease has run out.
    if (open && __any_sync(all_lanes, steward ? shared.term.due() : shared.term.overdue())) {
      if (steward) review_lease(self, turn, just_replied);
      continue;
    }
    const bool dozing = turn == shared.dozing_turn;
    const cell* copy =
        self.wire.head(cursor_of(turn), warp_index()) + min(lane(), Blueprint::head_cells - 1);
    compute_now(copy);

    // Pipelined requests that come one by one overwrite each other's copies, so the next may be
    // waiting where only the steward looks.
    const bool hurried = !Blueprint::all_batched && steward && open && turn != polled_turn;
    // The turn is watched to the last moment: a poll that leaves after a claim delays its fence.
    bool overtaken = false;
    for (bool waiting = staggered && !hurried; waiting && !overtaken;) {
      waiting = __any_sync(all_lanes, !slot.has_come());
      overtaken = __any_sync(all_lanes, racy(shared.turn) != turn);
    }
    if (overtaken) continue;

    if (open && (!dozing || steward)) {
      const std::uint32_t began = short_cycles();
      just_replied = poll(self, turn, copy);
      polled_turn = turn;
      if (!just_replied && threadIdx.x == 0) shared.term.note_read(short_cycles() - began);
    }
    if (dozing) __nanosleep(steward ? doze_ns : doze_ns / 8);
    if (staggered && !hurried) slot.advance();
  }
}

}  // namespace vigil::detail::gpu
