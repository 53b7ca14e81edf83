#pragma once

#include <vigil/detail/gpu/collectives.cuh>
#include <vigil/detail/server/block_data.hpp>

// Block 0 serves the ring and leads. The other blocks are the `grid` team. The leader posts each
// request to them as tagged cells, as the host does to it, and counts them as they finish.
namespace vigil::detail::gpu {

/// What a block of the team leaves to its successor, besides its `block_data`.
struct alignas(32) block_carry {
  std::uint64_t retired;  ///< The last lease that has ended in this block.
  std::uint32_t posts;
  collective_counts counts;
  bool resident_changed;
};

/// In device memory.
template <class Traits>
struct grid_mailbox {
  /// Leases take turns, so that one's posts cannot reach the blocks of its predecessor.
  alignas(128) cell posted[2][round_up(Traits::request_cells, 8)];
  // Totals over all leases.
  alignas(128) std::uint32_t blocks_started;
  alignas(128) std::uint32_t blocks_finished;
  alignas(128) std::uint32_t posts;
  bool loaded;
  alignas(128) message_scratch<1, Traits::reply_cells, Traits::alignment> reply;
  block_carry carries[max_grid_blocks];
  grid_scratch collectives;

  static __device__ __forceinline__ grid_mailbox& of(void* memory) {
    return *static_cast<grid_mailbox*>(memory);
  }
};

/// Posts are stamped like the laps of a ring with one slot.
__device__ __forceinline__ std::uint32_t post_stamp(std::uint32_t posts) {
  return copy_stamp(posts);
}
/// In a post's tag, in place of a request: run the handler's `load`.
inline constexpr std::uint32_t load_bit = wire_tag::queued_bit;
/// The tag of a post that ends this lease. Neither a stamp nor wiped memory matches it.
__device__ __forceinline__ std::uint32_t retire_bits(const lease_params& params) {
  return static_cast<std::uint32_t>(params.number % (1U << 30)) + 1;
}

/// For a block of a team that has `blocks`.
template <class Traits>
__device__ __forceinline__ team_context grid_context(const std::uint64_t* control, void* memory,
                                                     std::uint32_t index, std::uint32_t blocks) {
  constexpr std::uint32_t declared = grid_blocks_of<typename Traits::handler>;
  const std::uint32_t threads = blockDim.x;
  __builtin_assume(threads == Traits::threads);
  return {nullptr, control, &grid_mailbox<Traits>::of(memory).collectives,
          0,       index,   declared != 0 ? declared : blocks};
}

}  // namespace vigil::detail::gpu
