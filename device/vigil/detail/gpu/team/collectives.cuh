#pragma once

#include <cub/warp/warp_reduce.cuh>
#include <cub/warp/warp_scan.cuh>
#include <vigil/detail/gpu/ptx/arch.cuh>
#include <vigil/detail/handler/team_context.hpp>

namespace vigil::detail::gpu {

/// Room for one warp's or block's part of a collective.
struct alignas(max_collective_bytes) part {
  std::byte bytes[max_collective_bytes];

  template <class T>
  __device__ T& as() {
    return *reinterpret_cast<T*>(bytes);
  }
};

inline constexpr std::uint32_t max_exchange_words = max_grid_blocks * max_collective_bytes / 4;

/// A grid team's barrier and partial results, in device memory.
struct alignas(128) grid_scratch {
  std::uint32_t barrier;
  // Collectives alternate between the two rows, which saves each a second barrier.
  alignas(128) part parts[2][max_grid_blocks];
  std::uint64_t exchanged[2][max_exchange_words];
  /// What a cluster multicasts. It holds whatever fits a block's shared memory.
  alignas(128) std::byte staged[256 * 1024];
};

/// How far a block has got in its grid's collectives, in shared memory.
struct collective_counts {
  std::uint32_t row;
  std::uint32_t exchanges;
};

__device__ __forceinline__ collective_counts& block_counts() {
  __shared__ collective_counts shared;
  return shared;
}

__device__ __forceinline__ part* warp_parts() {
  __shared__ part shared[warp_size];
  return shared;
}

/// Combines the values of all lanes, or of the first `lanes`, in a fixed order.
template <class T, class Combine, class... Count>
__device__ __forceinline__ T fold_to_first_lane(T value, Combine combine, Count... lanes) {
  typename cub::WarpReduce<T>::TempStorage unused;  // A whole warp needs only shuffles.
  const auto as_t = [&](const T& a, const T& b) -> T { return combine(a, b); };
  return cub::WarpReduce<T>{unused}.Reduce(value, as_t, lanes...);
}

/// The same, for every lane.
template <class T, class Combine, class... Count>
__device__ __forceinline__ T fold_lanes(T value, Combine combine, Count... lanes) {
  return cub::ShuffleIndex<warp_size>(fold_to_first_lane(value, combine, lanes...), 0, all_lanes);
}

// From sm_80 on, each of these is one instruction.
#if __CUDA_ARCH__ >= 800
__device__ __forceinline__ std::uint32_t least_of_lanes(std::uint32_t value) {
  return __reduce_min_sync(all_lanes, value);
}
__device__ __forceinline__ std::uint32_t or_of_lanes(std::uint32_t value) {
  return __reduce_or_sync(all_lanes, value);
}
__device__ __forceinline__ std::uint32_t sum_of_lanes(std::uint32_t value) {
  return __reduce_add_sync(all_lanes, value);
}
#else
__device__ __forceinline__ std::uint32_t sum_of_lanes(std::uint32_t value) {
  return fold_lanes(value, [](std::uint32_t a, std::uint32_t b) { return a + b; });
}
__device__ __forceinline__ std::uint32_t least_of_lanes(std::uint32_t value) {
  return fold_lanes(value, [](std::uint32_t a, std::uint32_t b) { return min(a, b); });
}
__device__ __forceinline__ std::uint32_t or_of_lanes(std::uint32_t value) {
  return fold_lanes(value, [](std::uint32_t a, std::uint32_t b) { return a | b; });
}
#endif

/// Combines the first `count` parts, for every lane of a warp.
template <class T, class Combine>
__device__ __forceinline__ T fold_parts(part* parts, std::uint32_t count, Combine combine) {
  T value{};
  if (lane() < count) value = parts[lane()].as<T>();
#pragma unroll 4
  for (std::uint32_t i = lane() + warp_size; i < count; i += warp_size) {
    value = combine(value, parts[i].as<T>());
  }
  return fold_lanes(value, combine, static_cast<int>(min(count, warp_size)));
}

struct add {
  template <class T>
  __device__ T operator()(const T& a, const T& b) const {
    return a + b;
  }
};

template <scope Scope>
struct collectives;

template <>
struct collectives<scope::warp> {
  static __device__ std::uint32_t rank(const team_context& = {}) { return lane(); }
  static __device__ std::uint32_t size(const team_context& = {}) { return warp_size; }
  static __device__ void sync(const team_context& = {}) { __syncwarp(); }

