#pragma once

#include <vigil/detail/gpu/serve/front.cuh>
#include <vigil/detail/gpu/serve/ring_scan.cuh>
#include <vigil/detail/gpu/serve/time_slot.cuh>

namespace vigil::detail::gpu {

/// One warp of a server: it polls, claims, runs and replies. A read of host memory takes a
/// microsecond, so several lookouts read at once, and go on while another runs its request. The
/// first also checks the lease.
///
/// Every branch is on a vote or a shuffle. Otherwise the compiler would test for divergence before
/// each of those, on every request's way.
template <class Traits>
class lookout {
 public:
  __device__ explicit lookout(const server<Traits>& self) : self_(self) {}

  /// Returns when the whole block is called, and whether this lookout has called it. It keeps its
  /// place on the work list, and its read if that is still on its way.
  __device__ __forceinline__ bool serve() {
    task own;
    do {
      if (is_called()) return false;
      if (!lease_allows_work()) continue;
      const step next = is_listed() ? reach_front() : look(own);
      if (next == step::run) {
        if (at_front().run_request(read_)) return true;
      } else if (next == step::answer_call) {
        return false;
      }
    } while (opaque_true());
    return false;
  }

  /// After `work_list::restart`.
  __device__ __forceinline__ void forget_claim() {
    place_ = unlisted;
    round_ = 0;
    is_reading_ = false;
  }

 private:
  // NOLINTNEXTLINE(performance-enum-size): a narrower type takes more instructions.
  enum class step : std::uint32_t { go_on, run, answer_call };

  /// What follows from an assignment. It takes too many registers to keep while the block works.
  struct task {
    bool is_lasting = false;
    assignment mine;
    ring wire{};
    time_slot slot;
  };

  static constexpr std::uint32_t unlisted = work_list<arch, Traits::max_rings>::unlisted;
  /// Every release fence on the GPU waits for the polls in flight. So quiet rings are read only
  /// once in this time while a request runs, and on a server that has never had one.
  static constexpr std::uint32_t slow_scan_ns = 8000;

  [[nodiscard]] __device__ block_memory<Traits>& shared() const { return self_.shared; }
  [[nodiscard]] __device__ auto& list() const { return self_.shared.list; }
  [[nodiscard]] __device__ __forceinline__ front<Traits> at_front() const { return {self_, job_}; }

  [[nodiscard]] __device__ __forceinline__ bool is_called() const {
    return any_lane(arch::load_shared(shared().call) != no_call);
  }
  [[nodiscard]] __device__ __forceinline__ bool is_listed() const {
    return any_lane(place_ != unlisted);
  }
  [[nodiscard]] __device__ __forceinline__ bool is_front() const {
    return any_lane(list().front() == place_);
  }
  [[nodiscard]] __device__ __forceinline__ bool is_ending() const {
    return any_lane(arch::load_shared(shared().is_ending) != 0);
  }
  [[nodiscard]] __device__ __forceinline__ bool is_reading() const {
    return Traits::watches_during_reads && uniform(is_reading_);
  }

  /// While a read is on its way, this is the task that it was for.
  __device__ __forceinline__ task next_task() {
    if (!is_reading()) busy_ = of_first_lane(list().busy());
    const polling_plan plan{self_.rings(), Traits::lookouts_for(self_.rings()), Traits::copies};
    const auto mine = assignment::of(of_first_lane(warp_index()), plan, busy_, round_);
    return {!mine.rotates, mine, self_.wire(mine.ring),
            time_slot{shared().first_poll_cycles, shared().poll_period_cycles, mine}};
  }

  /// Does this lookout's task once.
  __device__ __forceinline__ step look(task& own) {
    // A warp cannot answer a second call while a read is on its way, so listed jobs come first.
    if (Traits::has_block && Traits::has_one_server && !is_reading() &&
        any_lane(list().length() != 0))
      return step::go_on;
    if (uniform(!own.is_lasting || (!is_reading() && list().busy() != busy_))) own = next_task();
    const assignment& mine = own.mine;
    if (uniform(mine.does == assignment::poll)) return poll(own.wire, mine, own.slot);
    const auto now = static_cast<std::uint32_t>(arch::nanoseconds());
    const bool may_scan =
        (busy_ != 0 && list().length() == 0) || now - scanned_at_ns_ >= slow_scan_ns;
    if (is_reading() || uniform(mine.does == assignment::scan_quiet_rings && may_scan)) {
      scanned_at_ns_ = now;
      return scan();
    }
    // A warp that spins slows down the others' use of shared memory.
    if (!Traits::watches_during_reads || busy_ == 0) __nanosleep(busy_ == 0 ? 1000 : 200);
    return step::go_on;
  }

