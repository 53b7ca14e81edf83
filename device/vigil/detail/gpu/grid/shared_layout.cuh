#pragma once

#include <vigil/detail/gpu/ptx/cluster_memory.cuh>

// Vigil's part of a block's dynamic shared memory follows the handler's, and begins with a prefix.
namespace vigil::detail::gpu {

inline constexpr std::uint64_t intact_guard = 0x9e3779b97f4a7c15;

/// The same in every block of a kernel.
struct block_prefix {
  std::uint64_t guard;  ///< What a handler overwrites first if it overruns its own scratch.
  // For a cluster.
  mbarrier job_arrived;  ///< In the team: the job has arrived.
  mbarrier answered;     ///< In the first block: the leader may go on.
  mbarrier finished;     ///< In the team: every block has released its effects.
};

/// Dynamic shared memory begins with the handler's scratch, where `extern __shared__` expects it.
template <class Traits>
inline constexpr std::size_t block_memory_offset = round_up(Traits::scratch_bytes, 256);

template <class T, class Traits>
__device__ __forceinline__ T& after_scratch() {
  static_assert(alignof(T) <= 256, "vigil: messages and state may be aligned to at most 256 bytes");
  extern __shared__ __align__(256) std::byte vigil_shared_bytes[];
  return *reinterpret_cast<T*>(vigil_shared_bytes + block_memory_offset<Traits>);
}

__device__ __forceinline__ bool is_intact(const block_prefix& prefix) {
  asm volatile("" ::: "memory");
  return prefix.guard == intact_guard;
}

/// After a handler. Only beyond Vigil's memory would the GPU notice an overrun.
__device__ __forceinline__ void check_guard(const block_prefix& prefix,
                                            const lease_params& params) {
  if (is_intact(prefix)) return;
  arch::store_word(&params.reports->scratch_overrun, 1);
  __nanosleep(100'000);  // Time for that to reach the host.
  __trap();
}

}  // namespace vigil::detail::gpu
