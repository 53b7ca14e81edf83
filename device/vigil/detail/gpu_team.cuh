#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <vigil/combine.hpp>
#include <vigil/detail/control.hpp>
#include <vigil/detail/crew.hpp>
#include <vigil/detail/gpu_port.cuh>
#include <vigil/detail/seat.hpp>

namespace vigil::detail::gpu {

/// Room for one warp's or block's part of a collective.
struct alignas(max_collective_bytes) part {
  std::byte bytes[max_collective_bytes];

  template <class T>
  __device__ T& as() {
    return *reinterpret_cast<T*>(bytes);
  }
};

/// Where the blocks of a grid team meet, in device memory.
struct alignas(128) grid_meeting {
  std::uint32_t barrier;
  // Collectives alternate between the two rows, which saves each a second barrier.
  alignas(128) part parts[2][max_grid_blocks];
};

/// A block's own view of its grid team, in shared memory.
struct grid_membership {
  std::uint32_t index;
  std::uint32_t blocks;
  std::uint32_t row;
};

__device__ __forceinline__ grid_membership& membership() {
  __shared__ grid_membership shared;
  return shared;
}

__device__ __forceinline__ part* warp_parts() {
  __shared__ part shared[warp_size];
  return shared;
}

/// `value` as lane `source` has it.
template <class T>
__device__ __forceinline__ T from_lane(T value, std::uint32_t source) {
  std::uint32_t words[(sizeof(T) + 3) / 4] = {};
  std::memcpy(words, &value, sizeof(T));
#pragma unroll
  for (std::uint32_t& word : words) word = __shfl_sync(all_lanes, word, static_cast<int>(source));
  std::memcpy(static_cast<void*>(&value), words, sizeof(T));
  return value;
}

/// Combines the values of the first `lanes` lanes in a fixed order, and gives all the same result.
template <class T, class Combine>
__device__ __forceinline__ T fold_lanes(T value, std::uint32_t lanes, Combine combine) {
#pragma unroll
  for (std::uint32_t step = warp_size / 2; step > 0; step /= 2) {
    if (step >= lanes) continue;
    const T other = from_lane(value, lane() + step);
    if (lane() + step < lanes) value = combine(value, other);
  }
  return from_lane(value, 0);
}

/// Combines the first `count` parts, for every lane of a warp.
template <class T, class Combine>
__device__ __forceinline__ T fold_parts(part* parts, std::uint32_t count, Combine combine) {
  T value{};
  if (lane() < count) value = parts[lane()].as<T>();
#pragma unroll 4
  for (std::uint32_t i = lane() + warp_size; i < count; i += warp_size) {
    value = combine(value, parts[i].as<T>());
  }
  return fold_lanes(value, min(count, warp_size), combine);
}

template <scope Scope>
struct collectives;

template <>
struct collectives<scope::warp> {
  static __device__ std::uint32_t rank(const seat&) { return lane(); }
  static __device__ std::uint32_t size(const seat&) { return warp_size; }
  static __device__ void sync(const seat&) { __syncwarp(); }

  template <class T, class Combine>
  static __device__ T reduce(const seat&, T value, Combine combine) {
    __syncwarp();
    return fold_lanes(value, warp_size, combine);
  }

  template <class T>
  static __device__ T exclusive_sum(const seat&, T value) {
    __syncwarp();
#pragma unroll
    for (std::uint32_t step = 1; step < warp_size; step *= 2) {
      const T before = from_lane(value, lane() - step);
      if (lane() >= step) value = before + value;
    }
    const T before = from_lane(value, lane() - 1);
    return lane() == 0 ? T{} : before;
  }
};

template <>
struct collectives<scope::block> {
  static __device__ std::uint32_t rank(const seat&) { return threadIdx.x; }
  static __device__ std::uint32_t size(const seat&) { return blockDim.x; }
  static __device__ void sync(const seat&) { __syncthreads(); }

  template <class T, class Combine>
  static __device__ T reduce(const seat& me, T value, Combine combine) {
    value = collectives<scope::warp>::reduce(me, value, combine);
    if (lane() == 0) warp_parts()[warp_index()].as<T>() = value;
    __syncthreads();
    value = fold_parts<T>(warp_parts(), blockDim.x / warp_size, combine);
    __syncthreads();
    return value;
  }

  template <class T>
  static __device__ T exclusive_sum(const seat& me, T value) {
    const T in_warp = collectives<scope::warp>::exclusive_sum(me, value);
    if (lane() == warp_size - 1) warp_parts()[warp_index()].as<T>() = in_warp + value;
    __syncthreads();
    const T before_warp = fold_parts<T>(warp_parts(), warp_index(), sum{});
    __syncthreads();
    return before_warp + in_warp;
  }
};

template <>
struct collectives<scope::grid> {
  static __device__ std::uint32_t rank(const seat&) {
    return membership().index * blockDim.x + threadIdx.x;
  }
  static __device__ std::uint32_t size(const seat&) { return membership().blocks * blockDim.x; }

  static __device__ void sync(const seat& me) {
    __syncthreads();
    if (threadIdx.x == 0) {
      // The arrivals add up to the top bit, so the barrier needs no reset.
      constexpr std::uint32_t top_bit = 1U << 31;
      grid_membership& block = membership();
      std::uint32_t* barrier = &static_cast<grid_meeting*>(me.meeting)->barrier;
      release_to_device();  // This block's writes, to the other blocks' acquire below.
      const std::uint32_t arrival = block.index == 0 ? top_bit - (block.blocks - 1) : 1;
      const std::uint32_t before = atomicAdd(barrier, arrival);
      for (std::uint32_t now = before + arrival; ((now ^ before) & top_bit) == 0;) {
        now = racy(*barrier);
      }
      acquire_from_device();  // The other blocks' writes, from their release above.
      block.row ^= 1;
    }
    __syncthreads();
  }

  template <class T, class Combine>
  static __device__ T reduce(const seat& me, T value, Combine combine) {
    part* parts = current_row(me);
    value = collectives<scope::block>::reduce(me, value, combine);
    if (threadIdx.x == 0) parts[membership().index].as<T>() = value;
    sync(me);
    return fold_parts<T>(parts, membership().blocks, combine);
  }

  template <class T>
  static __device__ T exclusive_sum(const seat& me, T value) {
    part* parts = current_row(me);
    const T in_block = collectives<scope::block>::exclusive_sum(me, value);
    if (threadIdx.x == blockDim.x - 1) parts[membership().index].as<T>() = in_block + value;
    sync(me);
    return fold_parts<T>(parts, membership().index, sum{}) + in_block;
  }

 private:
  static __device__ part* current_row(const seat& me) {
    return static_cast<grid_meeting*>(me.meeting)->parts[membership().row];
  }
};

}  // namespace vigil::detail::gpu