  /// Reads once, and claims the request if it is there.
  __device__ __forceinline__ step poll(const ring& wire, const assignment& mine, time_slot& slot) {
    const bool resumes = is_reading();
    if (!resumes) gate_ = {of_first_lane(list().gate(mine.ring).bits)};
    const std::uint32_t cursor = gate_.cursor();
    // All that does not depend on the read is worked out before it, while there is time.
    const cell* own = polled_cells<Traits>::own_cell(wire.polled(cursor, mine.source(gate_)));
    std::uint32_t stamp = wire.polled_stamp(cursor, mine.source(gate_));
    compute_now(own);
    compute_now(stamp);
    const reply_targets replies{wire, cursor};
    const std::uint32_t usual = shared().lease.saved().read_cycles;
    if (!resumes) {
      if (!await_time_slot(mine, slot)) return after_miss();
      began_ = arch::short_cycles();
      read_ = polled_cells<Traits>{own, polls_acquire};
    }
    if (!(resumes && ends_read(usual)) && is_called_during_read(mine.ring, usual))
      return step::answer_call;

    ++round_;
    const cell_header seen = read_.header();
    const std::uint32_t first_place = list().front();
    job_ = {mine.ring, cursor, seen.with_stamp(replies.slot_stamp()), replies.of(seen)};
    // A request that is not well formed has to take the slower way, through `reach_front`.
    const std::uint32_t runs_at =
        self_.is_well_formed(mine.ring, seen) ? first_place : unlisted - 1;
    const bool is_whole = read_.is_whole(seen, stamp);
    const bool was_slow = arch::short_cycles() - began_ > usual;
    std::uint32_t place = unlisted;
    if (is_whole && lane() == 0) {
      place = list().claim(mine.ring, gate_);
      // Before the others, who see the gate close, turn to something else.
      if (place == runs_at && (Traits::polled_block_kinds >> seen.kind() & 1) != 0)
        arch::store_shared(shared().call, call_to_run);
    }
    if (any_lane(place == runs_at)) return step::run;
    place_ = place;
    // A lookout that has watched another's request has timed that handler, and not its own read.
    if (is_first_ && !resumes &&
        !(Traits::watches_during_reads && any_lane(list().gate(mine.ring).bits != gate_.bits)))
      shared().lease.note_read(any_lane(was_slow));
    return after_miss();
  }

  [[nodiscard]] __device__ __forceinline__ step after_miss() const {
    return Traits::watches_during_reads && is_called() ? step::answer_call : step::go_on;
  }

  /// Returns whether this lookout may read now.
  __device__ __forceinline__ bool await_time_slot(const assignment& mine, time_slot& slot) {
    // The first poll leaves at once, so that the rings which the lease has chosen come first.
    if (round_ != 0) slot.skip_missed();
    // The gate is watched to the last moment: a poll that leaves after a claim delays its fence.
    bool is_unchanged = true;
    for (bool waiting = true; waiting;) {
      const bool is_early = !slot.has_come() && !gate_.is(ring_gate::in_slot);
      is_unchanged = (list().gate(mine.ring).bits == gate_.bits) &
                     (arch::load_shared(shared().call) == no_call);
      waiting = uniform(is_early && is_unchanged);
    }
    if (!uniform(is_unchanged)) return false;
    if (!gate_.is(ring_gate::in_slot)) slot.advance();
    if (uniform(mine.may_read(gate_))) return true;
    ++round_;
    return false;
  }

  /// A warp that looks at a read waits for it, and would keep a called block waiting. So it first
  /// watches until the read should be back, and longer if another has just claimed the request.
  __device__ __forceinline__ bool is_called_during_read(std::uint32_t ring, std::uint32_t usual) {
    bool is_wanted = false;
    for (bool watching = Traits::watches_during_reads; watching;) {
      const bool is_claimed = list().gate(ring).bits == gate_.closing().bits;
      is_wanted = arch::load_shared(shared().call) != no_call;
      const std::uint32_t limit = is_claimed ? 2 * usual : usual - usual / 6;
      watching = uniform(!is_wanted & (arch::short_cycles() - began_ < limit));
    }
    return is_reading_ = Traits::watches_during_reads && any_lane(is_wanted);
  }

