#pragma once

#include <vigil/dense_vectors.hpp>
#include <vigil/detail/handler/message_scratch.hpp>

// How the requests and responses of a batch lie in memory.
namespace vigil::detail {

inline constexpr std::uint32_t largest_batch = 256;

/// The bytes from one request to the next.
template <class Request>
inline constexpr std::uint32_t batch_pitch =
    round_up(conflict_free_pitch(payload_bytes(cells_of<Request>)), alignof(Request));

template <class Request>
using batch_response =
    response_scratch<cells_of<typename Request::response>,
                     greatest(alignof(chunk), alignof(typename Request::response))>;

/// Room for the responses of any batch. Between batches all of it is zero.
template <std::size_t Bytes, std::size_t Alignment>
struct batch_responses {
  alignas(Alignment) std::byte bytes[Bytes];
  std::uint64_t failure;  ///< Of `team.fail`, which fails every request.

  template <class Request>
  [[nodiscard]] VIGIL_DETAIL_INLINE batch_response<Request>* of() {
    return reinterpret_cast<batch_response<Request>*>(bytes);
  }

  /// Zeroes the first `used` bytes, shared among `threads` threads.
  VIGIL_DETAIL_INLINE void wipe(std::uint32_t rank, std::uint32_t threads,
                                std::uint32_t used = Bytes) {
    VIGIL_DETAIL_NO_UNROLL
    for (std::uint32_t i = rank; i < used / sizeof(chunk); i += threads) {
      reinterpret_cast<chunk*>(bytes)[i] = {};
    }
    if (rank == 0) failure = 0;
  }
};

}  // namespace vigil::detail
