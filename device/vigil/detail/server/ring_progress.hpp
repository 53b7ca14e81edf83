#pragma once

#include <vigil/detail/protocol/control.hpp>

namespace vigil::detail {

/// Servers count sequences modulo this, which leaves room for two more bits in a word.
inline constexpr std::uint32_t cursor_mask = (1U << 30) - 1;

/// How far a server has got in one ring, as of its last check. It loads this after
/// `lease::await_predecessor`, and saves it before `lease::hand_over`.
template <class Arch>
struct ring_progress {
  std::uint64_t served;

  static VIGIL_DETAIL_INLINE ring_progress load(const ring_table& rings, std::uint32_t index) {
    return {rings.saved_counts[index]};
  }
  VIGIL_DETAIL_INLINE void save(const ring_table& rings, std::uint32_t index) const {
    rings.saved_counts[index] = served;
  }

  /// The next request.
  [[nodiscard]] VIGIL_DETAIL_INLINE std::uint32_t cursor(const ring_table& rings) const {
    return static_cast<std::uint32_t>(rings.first_sequence + served) & cursor_mask;
  }

  /// Tells the host that every request before `next` has finished.
  VIGIL_DETAIL_INLINE void report(const ring_table& rings, const ring& wire, std::uint32_t next) {
    const std::uint32_t finished = (next - cursor(rings)) & cursor_mask;
    if (finished != 0) Arch::store_word(wire.served, served += finished);
  }
};

}  // namespace vigil::detail
