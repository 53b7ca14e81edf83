#pragma once

#include <cstdint>
#include <vigil/detail/wire.hpp>

/// How a GPU thread touches memory that it shares with the host or with other blocks.
namespace vigil::detail::gpu {

inline constexpr std::uint32_t warp_size = 32;
inline constexpr std::uint32_t all_lanes = ~0U;

__device__ __forceinline__ std::uint32_t lane() { return threadIdx.x % warp_size; }
__device__ __forceinline__ std::uint32_t warp_index() { return threadIdx.x / warp_size; }
__device__ __forceinline__ bool true_on_all_lanes(bool mine) { return __all_sync(all_lanes, mine); }

// Only .b128 is one access: the elements of a .v4.u32 are formally four.
__device__ __forceinline__ cell load_cell(const cell* source) {
  cell value;
  asm volatile(
      "{.reg .b128 whole; ld.relaxed.sys.global.b128 whole, [%4];"
      " mov.b128 {%0, %1, %2, %3}, whole;}"
      : "=r"(value.words[0]), "=r"(value.words[1]), "=r"(value.words[2]), "=r"(value.tag.bits)
      : "l"(source)
      : "memory");
  return value;
}

__device__ __forceinline__ void store_cell_if(bool wanted, cell* target, cell value) {
  asm volatile(
      "{.reg .b128 whole; .reg .pred wanted; mov.b128 whole, {%1, %2, %3, %4};"
      " setp.ne.u32 wanted, %5, 0; @wanted st.relaxed.sys.global.b128 [%0], whole;}"
      :
      : "l"(target), "r"(value.words[0]), "r"(value.words[1]), "r"(value.words[2]),
        "r"(value.tag.bits), "r"(static_cast<std::uint32_t>(wanted))
      : "memory");
}

/// Has the pointer worked out here, where there is time, and not where it is next used.
template <class T>
__device__ __forceinline__ void compute_now(T*& pointer) {
  asm volatile("" : "+l"(pointer));
}

__device__ __forceinline__ std::uint64_t load_word(const std::uint64_t* source) {
  std::uint64_t value;
  asm volatile("ld.relaxed.sys.u64 %0, [%1];" : "=l"(value) : "l"(source) : "memory");
  return value;
}

// NOLINTNEXTLINE(readability-non-const-parameter)
__device__ __forceinline__ void store_word(std::uint64_t* target, std::uint64_t value) {
  asm volatile("st.relaxed.sys.u64 [%0], %1;" : : "l"(target), "l"(value) : "memory");
}

// One-way fences need sm_90, though nvcc 13.0 accepts them silently for older targets.
#if __CUDA_ARCH__ >= 900
#define VIGIL_DETAIL_FENCE(order, scope) asm volatile("fence." order "." scope ";" ::: "memory")
#else
#define VIGIL_DETAIL_FENCE(order, scope) asm volatile("fence.acq_rel." scope ";" ::: "memory")
#endif
__device__ __forceinline__ void acquire_from_host() { VIGIL_DETAIL_FENCE("acquire", "sys"); }
__device__ __forceinline__ void release_to_host() { VIGIL_DETAIL_FENCE("release", "sys"); }
__device__ __forceinline__ void acquire_from_device() { VIGIL_DETAIL_FENCE("acquire", "gpu"); }
__device__ __forceinline__ void release_to_device() { VIGIL_DETAIL_FENCE("release", "gpu"); }
__device__ __forceinline__ void acquire_from_block() { VIGIL_DETAIL_FENCE("acquire", "cta"); }
__device__ __forceinline__ void release_to_block() { VIGIL_DETAIL_FENCE("release", "cta"); }
#undef VIGIL_DETAIL_FENCE

/// Reads or writes a word of shared memory that other warps use without a barrier.
template <class T>
__device__ __forceinline__ volatile T& racy(T& word) {
  return word;
}

/// Lets the next lease become resident, by programmatic dependent launch.
__device__ __forceinline__ void invite_successor() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

__device__ __forceinline__ std::uint64_t nanoseconds() {
  std::uint64_t now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now) : : "memory");
  return now;
}

/// Of this SM alone.
__device__ __forceinline__ std::uint64_t cycles() {
  std::uint64_t now;
  asm volatile("mov.u64 %0, %%clock64;" : "=l"(now) : : "memory");
  return now;
}

__device__ __forceinline__ std::uint32_t short_cycles() {
  std::uint32_t now;
  asm volatile("mov.u32 %0, %%clock;" : "=r"(now) : : "memory");
  return now;
}

}  // namespace vigil::detail::gpu
