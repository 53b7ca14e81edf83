#pragma once

#include <vigil/detail/protocol/control.hpp>

namespace vigil::detail {

/// Servers count sequences modulo this, which leaves room for two more bits in a word.
inline constexpr std::uint32_t cursor_mask = (1U << 30) - 1;

/// A request that a lookout has claimed.
struct job {
  std::uint32_t ring;  ///< Among those of its server.
  std::uint32_t cursor;
  cell_header header;
  reply_target reply;
};

/// Says which request of a ring is the next to be claimed, and where lookouts can find it.
struct ring_gate {
  enum mode : std::uint8_t {
    in_copies,  ///< Each lookout reads its own copy.
    in_slot,    ///< The caller is pipelining and writes no copies, so all read the slot.
    closed,     ///< That request has been claimed, and no later one may be yet.
  };
  std::uint32_t bits;

  static VIGIL_DETAIL_INLINE ring_gate of(std::uint32_t cursor, mode now) {
    return {cursor << 2 | now};
  }
  /// Where the request after that one is likely to be.
  static VIGIL_DETAIL_INLINE mode after(cell_header header) {
    return header.queued() ? in_slot : in_copies;
  }
  [[nodiscard]] VIGIL_DETAIL_INLINE std::uint32_t cursor() const { return bits >> 2; }
  [[nodiscard]] VIGIL_DETAIL_INLINE ring_gate closing() const { return of(cursor(), closed); }
  [[nodiscard]] VIGIL_DETAIL_INLINE bool is(mode wanted) const { return (bits & 3) == wanted; }
};

/// A server's rings, and the order in which their requests run. Both back ends use it.
///
/// A lookout that has read a whole request claims it by closing the ring's gate, and so gets a
/// place on the list. It keeps the request until that place is at the front. The front owns the
/// server: its scratch, its state and its team. It runs the request, opens the gate for the next
/// one, and leaves. Only the front changes a ring's count.
///
/// Rings in use are *busy*, and are polled whole. The others are *quiet*: one lookout reads the
/// first cell of each, and marks it busy when a request is there.
///
/// One thread calls each function, and on a GPU the list lies in shared memory.
template <class Arch, std::uint32_t MaxRings>
class work_list {
 public:
  /// A ring becomes quiet once the server has run between one and two times this many jobs without
  /// one of its requests.
  static constexpr std::uint32_t jobs_until_quiet = 64;

  /// In place of a place on the list. No place is this large.
  static constexpr std::uint32_t unlisted = ~0U;

  // After `lease::await_predecessor`: once, and for each ring. `first` is the server's first ring.

  VIGIL_DETAIL_INLINE void take_over(const saved_lease& saved, std::uint32_t first) {
    back_ = front_ = used_ = jobs_ = 0;
    // The first channel is the one that a lone caller gets.
    busy_ = saved.busy_rings == 0 && first == 0 ? 1 : saved.busy_rings;
  }
  VIGIL_DETAIL_INLINE void take_over_ring(const ring_table& rings, std::uint32_t ring,
                                          saved_ring saved) {
    saved_[ring] = saved;
    unfinished_[ring] = first_unreported(rings, ring);
    restart_ring(ring);
  }

  /// After a lease that `ran_few_jobs`, with the rings that have a request. Handlers may be so slow
  /// that a lease cannot serve them all, so it begins with those that earlier leases have left out.
  VIGIL_DETAIL_INLINE void choose_first(saved_lease& saved, std::uint32_t waiting) {
    if (waiting == 0) return;
    if ((waiting & ~saved.served_rings) == 0) saved.served_rings = 0;
    busy_ = waiting & ~saved.served_rings;
  }

  /// Tells the host how many of the ring's requests have finished.
  VIGIL_DETAIL_INLINE void report(const ring_table& rings, std::uint32_t first,
                                  std::uint32_t ring) {
    const std::uint32_t more =
        (Arch::load_shared(unfinished_[ring]) - first_unreported(rings, ring)) & cursor_mask;
    if (more != 0) Arch::store_word(rings[first + ring].served, saved_[ring].served += more);
  }

  // For the front, before `lease::hand_over`. Jobs that have not finished are found again.

  VIGIL_DETAIL_INLINE void save(saved_lease& saved) const {
    saved.busy_rings = busy();
    if constexpr (MaxRings > 1) saved.served_rings |= used_;
    saved.ran_few_jobs = jobs_ != 0 && jobs_ < jobs_until_quiet;
  }
  VIGIL_DETAIL_INLINE void save_ring(const ring_table& rings, std::uint32_t first,
                                     std::uint32_t ring) {
    report(rings, first, ring);
    rings.saved[first + ring] = saved_[ring];
  }

  /// With its copies where the first lease has placed them.
  [[nodiscard]] VIGIL_DETAIL_INLINE ring wire(const ring_table& rings, std::uint32_t first,
                                              std::uint32_t ring) const {
    auto placed = rings[first + ring];
    placed.copies += saved_[ring].copy_offset;
    return placed;
  }
  VIGIL_DETAIL_INLINE void move_copies(const ring_table& rings, std::uint32_t first,
                                       std::uint32_t ring, std::uint32_t offset) {
    saved_[ring].copy_offset = offset;
    Arch::store_word(rings[first + ring].copy_offset(), offset);
  }

