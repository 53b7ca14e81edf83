#pragma once

#include <vigil/detail/gpu/ptx/cluster_memory.cuh>
#include <vigil/detail/gpu/team/collectives.cuh>

// The blocks of a grid exchange words that signal their own arrival, so they need no fence and no
// barrier between them. Every block sends and awaits in each exchange, so none gets two ahead of
// another, and two rows of words suffice.
namespace vigil::detail::gpu {

/// Through the shared memory of a cluster's blocks. Every thread makes one, and any may use it once
/// the block has synced.
class cluster_exchange {
 public:
  __device__ __forceinline__ explicit cluster_exchange(const team_context& me)
      : me_(me), number_((*me.cluster_exchanges)++) {}

  __device__ __forceinline__ void send(std::uint32_t block, std::uint32_t index,
                                       std::uint32_t payload) const {
    arrived().send(me_.first_cluster_rank + block, row() + index, payload);
  }

  /// For a whole warp: writes the same bytes of device memory to `target` in every block, in place
  /// of the inbox.
  __device__ __forceinline__ void multicast(void* target, const void* source,
                                            std::uint32_t bytes) const {
    arrived().multicast(lanes_below(me_.blocks) << me_.first_cluster_rank, target, source, bytes);
  }

  /// For one thread: how many this block gets, its own too.
  __device__ __forceinline__ void expect(std::uint32_t words) const {
    arrived().expect(me_.first_cluster_rank + me_.block_index, words * 4);
  }

  [[nodiscard]] __device__ __forceinline__ const std::uint32_t* receive() const {
    arrived().await(number_ / 2);
    mbarrier::acquire_sent_data();  // The words, from the release with which each `send` completes.
    return row();
  }

 private:
  [[nodiscard]] __device__ cluster_inbox& inbox() const {
    return *static_cast<cluster_inbox*>(me_.inbox);
  }
  [[nodiscard]] __device__ mbarrier& arrived() const { return inbox().arrived[number_ % 2]; }
  [[nodiscard]] __device__ std::uint32_t* row() const { return inbox().words[number_ % 2]; }

  const team_context& me_;
  std::uint32_t number_;
};

/// Through L2, as words with a tag.
class l2_exchange {
 public:
  /// For every thread of the grid. It syncs the block.
  __device__ __forceinline__ explicit l2_exchange(const team_context& me) {
    auto& scratch = *static_cast<grid_scratch*>(me.shared);
    const std::uint32_t number = block_counts().exchanges;
    __syncthreads();
    if (threadIdx.x == 0) block_counts().exchanges = number + 1;
    if (number % tags == tags - 1) [[unlikely]] {
      wipe(scratch, me.block_index, me.blocks);
    }
    words_ = scratch.exchanged[number % 2];
    tag_ = number % tags + 1;
  }

  __device__ __forceinline__ void send(std::uint32_t index, std::uint32_t payload) const {
    arch::store_device_word(words_ + index, std::uint64_t{tag_} << 32 | payload);
  }

  /// A read that comes too early fails after a trip across L2, and holds up the next.
  static __device__ __forceinline__ void let_words_land(std::uint32_t sent_at) {
    constexpr std::uint32_t cycles_of_a_store = 400;
    while (arch::short_cycles() - sent_at < cycles_of_a_store) {
    }
  }

  /// Awaits the words `index_of(k)` that are below `end`, all reads in flight at once, and calls
  /// `take(k, payload)`.
  template <std::uint32_t Count, class IndexOf, class Take>
  __device__ __forceinline__ void receive(IndexOf index_of, std::uint32_t end, Take take) const {
    std::uint64_t seen[Count];
    for (bool whole = false; !whole;) {
#pragma unroll
      for (std::uint32_t k = 0; k < Count; ++k) {
        const std::uint32_t index = index_of(k);
        seen[k] = index < end ? arch::load_device_word(words_ + index) : std::uint64_t{tag_} << 32;
      }
      whole = true;
#pragma unroll
      for (const std::uint64_t word : seen) whole &= word >> 32 == tag_;
    }
#pragma unroll
    for (std::uint32_t k = 0; k < Count; ++k) take(k, static_cast<std::uint32_t>(seen[k]));
  }

 private:
  static constexpr std::uint32_t tags = 1 << 16;

  /// Once in each cycle of tags, so that no word lives to see its tag again.
  static __device__ __noinline__ void wipe(grid_scratch& scratch, std::uint32_t block_index,
                                           std::uint32_t blocks) {
    const team_context me{nullptr, nullptr, &scratch, 0, block_index, blocks, blockDim.x};
    using grid = collectives<scope::grid>;
    grid::sync(me);
    for (auto& row : scratch.exchanged) {
      for (std::uint32_t i = grid::rank(me); i < max_exchange_words; i += grid::size(me))
        row[i] = 0;
    }
    grid::sync(me);
  }

  std::uint64_t* words_;
  std::uint32_t tag_;
};

}  // namespace vigil::detail::gpu
