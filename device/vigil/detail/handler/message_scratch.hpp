#pragma once

#include <vigil/detail/protocol/cell.hpp>

namespace vigil::detail {

using word __attribute__((may_alias)) = std::uint32_t;

/// The unit in which memory is wiped and state is copied.
struct __attribute__((aligned(16), may_alias)) chunk {
  std::uint64_t halves[2];
};

VIGIL_DETAIL_INLINE constexpr std::size_t payload_bytes(std::uint32_t cells) {
  return round_up(std::size_t{cells} * cell_payload_bytes, sizeof(chunk));
}

/// Puts a cell's payload in its place in a message.
VIGIL_DETAIL_INLINE void put_cell(std::byte* message, std::uint32_t index, const cell& arrived) {
  word* words = reinterpret_cast<word*>(message) + std::size_t{3} * index;
  words[0] = arrived.words[0];
  words[1] = arrived.words[1];
  words[2] = arrived.words[2];
}

/// Where a server keeps one response, without its headers. Between requests all of it is zero.
template <std::uint32_t ReplyCells, std::size_t Alignment>
struct response_scratch {
  alignas(Alignment) std::byte response[payload_bytes(ReplyCells)];
  std::uint64_t failure;

  /// Without its header.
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

/// The same, and the request.
template <std::uint32_t RequestCells, std::uint32_t ReplyCells, std::size_t Alignment>
struct message_scratch : response_scratch<ReplyCells, Alignment> {
  alignas(Alignment) std::byte request[payload_bytes(RequestCells)];

  template <class Request>
  [[nodiscard]] VIGIL_DETAIL_INLINE const Request& request_as() const {
    return *reinterpret_cast<const Request*>(request);
  }

  VIGIL_DETAIL_INLINE void put(std::uint32_t index, const cell& arrived) {
    put_cell(request, index, arrived);
  }

  [[nodiscard]] VIGIL_DETAIL_INLINE cell request_cell(std::uint32_t index,
                                                      cell_header header) const {
    const word* words = reinterpret_cast<const word*>(request) + std::size_t{3} * index;
    return {{words[0], words[1], words[2]}, header};
  }
};

template <class Message>
inline constexpr std::uint32_t cells_of = cells_for(sizeof(Message));

}  // namespace vigil::detail
