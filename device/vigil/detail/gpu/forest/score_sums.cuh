#pragma once

#include <vigil/detail/gpu/team/all_reduce.cuh>

namespace vigil::detail::gpu {

/// In place of an exchange, for a grid of one block. It takes less time than a cluster's.
struct block_exchange {
  static constexpr std::uint32_t capacity = 128;

  static __device__ __forceinline__ float* words() {
    __shared__ float shared[capacity];
    return shared;
  }
};

__device__ __forceinline__ void end_sending(block_exchange /*all*/, std::uint32_t /*words*/) {
  __syncthreads();
}

/// Sums the scores of `Trees` trees in each of `Blocks` blocks, in an order that depends on these
/// two numbers alone. A row has `RowSums` such sums.
///
/// Unlike in `all_reduce_each`, several warps share a sum, and each sends its part straight to all
/// blocks. That saves a sync of the block and a round of shuffles.
template <std::uint32_t Trees, std::uint32_t Blocks, std::uint32_t RowSums>
class score_sums {
 public:
  /// Calls `take(sum, total)` in one thread of every block for each `sum` below `sums`, where the
  /// total is that of `score(sum, tree)`. It syncs the block first.
  template <class Score, class Take>
  static __device__ __forceinline__ void compute(const team_context& me, std::uint32_t sums,
                                                 Score score, Take take) {
    for (std::uint32_t first = 0; first < sums; first += sums_per_exchange) {
      const std::uint32_t count = least(sums - first, sums_per_exchange);
      exchange(me, [&](const auto& all) VIGIL_DETAIL_INLINE_LAMBDA {
        // With constants, a lone row has fewer loops and indices. `take` is still called from one
        // place only, so that the compiler rounds it alike for every row.
        if (RowSums <= sums_per_exchange && sums == RowSums) {
          send_parts(me, all, 0, RowSums, score);
        } else {
          send_parts(me, all, first, count, score);
        }
        end_sending(all, count * words);
        for_each_thread(me, count * total_lanes, [&](std::uint32_t i, bool is_needed) {
          const std::uint32_t sum = i / total_lanes;
          const float total = add_lanes<total_lanes>(is_needed ? receive(all, sum * words) : 0);
          if (is_needed && i % total_lanes == 0) take(first + sum, total);
        });
      });
    }
  }

 private:
  static constexpr std::uint32_t most_words = 512;
  /// A part is the scores that this many neighbouring lanes add up.
  static constexpr std::uint32_t part_lanes = least(std::bit_ceil(Trees), warp_size);
  /// A block sends this many for each sum. With more trees, a thread walks several.
  static constexpr std::uint32_t parts =
      least((Trees - 1) / part_lanes + 1, least(most_words / Blocks, warp_size));
  static constexpr std::uint32_t words = parts * Blocks;
  /// This many lanes add up the words of a sum. Eight reads take less time than three shuffles.
  static constexpr std::uint32_t total_lanes = least(std::bit_ceil((words + 7) / 8), warp_size);
  static constexpr std::uint32_t lane_words = (words - 1) / total_lanes + 1;
  static constexpr std::uint32_t sums_per_exchange =
      (Blocks == 1 ? block_exchange::capacity
                   : least(cluster_inbox::capacity, max_exchange_words)) /
      words;

  template <class Work>
  static __device__ __forceinline__ void exchange(const team_context& me, Work work) {
    if constexpr (Blocks == 1) {
      __syncthreads();
      work(block_exchange{});
    } else {
      with_exchange(me, work);
    }
  }

  template <class Exchange, class Score>
  static __device__ __forceinline__ void send_parts(const team_context& me, const Exchange& all,
                                                    std::uint32_t first, std::uint32_t count,
                                                    Score& score) {
    constexpr std::uint32_t lanes = parts * part_lanes;
    for_each_thread(me, count * lanes, [&](std::uint32_t i, bool is_needed) {
      const std::uint32_t sum = i / lanes;
      float own = 0;
      VIGIL_DETAIL_NO_UNROLL
      for (std::uint32_t tree = i % lanes; is_needed && tree < Trees; tree += lanes) {
        own += score(first + sum, tree);
        if (Trees <= lanes) break;
      }
      own = add_lanes<part_lanes>(own);
      if (is_needed) send(all, sum * words + me.block_index * parts + i % lanes / part_lanes, own);
    });
  }

  /// Calls `work(i, i < count)` in whole warps, for all `i` below `count`.
  template <class Work>
  static __device__ __forceinline__ void for_each_thread(const team_context& me,
                                                         std::uint32_t count, Work work) {
    VIGIL_DETAIL_NO_UNROLL
    for (std::uint32_t base = 0; base < count; base += me.block_threads) {
      const std::uint32_t i = base + threadIdx.x;
      if (i - i % warp_size < count) work(i, i < count);
      __syncwarp();
    }
  }

  /// Each of `Lanes` neighbouring lanes gets their sum.
  template <std::uint32_t Lanes>
  static __device__ __forceinline__ float add_lanes(float value) {
    __syncwarp();
#pragma unroll
    for (int distance = Lanes / 2; distance > 0; distance /= 2)
      value += __shfl_xor_sync(all_lanes, value, distance);
    return value;
  }

  static __device__ __forceinline__ void send(const cluster_exchange& all, std::uint32_t index,
                                              float part) {
#pragma unroll
    for (std::uint32_t base = 0; base < least(Blocks, max_cluster_blocks); base += part_lanes) {
      const std::uint32_t block = base + threadIdx.x % part_lanes;
      if (block < Blocks) all.send(block, index, __float_as_uint(part));
    }
  }
  static __device__ __forceinline__ void send(const l2_exchange& all, std::uint32_t index,
                                              float part) {
    if (threadIdx.x % part_lanes == 0) all.send(index, __float_as_uint(part));
  }
  static __device__ __forceinline__ void send(block_exchange /*all*/, std::uint32_t index,
                                              float part) {
    if (threadIdx.x % part_lanes == 0) block_exchange::words()[index] = part;
  }

  /// Returns the sum of this lane's share of the words from `first` on.
  static __device__ __forceinline__ float receive(const cluster_exchange& all,
                                                  std::uint32_t first) {
    return add_words(reinterpret_cast<const float*>(all.receive()) + first);
  }
  static __device__ __forceinline__ float receive(block_exchange /*all*/, std::uint32_t first) {
    return add_words(block_exchange::words() + first);
  }
  static __device__ __forceinline__ float receive(const l2_exchange& all, std::uint32_t first) {
    float total = 0;
    all.receive<lane_words>(
        [&](std::uint32_t k) { return first + word_of_lane(k); }, first + words,
        [&](std::uint32_t /*k*/, std::uint32_t part) { total += __uint_as_float(part); });
    return total;
  }

  static __device__ __forceinline__ float add_words(const float* row) {
    float total = 0;
#pragma unroll
    for (std::uint32_t k = 0; k < lane_words; ++k)
      total += word_of_lane(k) < words ? row[word_of_lane(k)] : 0;
    return total;
  }
  static __device__ __forceinline__ std::uint32_t word_of_lane(std::uint32_t k) {
    return k * total_lanes + threadIdx.x % total_lanes;
  }
};

}  // namespace vigil::detail::gpu