  [[nodiscard]] VIGIL_DETAIL_INLINE ring_gate gate(std::uint32_t ring) const {
    return ring_gate{Arch::load_shared(gates_[ring])};
  }
  /// A bit for each ring.
  [[nodiscard]] VIGIL_DETAIL_INLINE std::uint32_t busy() const { return Arch::load_shared(busy_); }
  VIGIL_DETAIL_INLINE void mark_busy(std::uint32_t rings) { Arch::or_shared(busy_, rings); }

  /// Claims the request that the open gate `seen` names, and returns its place, or `unlisted` if
  /// another lookout has it.
  VIGIL_DETAIL_INLINE std::uint32_t claim(std::uint32_t ring, ring_gate seen) {
    return Arch::exchange_shared(gates_[ring], seen.bits, seen.closing().bits) ? join() : unlisted;
  }
  /// Returns a place for a job that belongs to no ring.
  VIGIL_DETAIL_INLINE std::uint32_t join() { return Arch::increment_shared(back_, cursor_mask); }

  /// The place whose job may run. That job must acquire what the one before it has released.
  [[nodiscard]] VIGIL_DETAIL_INLINE std::uint32_t front() const {
    return Arch::load_shared(front_);
  }
  [[nodiscard]] VIGIL_DETAIL_INLINE std::uint32_t length() const {
    const std::uint32_t first = front();
    return (Arch::load_shared(back_) - first) & cursor_mask;
  }

  // For the front.

  /// Lets lookouts claim the ring's next pipelined request while this one runs.
  VIGIL_DETAIL_INLINE void open_early(const job& running) {
    Arch::store_shared(gates_[running.ring],
                       ring_gate::of(running.cursor + 1, ring_gate::in_slot).bits);
  }

  /// Notes that the ring's requests before `next` have run, and leaves the list. Unless that has
  /// been done early, it opens the gate.
  VIGIL_DETAIL_INLINE void finish(std::uint32_t ring, std::uint32_t next, ring_gate::mode mode,
                                  bool is_open = false) {
    if constexpr (MaxRings > 1) note_use(1U << ring);
    const std::uint32_t following = (front() + 1) & cursor_mask;
    Arch::store_shared(unfinished_[ring], next & cursor_mask);
    Arch::release_to_block();  // That count, the scratch and the effects, to the next front.
    Arch::store_shared(front_, following);
    if (!is_open) Arch::store_shared(gates_[ring], ring_gate::of(next, mode).bits);
  }

  /// Leaves the list without running a job or opening a gate. An increment, unlike a store, passes
  /// on what the job before has released.
  VIGIL_DETAIL_INLINE void skip() { Arch::increment_shared(front_, cursor_mask); }

  /// Counts a job that had requests of these rings, as a bit for each.
  VIGIL_DETAIL_INLINE void note_use(std::uint32_t rings) {
    used_ |= rings;
    if (++jobs_ % jobs_until_quiet != 0) return;
    // This may undo a `mark_busy`, but the request is then found again.
    Arch::store_shared(busy_, used_);
    used_ = 0;
  }

  // For a `batch_queue`, which serves all the rings for as long as it is the front's job.

  /// The cursor of the ring's first request that has not run. For a time when none is running.
  [[nodiscard]] VIGIL_DETAIL_INLINE std::uint32_t unfinished(std::uint32_t ring) const {
    return unfinished_[ring];
  }
  VIGIL_DETAIL_INLINE void count_finished(std::uint32_t ring) {
    Arch::increment_shared(unfinished_[ring], cursor_mask);
  }
  // Afterwards, while no lookout polls: once, and for each ring. They forget all earlier claims.
  VIGIL_DETAIL_INLINE void restart() { back_ = front_ = 0; }
  VIGIL_DETAIL_INLINE void restart_ring(std::uint32_t ring) {
    gates_[ring] = ring_gate::of(unfinished_[ring], ring_gate::in_copies).bits;
  }
  /// So that this ring's request is the next to be read.
  VIGIL_DETAIL_INLINE void poll_only(std::uint32_t ring) { Arch::store_shared(busy_, 1U << ring); }

 private:
  [[nodiscard]] VIGIL_DETAIL_INLINE std::uint32_t first_unreported(const ring_table& rings,
                                                                   std::uint32_t ring) const {
    return static_cast<std::uint32_t>(rings.first_sequence + saved_[ring].served) & cursor_mask;
  }

  std::uint32_t back_;
  std::uint32_t front_;
  std::uint32_t busy_;
  std::uint32_t used_;
  std::uint32_t jobs_;
  std::uint32_t gates_[MaxRings];
  std::uint32_t unfinished_[MaxRings];
  saved_ring saved_[MaxRings];
};

}  // namespace vigil::detail
