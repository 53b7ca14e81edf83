#pragma once

#include <vigil/detail/server/work_list.hpp>

namespace vigil::detail {

/// What a server has to poll, and with what.
struct polling_plan {
  std::uint32_t rings;
  std::uint32_t lookouts;  ///< At least two.
  std::uint32_t copies;    ///< Of each ring, with its slot.
};

/// What one lookout polls. One busy ring gets a lookout for each copy, and these take turns in
/// time. Several share the lookouts, and if there are more rings than lookouts, each polls some in
/// turn.
struct assignment {
  enum task : std::uint8_t { poll, scan_quiet_rings, idle };

  task does = idle;
  bool rotates = false;  ///< Whether it has another ring in the next round.
  std::uint32_t ring = 0;
  std::uint32_t copy = 0;
  std::uint32_t copies = 1;        ///< How many of that ring are polled.
  std::uint32_t slot_readers = 1;  ///< One reads a pipelined request while the other runs one.

  static VIGIL_DETAIL_INLINE assignment of(std::uint32_t lookout, const polling_plan& plan,
                                           std::uint32_t busy, std::uint32_t round) {
    std::uint32_t count = busy != 0 ? 1 : 0;
    for (std::uint32_t rest = busy; plan.rings > 1 && (rest &= rest - 1) != 0;) ++count;
    const std::uint32_t pollers = plan.lookouts - (count < plan.rings ? 1 : 0);
    if (lookout == pollers) return {scan_quiet_rings};
    if (count == 0) return {idle};

    assignment mine{poll, lookout + pollers < count};
    std::uint32_t rank = 0;  // Of its ring among the busy ones.
    if (count > pollers) {
      rank = lookout + pollers * (round % ((count - lookout - 1) / pollers + 1));
    } else {
      rank = lookout % count;
      mine.copy = lookout / count;
      const std::uint32_t on_ring = (pollers - rank - 1) / count + 1;
      mine.copies = least(plan.copies, on_ring);
      mine.slot_readers = least(on_ring, 2U);
      if (mine.copy >= greatest(mine.copies, mine.slot_readers)) return {idle};
    }
    if (plan.rings == 1) return mine;
    for (; rank != 0; --rank) busy &= busy - 1;
#ifdef __CUDA_ARCH__
    mine.ring = __ffs(static_cast<int>(busy)) - 1;
#else
    mine.ring = std::countr_zero(busy);
#endif
    return mine;
  }

  [[nodiscard]] VIGIL_DETAIL_INLINE bool may_read(ring_gate gate) const {
    return gate.is(ring_gate::in_slot) ? copy == (gate.cursor() & (slot_readers - 1))
                                       : gate.is(ring_gate::in_copies) && copy < copies;
  }
  /// The copy to read now, where 0 is the slot.
  [[nodiscard]] VIGIL_DETAIL_INLINE std::uint32_t source(ring_gate gate) const {
    return gate.is(ring_gate::in_slot) ? 0 : copy;
  }
};

}  // namespace vigil::detail