  /// A read that is back comes before a further call, or faster lookouts could put it off for ever.
  __device__ __forceinline__ bool ends_read(std::uint32_t usual) {
    is_reading_ = uniform(arch::short_cycles() - began_ < usual);
    return !is_reading_;
  }

  __device__ __forceinline__ step scan() {
    const ring_scan<Traits> quiet{self_, ~busy_};
    const bool resumes = is_reading();
    const std::uint32_t usual = shared().lease.saved().read_cycles;
    if (!resumes) {
      began_ = arch::short_cycles();
      read_.first() = quiet.read();
    }
    if (!(resumes && ends_read(usual)) && is_called_during_read(0, usual)) return step::answer_call;
    quiet.mark_busy(read_.first());
    return step::go_on;
  }

  /// No request may begin while the lease is overdue, until the first lookout has checked it.
  __device__ __forceinline__ bool lease_allows_work() {
    const std::uint64_t now = arch::nanoseconds();
    if (!any_lane(is_first_ ? shared().lease.due(now) : shared().lease.overdue(now))) return true;
    if (is_ending()) return is_listed();
    if (!is_first_) {
      if (is_front()) arch::store_shared(shared().front_awaits_check, 1);
      return false;
    }
    // No check begins during a request, so that other servers see a slow handler hold up the lease.
    const bool is_between_jobs = list().length() == 0 || list().front() == place_ ||
                                 arch::load_shared(shared().front_awaits_check) != 0;
    if (!any_lane(is_between_jobs)) return !any_lane(shared().lease.overdue(now));
    check_lease();
    return true;
  }

  /// For the first lookout, while the others serve. At the lease's end it stays on the work list.
  __device__ __forceinline__ void check_lease() {
    const std::uint32_t first_place = of_first_lane(list().front());
    if (lane() < self_.rings()) list().report(self_.params.rings, blockIdx.x, lane());
    __syncwarp();
    if (!any_lane(lane() == 0 && shared().lease.check(self_.params, blockIdx.x, arch::now())))
      return;
    if (!is_listed()) {
      is_reading_ = false;
      // A handover is best hidden behind a reply's way to the host and the next request's way back.
      while (Traits::copies > 1 &&
             uniform(list().front() == first_place && arch::load_shared(shared().call) == no_call &&
                     !shared().lease.overdue(arch::nanoseconds()))) {
      }
      if (lane() == 0) place_ = list().join();
    }
    arch::store_shared(shared().is_ending, 1);
  }

  /// Looks once whether the listed job may run. One that is not well formed, or that the lease's
  /// end overtakes, ends here.
  __device__ __forceinline__ step reach_front() {
    if (!is_front()) return step::go_on;
    arch::store_shared(shared().front_awaits_check, 0);
    place_ = unlisted;
    if (!is_ending()) {
      if constexpr (Traits::latest_kinds != 0) notice_replacement();
      if (uniform(self_.is_well_formed(job_.ring, job_.header))) return step::run;
      at_front().refuse_request();
    } else if (is_first_) {
      at_front().retire();
    } else {
      at_front().skip();
    }
    return step::go_on;
  }

  /// The client may have replaced a `latest_only` request while it waited on the list. After a
  /// short wait that is not worth another read.
  __device__ __forceinline__ void notice_replacement() {
    const std::uint32_t long_wait = 8 * shared().lease.saved().read_cycles;
    if (!any_lane((Traits::latest_kinds >> job_.header.kind() & 1) != 0 &&
                  arch::short_cycles() - began_ > long_wait))
      return;
    const cell_header now = arch::load_cell(self_.wire(job_.ring).request(job_.cursor)).header;
    if (any_lane(now.bits == job_.header.without_cells().bits))
      job_.header = job_.header.without_cells();
  }

  const server<Traits>& self_;
  const bool is_first_ = uniform(warp_index() == 0);
  std::uint32_t place_ = unlisted;  ///< In the first lane, while its job waits.
  std::uint32_t busy_ = 0;          ///< The rings that its assignment was made for.
  std::uint32_t round_ = 0;
  std::uint32_t scanned_at_ns_ = 0;
  // The latest read, and the job that it found.
  bool is_reading_ = false;
  std::uint32_t began_ = 0;
  ring_gate gate_{};
  job job_{};
  polled_cells<Traits> read_{};
};

}  // namespace vigil::detail::gpu
