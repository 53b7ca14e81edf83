#pragma once

#include <vigil/detail/handler/message_scratch.hpp>

namespace vigil::detail {

/// A handler's state, as whole chunks.
template <class State>
struct chunked {
  static constexpr std::uint32_t chunks = round_up(sizeof(State), sizeof(chunk)) / sizeof(chunk);

  alignas(State) alignas(chunk) std::byte storage[chunks * sizeof(chunk)];

  [[nodiscard]] VIGIL_DETAIL_INLINE State* get() { return reinterpret_cast<State*>(storage); }

  VIGIL_DETAIL_INLINE void copy_from(const chunked& other, std::uint32_t rank,
                                     std::uint32_t threads) {
    const auto* source = reinterpret_cast<const chunk*>(other.storage);
    auto* target = reinterpret_cast<chunk*>(storage);
    // Loads come first, so that several are in flight.
    constexpr std::uint32_t in_flight = 8;
    for (std::uint32_t base = rank; base < chunks; base += in_flight * threads) {
      chunk loaded[in_flight] = {};
      VIGIL_DETAIL_UNROLL
      for (std::uint32_t k = 0; k < in_flight; ++k) {
        if (base + k * threads < chunks) loaded[k] = source[base + k * threads];
      }
      VIGIL_DETAIL_UNROLL
      for (std::uint32_t k = 0; k < in_flight; ++k) {
        if (base + k * threads < chunks) target[base + k * threads] = loaded[k];
      }
    }
  }
};

}  // namespace vigil::detail
