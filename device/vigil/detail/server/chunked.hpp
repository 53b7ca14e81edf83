#pragma once

#include <vigil/detail/handler/message_scratch.hpp>

namespace vigil::detail {

/// Copies `from(i)` to `to(i)` for the indices below `count`, shared among `threads` threads.
template <class To, class From>
VIGIL_DETAIL_INLINE void copy_chunks(std::uint32_t count, std::uint32_t rank, std::uint32_t threads,
                                     To to, From from) {
  // Loads come first, so that several are in flight.
  constexpr std::uint32_t in_flight = 8;
  for (std::uint32_t base = rank; base < count; base += in_flight * threads) {
    chunk loaded[in_flight] = {};
    VIGIL_DETAIL_UNROLL
    for (std::uint32_t k = 0; k < in_flight; ++k) {
      if (base + k * threads < count) loaded[k] = *from(base + k * threads);
    }
    VIGIL_DETAIL_UNROLL
    for (std::uint32_t k = 0; k < in_flight; ++k) {
      if (base + k * threads < count) *to(base + k * threads) = loaded[k];
    }
  }
}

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
    copy_chunks(
        chunks, rank, threads, [=](std::uint32_t i) { return target + i; },
        [=](std::uint32_t i) { return source + i; });
  }
};

}  // namespace vigil::detail
