#pragma once

#include <vigil/detail/gpu/ptx/cluster_memory.cuh>
#include <vigil/detail/gpu/team/collectives.cuh>
#include <vigil/detail/gpu/team/vector_shares.cuh>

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

/// `items` has room for whole words. `use` gets the whole vector, wherever that is first, before
/// the block's last sync.
template <class T, std::uint32_t Size, class Work, class Use>
__device__ __forceinline__ void all_gather(const team_context& me, T* items, Work meanwhile,
                                           Use use) {
  const vector_shares<T, Size> shares{me, items};
  constexpr std::uint32_t used = vector_shares<T, Size>::vector_words;
  const std::uint32_t each = shares.share_words();
  const std::uint32_t total = me.blocks * each;
  const std::uint32_t first = shares.first_own_word();
  if (me.in_cluster && total <= cluster_inbox::capacity) {
    const cluster_exchange all{me};
    __syncthreads();
    share_in_block(me.block_threads, total, [&](std::uint32_t i) {
      all.send(i / each, first + i % each, shares.own_word(i % each));
    });
    if (threadIdx.x + 1 == me.block_threads) all.expect(total);
    meanwhile();
    const std::uint32_t* row = all.receive();
    if (!shares.is_padded()) {
      // The first words are read before `use`, which then need not wait for them.
      const std::uint32_t early = row[min(threadIdx.x, used - 1)];
      use(reinterpret_cast<const T*>(row));
      share_in_block(me.block_threads, used, [&](std::uint32_t i) {
        shares.put(i, i < me.block_threads ? early : row[i]);
      });
      return __syncthreads();
    }
    share_in_block(me.block_threads, total, [&](std::uint32_t i) { shares.put(i, row[i]); });
  } else {
    const l2_exchange all{me};
    share_in_block(me.block_threads, each,
                   [&](std::uint32_t i) { all.send(first + i, shares.own_word(i)); });
    const std::uint32_t sent_at = arch::short_cycles();
    meanwhile();
    l2_exchange::let_words_land(sent_at);

    constexpr std::uint32_t in_flight = least((used + 255) / 256, 4);
    for (std::uint32_t round = 0; round < total; round += in_flight * me.block_threads) {
      const auto index_of = [&](std::uint32_t k) {
        return round + threadIdx.x + k * me.block_threads;
      };
      all.receive<in_flight>(index_of, total, [&](std::uint32_t k, std::uint32_t payload) {
        shares.put(index_of(k), payload);
      });
    }
  }
  __syncthreads();
  if constexpr (!std::is_same_v<Use, no_work>) {
    use(items);
    __syncthreads();
  }
}

/// For the first warp of each block, which has the block's value. Its first lane gets the total.
template <class T, class Combine>
__device__ __forceinline__ T reduce_blocks(const team_context& me, const cluster_exchange& all,
                                           T value, Combine combine) {
  constexpr std::uint32_t count = (sizeof(T) + 3) / 4;
  std::uint32_t words[count] = {};
  memcpy(words, &value, sizeof(T));
  if (lane() < me.blocks) {
#pragma unroll
    for (std::uint32_t k = 0; k < count; ++k)
      all.send(lane(), me.block_index * count + k, words[k]);
  }
  if (lane() == 0) all.expect(me.blocks * count);
  const std::uint32_t* row = all.receive();
  if (lane() < me.blocks) memcpy(static_cast<void*>(&value), row + lane() * count, sizeof(T));
  return fold_to_first_lane(value, combine, static_cast<int>(me.blocks));
}

template <class T, class Combine>
__device__ __forceinline__ T reduce_blocks(const team_context& me, const l2_exchange& all, T value,
                                           Combine combine) {
  constexpr std::uint32_t count = (sizeof(T) + 3) / 4;
  constexpr std::uint32_t in_flight = count <= 2 ? 5 : 1;  // In blocks for each lane.
  std::uint32_t words[in_flight][count] = {};
  memcpy(words[0], &value, sizeof(T));
  if (lane() == 0) {
#pragma unroll
    for (std::uint32_t k = 0; k < count; ++k) all.send(me.block_index * count + k, words[0][k]);
  }
  l2_exchange::let_words_land(arch::short_cycles());

  for (std::uint32_t base = lane(); base < me.blocks; base += in_flight * warp_size) {
    all.receive<in_flight * count>(
        [&](std::uint32_t k) { return (base + k / count * warp_size) * count + k % count; },
        me.blocks * count,
        [&](std::uint32_t k, std::uint32_t payload) { words[k / count][k % count] = payload; });
#pragma unroll
    for (std::uint32_t k = 0; k < in_flight; ++k) {
      const std::uint32_t block = base + k * warp_size;
      T theirs;
      memcpy(static_cast<void*>(&theirs), words[k], sizeof(T));
      if (block < me.blocks)
        value = block == lane() ? theirs : static_cast<T>(combine(value, theirs));
    }
  }
  __syncwarp();
  return fold_to_first_lane(value, combine, static_cast<int>(min(me.blocks, warp_size)));
}

/// One warp does most of it, because shuffles in all of a large block's would take longer.
template <class T, class Combine>
__device__ __forceinline__ T all_reduce(const team_context& me, T value, Combine combine) {
  __shared__ part total;
  __syncwarp();
  value = fold_to_first_lane(value, combine);
  if (lane() == 0) warp_parts()[warp_index()].as<T>() = value;
  const auto finish = [&](const auto& all) {
    if (warp_index() != 0) return;
    value = fold_parts<T>(warp_parts(), me.block_threads / warp_size, combine);
    value = reduce_blocks(me, all, value, combine);
    if (lane() == 0) total.as<T>() = value;
  };
  if (me.in_cluster) {
    __syncthreads();
    finish(cluster_exchange{me});
  } else {
    finish(l2_exchange{me});
  }
  __syncthreads();
  return total.as<T>();
}

}  // namespace vigil::detail::gpu
