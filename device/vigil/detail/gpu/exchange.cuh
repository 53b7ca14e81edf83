#pragma once

#include <vigil/detail/gpu/cluster_memory.cuh>
#include <vigil/detail/gpu/collectives.cuh>
#include <vigil/detail/server/message_scratch.hpp>

// The blocks of a grid exchange words that signal their own arrival, so they need no fence and no
// barrier between them. Every block sends and awaits in each exchange, so none gets two ahead of
// another, and two rows of words suffice.
namespace vigil::detail::gpu {

/// For every thread of a cluster: sends `word_at(i)` for each `i` below `each` to every block.
/// Returns all the blocks' words, in their order. It syncs the block first.
template <class WordAt, class Work>
__device__ __forceinline__ const std::uint32_t* exchange_in_cluster(const team_context& me,
                                                                    std::uint32_t each,
                                                                    WordAt word_at,
                                                                    Work meanwhile) {
  auto& inbox = *static_cast<cluster_inbox*>(me.inbox);
  const std::uint32_t number = (*me.cluster_exchanges)++;
  mbarrier& arrived = inbox.arrived[number % 2];
  std::uint32_t* row = inbox.words[number % 2];
  __syncthreads();
  share_in_block(me.block_threads, each * me.blocks, [&](std::uint32_t i) {
    arrived.send(me.first_cluster_rank + i / each, row + me.block_index * each + i % each,
                 word_at(i % each));
  });
  if (threadIdx.x + 1 == me.block_threads) {
    arrived.expect(me.first_cluster_rank + me.block_index, each * me.blocks * 4);
  }
  meanwhile();
  arrived.await(number / 2);
  return row;
}

/// Through L2, as words with a tag.
class exchange {
 public:
  /// For every thread of the grid. It syncs the block.
  __device__ __forceinline__ explicit exchange(const team_context& me) {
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

  /// Awaits the words `first`, `first + step` and so on below `end`, all reads in flight at once,
  /// and calls `take(which of them, payload)`.
  template <std::uint32_t Count, class Take>
  __device__ __forceinline__ void receive(std::uint32_t first, std::uint32_t step,
                                          std::uint32_t end, Take take) const {
    std::uint64_t seen[Count];
    for (bool whole = false; !whole;) {
#pragma unroll
      for (std::uint32_t k = 0; k < Count; ++k) {
        const std::uint32_t index = first + k * step;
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

/// `items` has room for whole words. `use` gets the whole vector, wherever that is first, before
/// the block's last sync.
template <class T, std::uint32_t Size, class Work, class Use>
__device__ __forceinline__ void all_gather(const team_context& me, T* items, Work meanwhile,
                                           Use use) {
  constexpr std::uint32_t used = (Size * sizeof(T) + 3) / 4;
  auto* words = reinterpret_cast<word*>(items);
  const std::uint32_t blocks = me.blocks;
  const std::uint32_t each = share_size(Size, blocks) * sizeof(T) / 4;
  const std::uint32_t first = me.block_index * each;
  const auto own_word = [&](std::uint32_t i) { return first + i < used ? words[first + i] : 0; };
  if (me.in_cluster && blocks * each <= cluster_inbox::capacity) {
    const std::uint32_t* row = exchange_in_cluster(me, each, own_word, meanwhile);
    // The first words are read before `use`, which then need not wait for them.
    const std::uint32_t early = row[min(threadIdx.x, used - 1)];
    use(reinterpret_cast<const T*>(row));
    share_in_block(me.block_threads, used, [&](std::uint32_t i) {
      if (i - first >= each) words[i] = i < me.block_threads ? early : row[i];
    });
    return __syncthreads();
  }

  const exchange all{me};
  share_in_block(me.block_threads, each,
                 [&](std::uint32_t i) { all.send(first + i, own_word(i)); });
  const std::uint32_t sent_at = arch::short_cycles();
  meanwhile();
  exchange::let_words_land(sent_at);

  constexpr std::uint32_t in_flight = least((used + 255) / 256, 4);
  for (std::uint32_t round = 0; round < blocks * each; round += in_flight * me.block_threads) {
    const std::uint32_t base = round + threadIdx.x;
    all.receive<in_flight>(base, me.block_threads, blocks * each,
                           [&](std::uint32_t k, std::uint32_t payload) {
                             const std::uint32_t i = base + k * me.block_threads;
                             if (i < used && i - first >= each) words[i] = payload;
                           });
  }
  __syncthreads();
  if constexpr (!std::is_same_v<Use, no_work>) {
    use(items);
    __syncthreads();
  }
}

template <class T, class Combine>
__device__ __forceinline__ T all_reduce(const team_context& me, T value, Combine combine) {
  constexpr std::uint32_t count = (sizeof(T) + 3) / 4;
  value = whole_block::reduce(me, value, combine);
  const std::uint32_t blocks = me.blocks;
  std::uint32_t words[count] = {};
  memcpy(words, &value, sizeof(T));
  if (me.in_cluster) {
    const std::uint32_t* row =
        exchange_in_cluster(me, count, [&](std::uint32_t k) { return words[k]; }, [] {});
    if (lane() < blocks) memcpy(static_cast<void*>(&value), row + lane() * count, sizeof(T));
    __syncthreads();
    return fold_lanes(value, combine, static_cast<int>(blocks));
  }

  const exchange all{me};
  if (threadIdx.x == 0) {
#pragma unroll
    for (std::uint32_t k = 0; k < count; ++k) all.send(me.block_index * count + k, words[k]);
  }
  exchange::let_words_land(arch::short_cycles());

  for (std::uint32_t block = threadIdx.x; block < blocks; block += me.block_threads) {
    all.receive<count>(block * count, 1, blocks * count,
                       [&](std::uint32_t k, std::uint32_t payload) { words[k] = payload; });
    T theirs;
    memcpy(static_cast<void*>(&theirs), words, sizeof(T));
    value = block == threadIdx.x ? theirs : static_cast<T>(combine(value, theirs));
  }
  return whole_block::reduce_first(value, min(blocks, me.block_threads), combine);
}

}  // namespace vigil::detail::gpu
