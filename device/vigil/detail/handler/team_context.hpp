#pragma once

#include <vigil/detail/protocol/descriptor.hpp>

namespace vigil {

template <detail::scope Scope>
class team;
template <class Request, class State = void>
class batch;

namespace detail {

/// The largest value that a team can reduce or sum.
inline constexpr std::size_t max_collective_bytes = 32;

/// The largest vector that a grid can gather.
inline constexpr std::size_t max_gather_bytes = 32768;

/// How many of `count` indices each block of a grid has. Unless they divide equally, it is rounded
/// up to a multiple of two, so that 16-bit items are exchanged in whole words.
VIGIL_DETAIL_INLINE constexpr std::uint32_t share_size(std::uint32_t count, std::uint32_t blocks) {
  return count % blocks == 0 ? count / blocks : (count / blocks + 2) & ~1U;
}

/// Vectors at equal distances. Where the count is the constant 1, no loop over them is left.
template <class T>
struct strided {
  T* items;
  std::uint32_t count = 1;
  std::uint32_t pitch = 0;  ///< In items.

  VIGIL_DETAIL_INLINE T* operator[](std::uint32_t vector) const {
    return items + std::size_t{vector * pitch};
  }
  /// At most `most` vectors from that one on.
  [[nodiscard]] VIGIL_DETAIL_INLINE strided from(std::uint32_t vector, std::uint32_t most) const {
    return {(*this)[vector], least(count - vector, most), pitch};
  }
  [[nodiscard]] VIGIL_DETAIL_INLINE strided<const T> read_only() const {
    return {items, count, pitch};
  }
};

struct no_work {
  template <class... Arguments>
  VIGIL_DETAIL_INLINE void operator()(const Arguments&...) const {}
};

/// Set in a request's failure word, above the error code, once its handler has failed it.
inline constexpr std::uint64_t failure_flag = std::uint64_t{1} << 32;

/// What one thread of a team needs to know.
struct team_context {
  std::uint64_t* failure;
  const std::uint64_t* control;
  void* shared;  ///< A `cpu_team` on the host, a `grid_scratch` on a GPU.
  std::uint32_t host_rank;
  // Of a grid on a GPU. A declared size reaches the collectives as a constant.
  std::uint32_t block_index = 0;
  std::uint32_t blocks = 1;
  std::uint32_t block_threads = 1;  ///< For loops that every thread goes round equally often.
  bool in_cluster = false;
  std::uint32_t first_cluster_rank = 0;
  std::uint32_t* cluster_exchanges = nullptr;  ///< So far in this kernel.
  void* inbox = nullptr;                       ///< The block's `cluster_inbox`.
};

}  // namespace detail
}  // namespace vigil
