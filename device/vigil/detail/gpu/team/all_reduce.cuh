#pragma once

#include <vigil/detail/gpu/team/exchange.cuh>

namespace vigil::detail::gpu {

template <class T>
inline constexpr std::uint32_t words_of = (sizeof(T) + 3) / 4;

// A warp of each block sends the block's value, and later folds those of the first `blocks` blocks.
// The values lie from word `first` of the exchange on.

/// Every lane has the value.
template <class T>
__device__ __forceinline__ void send_value(const team_context& me, const cluster_exchange& all,
                                           std::uint32_t first, T value) {
  std::uint32_t words[words_of<T>] = {};
  memcpy(words, &value, sizeof(T));
  if (lane() >= me.blocks) return;
#pragma unroll
  for (std::uint32_t k = 0; k < words_of<T>; ++k)
    all.send(lane(), first + me.block_index * words_of<T> + k, words[k]);
}

template <class T>
__device__ __forceinline__ void send_value(const team_context& me, const l2_exchange& all,
                                           std::uint32_t first, T value) {
  std::uint32_t words[words_of<T>] = {};
  memcpy(words, &value, sizeof(T));
  if (lane() != 0) return;
#pragma unroll
  for (std::uint32_t k = 0; k < words_of<T>; ++k)
    all.send(first + me.block_index * words_of<T> + k, words[k]);
}

/// After sending. `words` is how many this block gets in the whole exchange.
__device__ __forceinline__ void end_sending(const cluster_exchange& all, std::uint32_t words) {
  if (threadIdx.x == 0) all.expect(words);
}
__device__ __forceinline__ void end_sending(const l2_exchange& /*all*/, std::uint32_t /*words*/) {
  l2_exchange::let_words_land(arch::short_cycles());
}

/// The first lane gets the total.
template <class T, class Combine>
__device__ __forceinline__ T fold_values(const team_context& /*me*/, const cluster_exchange& all,
                                         std::uint32_t first, std::uint32_t blocks,
                                         Combine combine) {
  const std::uint32_t* row = all.receive() + first;
  T value{};
  if (lane() < blocks) memcpy(static_cast<void*>(&value), row + lane() * words_of<T>, sizeof(T));
  return fold_to_first_lane(value, combine, static_cast<int>(blocks));
}

/// It awaits every block, so that none gets two exchanges ahead.
template <class T, class Combine>
__device__ __forceinline__ T fold_values(const team_context& me, const l2_exchange& all,
                                         std::uint32_t first, std::uint32_t blocks,
                                         Combine combine) {
  constexpr std::uint32_t count = words_of<T>;
  constexpr std::uint32_t in_flight = count <= 2 ? 5 : 1;  // In blocks for each lane.
  std::uint32_t words[in_flight][count] = {};
  T value{};
  for (std::uint32_t base = lane(); base < me.blocks; base += in_flight * warp_size) {
    all.receive<in_flight * count>(
        [&](std::uint32_t k) { return first + (base + k / count * warp_size) * count + k % count; },
        first + me.blocks * count,
        [&](std::uint32_t k, std::uint32_t payload) { words[k / count][k % count] = payload; });
#pragma unroll
    for (std::uint32_t k = 0; k < in_flight; ++k) {
      const std::uint32_t block = base + k * warp_size;
      T theirs;
      memcpy(static_cast<void*>(&theirs), words[k], sizeof(T));
      if (block < blocks) value = block == lane() ? theirs : static_cast<T>(combine(value, theirs));
    }
  }
  __syncwarp();
  return fold_to_first_lane(value, combine, static_cast<int>(min(blocks, warp_size)));
}

/// Calls `work(exchange)` after a sync of the block.
template <class Work>
__device__ __forceinline__ void with_exchange(const team_context& me, Work work) {
  if (me.in_cluster) {
    __syncthreads();
    work(cluster_exchange{me});
  } else {
    work(l2_exchange{me});
  }
}

/// One warp does most of it, because shuffles in all of a large block's would take longer.
template <class T, class Combine>
__device__ __forceinline__ T all_reduce(const team_context& me, T value, Combine combine) {
  __shared__ part total;
  __syncwarp();
  value = fold_to_first_lane(value, combine);
  if (lane() == 0) warp_parts()[warp_index()].as<T>() = value;
  with_exchange(me, [&](const auto& all) {
    if (warp_index() != 0) return;
    send_value(me, all, 0, fold_parts<T>(warp_parts(), me.block_threads / warp_size, combine));
    end_sending(all, me.blocks * words_of<T>);
    value = fold_values<T>(me, all, 0, me.blocks, combine);
    if (lane() == 0) total.as<T>() = value;
  });
  __syncthreads();
  return total.as<T>();
}

/// A warp reduces a vector. This block has `items` of each, and the first `sharing` blocks have
/// any.
template <class T, class Item, class Take, class Combine>
__device__ __forceinline__ void all_reduce_each(const team_context& me, std::uint32_t vectors,
                                                std::uint32_t items, std::uint32_t sharing,
                                                Item item, Take take, Combine combine) {
  const std::uint32_t warps = me.block_threads / warp_size;
  const std::uint32_t words = me.blocks * words_of<T>;
  const std::uint32_t most = (me.in_cluster ? cluster_inbox::capacity : max_exchange_words) / words;
  for (std::uint32_t base = 0; base < vectors; base += most) {
    const std::uint32_t count = min(vectors - base, most);
    with_exchange(me, [&](const auto& all) {
      for (std::uint32_t i = warp_index(); i < count; i += warps) {
        T value{};
        if (lane() < items) value = item(base + i, lane());
        for (std::uint32_t k = lane() + warp_size; k < items; k += warp_size)
          value = combine(value, item(base + i, k));
        __syncwarp();
        const auto lanes = static_cast<int>(max(min(items, warp_size), 1U));
        send_value(me, all, i * words, fold_lanes(value, combine, lanes));
      }
      end_sending(all, count * words);
      // No `take` may change what another warp still has to read.
      __syncthreads();
      for (std::uint32_t i = warp_index(); i < count; i += warps) {
        const T total = fold_values<T>(me, all, i * words, sharing, combine);
        if (lane() == 0) take(base + i, total);
        __syncwarp();
      }
    });
  }
  __syncthreads();
}

}  // namespace vigil::detail::gpu