  template <class T, class Combine>
  static __device__ T reduce(const team_context&, T value, Combine combine) {
    __syncwarp();
    return fold_lanes(value, combine);
  }

  template <class T>
  static __device__ T exclusive_sum(const team_context&, T value) {
    __syncwarp();
    typename cub::WarpScan<T>::TempStorage unused;
    T before;
    cub::WarpScan<T>{unused}.ExclusiveScan(value, before, add{});
    return lane() == 0 ? T{} : before;
  }
};

template <>
struct collectives<scope::block> {
  static __device__ std::uint32_t rank(const team_context& = {}) { return threadIdx.x; }
  static __device__ std::uint32_t size(const team_context& = {}) { return blockDim.x; }
  static __device__ void sync(const team_context& = {}) { __syncthreads(); }

  template <class T, class Combine>
  static __device__ T reduce(const team_context& me, T value, Combine combine) {
    value = collectives<scope::warp>::reduce(me, value, combine);
    if (lane() == 0) warp_parts()[warp_index()].as<T>() = value;
    __syncthreads();
    value = fold_parts<T>(warp_parts(), blockDim.x / warp_size, combine);
    __syncthreads();
    return value;
  }

  template <class T>
  static __device__ T exclusive_sum(const team_context& me, T value) {
    const T in_warp = collectives<scope::warp>::exclusive_sum(me, value);
    if (lane() == warp_size - 1) warp_parts()[warp_index()].as<T>() = in_warp + value;
    __syncthreads();
    const T before_warp = fold_parts<T>(warp_parts(), warp_index(), add{});
    __syncthreads();
    return before_warp + in_warp;
  }
};

template <>
struct collectives<scope::grid> {
  static __device__ std::uint32_t blocks(const team_context& me) { return me.blocks; }
  static __device__ std::uint32_t block_index(const team_context& me) { return me.block_index; }
  static __device__ std::uint32_t rank(const team_context& me) {
    return me.block_index * me.block_threads + threadIdx.x;
  }
  static __device__ std::uint32_t size(const team_context& me) { return me.blocks * blockDim.x; }

  static __device__ void sync(const team_context& me) {
    __syncthreads();
    if (threadIdx.x == 0) {
      // The arrivals add up to the top bit, so the barrier needs no reset.
      constexpr std::uint32_t top_bit = 1U << 31;
      std::uint32_t* barrier = &static_cast<grid_scratch*>(me.shared)->barrier;
      arch::release_to_device();  // This block's writes, to the other blocks' acquire below.
      const std::uint32_t arrival = me.block_index == 0 ? top_bit - (me.blocks - 1) : 1;
      const std::uint32_t before = atomicAdd(barrier, arrival);
      for (std::uint32_t now = before + arrival; ((now ^ before) & top_bit) == 0;) {
        now = load_from_device(*barrier);
      }
      arch::acquire_from_device();  // The other blocks' writes, from their release above.
      block_counts().row ^= 1;
    }
    __syncthreads();
  }

  template <class T, class Combine>
  static __device__ T reduce(const team_context& me, T value, Combine combine) {
    part* parts = current_row(me);
    value = collectives<scope::block>::reduce(me, value, combine);
    if (threadIdx.x == 0) parts[me.block_index].as<T>() = value;
    sync(me);
    return fold_parts<T>(parts, me.blocks, combine);
  }

  template <class T>
  static __device__ T exclusive_sum(const team_context& me, T value) {
    part* parts = current_row(me);
    const T in_block = collectives<scope::block>::exclusive_sum(me, value);
    if (threadIdx.x == blockDim.x - 1) parts[me.block_index].as<T>() = in_block + value;
    sync(me);
    return fold_parts<T>(parts, me.block_index, add{}) + in_block;
  }

 private:
  static __device__ part* current_row(const team_context& me) {
    return static_cast<grid_scratch*>(me.shared)->parts[block_counts().row];
  }
};

using whole_warp = collectives<scope::warp>;
using whole_block = collectives<scope::block>;

}  // namespace vigil::detail::gpu
