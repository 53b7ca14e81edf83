#pragma once

#include <cstddef>
#include <cstdint>
#include <vigil/detail/wire.hpp>

namespace vigil::detail {

using word [[gnu::may_alias]] = std::uint32_t;

/// The unit in which memory is wiped and state is copied.
struct alignas(16) [[gnu::may_alias]] chunk {
  std::uint64_t halves[2];
};

/// Where a server keeps one request and its response, without their tags.
/// Between requests the response and the failure word are zero.
template <std::uint32_t RequestCells, std::uint32_t ReplyCells, std::size_t Alignment>
struct desk {
  static constexpr std::size_t bytes_for(std::uint32_t cells) {
    return round_up(std::size_t{cells} * cell_payload_bytes, sizeof(chunk));
  }

  alignas(Alignment) std::byte request[bytes_for(RequestCells)];
  alignas(Alignment) std::byte response[bytes_for(ReplyCells)];
  std::uint64_t failure;

  VIGIL_DETAIL_INLINE void put(std::uint32_t index, const cell& arrived) {
    word* words = reinterpret_cast<word*>(request) + std::size_t{3} * index;
    words[0] = arrived.words[0];
    words[1] = arrived.words[1];
    words[2] = arrived.words[2];
  }

  /// Without its tag.
  [[nodiscard]] VIGIL_DETAIL_INLINE cell reply_cell(std::uint32_t index) const {
    const word* words = reinterpret_cast<const word*>(response) + std::size_t{3} * index;
    const std::uint32_t first = words[0];
    const std::uint64_t failed = failure;
    return {{failed != 0 ? static_cast<std::uint32_t>(failed) : first, words[1], words[2]}, {}};
  }

  /// Zeroes the first `bytes` of the response, shared among `threads` threads.
  VIGIL_DETAIL_INLINE void wipe(std::uint32_t rank, std::uint32_t threads,
                                std::size_t bytes = sizeof(response)) {
    for (std::uint32_t i = rank; i * sizeof(chunk) < bytes; i += threads) {
      reinterpret_cast<chunk*>(response)[i] = {};
    }
    if (rank == 0) failure = 0;
  }
};

/// A handler's state, as whole chunks.
template <class State>
struct state_image {
  static constexpr std::uint32_t chunks = round_up(sizeof(State), sizeof(chunk)) / sizeof(chunk);

  alignas(State) alignas(chunk) std::byte storage[chunks * sizeof(chunk)];

  [[nodiscard]] VIGIL_DETAIL_INLINE State* get() { return reinterpret_cast<State*>(storage); }

  VIGIL_DETAIL_INLINE void copy_from(const state_image& other, std::uint32_t rank,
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
