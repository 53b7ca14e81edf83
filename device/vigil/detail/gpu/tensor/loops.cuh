#pragma once

#include <vigil/detail/gpu/ptx/arch.cuh>
#include <vigil/detail/handler/tensor_shapes.hpp>

namespace vigil::detail::gpu {

/// The compiler cannot tell that it is always the same. It would otherwise work out the addresses
/// of all of a model's stages before the first request, and have too few registers to keep them.
__device__ __forceinline__ std::uint32_t fresh_thread_index(std::uint32_t block_threads) {
  std::uint32_t index = 0;
  asm volatile("mov.u32 %0, %%tid.x;" : "=r"(index));
  VIGIL_DETAIL_ASSUME(index < block_threads);
  return index;
}

/// The threads of a block or a grid. Warps are numbered across the blocks first, so that little
/// work still spreads over all of them. Every loop here takes the same rounds in each thread.
struct workers {
  std::uint32_t block_threads;
  std::uint32_t block;
  std::uint32_t blocks;
  std::uint32_t thread = fresh_thread_index(block_threads);

  [[nodiscard]] __device__ std::uint32_t lane() const { return thread % warp_size; }
  [[nodiscard]] __device__ std::uint32_t warp() const { return thread / warp_size; }
  [[nodiscard]] __device__ std::uint32_t size() const { return blocks * block_threads; }
  [[nodiscard]] __device__ std::uint32_t rank() const {
    return blocks == 1 ? thread : (warp() * blocks + block) * warp_size + lane();
  }
};

/// Calls `result(k)` for each `k` that `has`, and then what those calls have returned. A write
/// between two reads would keep the compiler from having both in flight.
template <bool Defers, class Has, class Result, std::size_t... K>
__device__ __forceinline__ void read_then_write(Has has, Result result,
                                                std::index_sequence<K...> /*indices*/) {
  if constexpr (Defers) {
    const decltype(result(0U)) writes[] = {result(std::uint32_t{K})...};
    ((has(std::uint32_t{K}) ? writes[K]() : void()), ...);
  } else {
    ((has(std::uint32_t{K}) ? void(result(std::uint32_t{K})) : void()), ...);
  }
}

template <std::uint32_t InFlight, class Work>
__device__ __forceinline__ void for_each(workers all, std::uint32_t count, Work work) {
#pragma unroll 1
  for (std::uint32_t base = 0; base < count; base += InFlight * all.size()) {
    const std::uint32_t first = base + all.rank();
    if (first >= count) continue;
    const auto index_of = [&](std::uint32_t k) { return first + k * all.size(); };
    read_then_write<defers<Work, std::uint32_t>>(
        [&](std::uint32_t k) { return k == 0 || index_of(k) < count; },
        [&](std::uint32_t k) { return work(k == 0 ? first : min(index_of(k), count - 1)); },
        std::make_index_sequence<InFlight>{});
  }
}

/// Combines the values of `Lanes` neighbouring lanes, for each of them.
template <std::uint32_t Lanes, class T, class Combine>
__device__ __forceinline__ T fold_neighbours(T value, Combine combine) {
#pragma unroll
  for (std::uint32_t distance = Lanes / 2; distance > 0; distance /= 2)
    value = combine(value, static_cast<T>(__shfl_xor_sync(all_lanes, +value, distance)));
  return value;
}

template <std::uint32_t Terms, std::uint32_t Lanes, class T, class Combine, class Term, class Take>
__device__ __forceinline__ void reduce_each(workers all, std::uint32_t count, T start,
                                            Combine combine, Term term, Take take) {
  constexpr std::uint32_t steps = parts_of(Terms, Lanes);
  // Where a thread has all of a window's terms, their places then become constants.
  constexpr std::uint32_t unrolled = steps <= (Lanes == 1 ? 32 : 16) ? steps : 8;
#pragma unroll 1
  for (std::uint32_t base = 0; base < count; base += all.size() / Lanes) {
    const std::uint32_t result = base + all.rank() / Lanes;
    if (Lanes == 1 ? result >= count : uniform(result >= count)) continue;
    T total = start;
#pragma unroll unrolled
    for (std::uint32_t step = 0; step < steps; ++step) {
      const std::uint32_t k = step * Lanes + all.lane() % Lanes;
      if (Terms % Lanes == 0 || k < Terms)
        total = combine(total, term(Lanes == 1 ? result : min(result, count - 1), k));
    }
    total = fold_neighbours<Lanes>(total, combine);
    if (all.lane() % Lanes == 0 && result < count) deferred_by(take, result, total)();
  }
}

}  // namespace vigil::detail::gpu
