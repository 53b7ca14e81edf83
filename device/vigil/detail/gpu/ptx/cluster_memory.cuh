#pragma once

#include <vigil/detail/gpu/ptx/arch.cuh>

// How the blocks of a cluster, from sm_90 on, write into each other's shared memory.
namespace vigil::detail::gpu {

#if __CUDA_ARCH__ >= 900
#define VIGIL_DETAIL_CLUSTER_ASM(...) asm volatile(__VA_ARGS__)
#else
#define VIGIL_DETAIL_CLUSTER_ASM(...) __trap()
#endif

/// Later GPUs with clusters only emulate it.
#if __CUDA_ARCH__ >= 900 && __CUDA_ARCH__ < 1200
inline constexpr bool has_multicast = true;
#else
inline constexpr bool has_multicast = false;
#endif

/// The same place in another block.
__device__ __forceinline__ std::uint32_t address_in([[maybe_unused]] std::uint32_t block,
                                                    const void* own) {
  std::uint32_t address = shared_address(own);
#if __CUDA_ARCH__ >= 900
  asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(block));
#endif
  return address;
}

template <class T>
__device__ __forceinline__ T& in_first_block(T& own) {
  T* address = &own;
  VIGIL_DETAIL_CLUSTER_ASM("mapa.u64 %0, %0, 0;" : "+l"(address));
  return *address;
}

__device__ __forceinline__ void sync_cluster() {
  VIGIL_DETAIL_CLUSTER_ASM("barrier.cluster.arrive; barrier.cluster.wait;" :: : "memory");
}

/// PTX's barrier in shared memory, at the same place in every block. A phase ends when its threads
/// and the bytes that they expect have all arrived, so data needs no tags.
// NOLINTBEGIN(readability-convert-member-functions-to-static): only sm_90 code uses `this`.
class mbarrier {
 public:
  __device__ __forceinline__ void initialise([[maybe_unused]] std::uint32_t arrivals) {
    VIGIL_DETAIL_CLUSTER_ASM("mbarrier.init.shared.b64 [%0], %1;" : : "r"(shared_address(this)),
                             "r"(arrivals) : "memory");
  }

  __device__ __forceinline__ void expect([[maybe_unused]] std::uint32_t block,
                                         [[maybe_unused]] std::uint32_t bytes) {
    VIGIL_DETAIL_CLUSTER_ASM(
        "mbarrier.arrive.expect_tx.relaxed.cluster.shared::cluster.b64 _, [%0], %1;" : : "r"(
            address_in(block, this)),
        "r"(bytes) : "memory");
  }

  __device__ __forceinline__ void arrive([[maybe_unused]] std::uint32_t block) {
    VIGIL_DETAIL_CLUSTER_ASM("mbarrier.arrive.relaxed.cluster.shared::cluster.b64 _, [%0];" : : "r"(
        address_in(block, this)) : "memory");
  }

  __device__ __forceinline__ void send([[maybe_unused]] std::uint32_t block,
                                       [[maybe_unused]] void* target,
                                       [[maybe_unused]] std::uint32_t value) {
    VIGIL_DETAIL_CLUSTER_ASM(
        "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.b32 [%0], %1, [%2];" : : "r"(
            address_in(block, target)),
        "r"(value), "r"(address_in(block, this)) : "memory");
  }

  __device__ __forceinline__ void send([[maybe_unused]] std::uint32_t block,
                                       [[maybe_unused]] void* target,
                                       [[maybe_unused]] uint4 value) {
    VIGIL_DETAIL_CLUSTER_ASM(
        "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.b32 [%0], {%1, %2, %3, %4}, "
        "[%5];" : : "r"(address_in(block, target)),
        "r"(value.x), "r"(value.y), "r"(value.z), "r"(value.w),
        "r"(address_in(block, this)) : "memory");
  }

  /// Has the copy engine send a multiple of 16 bytes of this block's shared memory. They were
  /// written before the thread's last barrier, and must stay until they have arrived.
  __device__ __forceinline__ void send([[maybe_unused]] std::uint32_t block,
                                       [[maybe_unused]] void* target,
                                       [[maybe_unused]] const void* source,
                                       [[maybe_unused]] std::uint32_t bytes) {
    VIGIL_DETAIL_CLUSTER_ASM(
        "fence.proxy.async.shared::cta; "
        "cp.async.bulk.shared::cluster.shared::cta.mbarrier::complete_tx::bytes [%0], [%1], %2, "
        "[%3];" : : "r"(address_in(block, target)),
        "r"(shared_address(source)), "r"(bytes), "r"(address_in(block, this)) : "memory");
  }

  /// For a whole warp: has the copy engine read a multiple of 16 bytes of device memory once, and
  /// write them to all these blocks, as a bit for each. Their writers have called
  /// `fence_for_multicast`.
  __device__ __forceinline__ void multicast([[maybe_unused]] std::uint16_t blocks,
                                            [[maybe_unused]] void* target,
                                            [[maybe_unused]] const void* source,
                                            [[maybe_unused]] std::uint32_t bytes) {
    VIGIL_DETAIL_CLUSTER_ASM(
        "{.reg .pred one; elect.sync _|one, 0xffffffff; "
        "@one cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster "
        "[%0], [%1], %2, [%3], %4;}" : : "r"(shared_address(target)),
        "l"(source), "r"(bytes), "r"(shared_address(this)), "h"(blocks) : "memory");
  }
  static __device__ __forceinline__ void fence_for_multicast() {
    VIGIL_DETAIL_CLUSTER_ASM("fence.proxy.async.global;" :: : "memory");
  }

  /// Phases are counted from 0. It orders nothing, so an acquire of the cluster's scope or a wider
  /// one must follow.
  __device__ __forceinline__ void await([[maybe_unused]] std::uint32_t phase) const {
    for (std::uint32_t ended = 0; ended == 0;) {  // NOLINT(bugprone-infinite-loop)
      VIGIL_DETAIL_CLUSTER_ASM(
          "{.reg .pred ended; mbarrier.try_wait.parity.relaxed.cluster.shared.b64 ended, [%1], %2; "
          "selp.u32 %0, 1, 0, ended;}" : "=r"(ended) : "r"(shared_address(this)),
          "r"(phase % 2) : "memory");
    }
  }

  /// An acquire for shared memory alone, which leaves the L1 cache as it is.
  static __device__ __forceinline__ void acquire_sent_data() {
    VIGIL_DETAIL_CLUSTER_ASM("fence.acquire.sync_restrict::shared::cluster.cluster;" :: : "memory");
  }

 private:
  [[maybe_unused]] std::uint64_t state_;
};
// NOLINTEND(readability-convert-member-functions-to-static)

#undef VIGIL_DETAIL_CLUSTER_ASM

/// Where a block of a cluster receives the words of an exchange.
struct cluster_inbox {
  /// 4 KiB, and the padding of the last shares. Longer vectors go through L2.
  static constexpr std::uint32_t capacity = 1024 + 2 * max_cluster_blocks;

  mbarrier arrived[2];
  alignas(16) std::uint32_t words[2][capacity];

  static __device__ __forceinline__ cluster_inbox& of_this_block() {
    __shared__ cluster_inbox shared;
    return shared;
  }

  /// For one thread, before the cluster syncs.
  __device__ __forceinline__ void initialise() {
    for (mbarrier& one : arrived) one.initialise(1);
  }
};

}  // namespace vigil::detail::gpu
