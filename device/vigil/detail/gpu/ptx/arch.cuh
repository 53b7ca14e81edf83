#pragma once

#include <vigil/detail/server/lease.hpp>

namespace vigil::detail::gpu {

inline constexpr std::uint32_t warp_size = 32;
inline constexpr std::uint32_t all_lanes = ~0U;

__device__ __forceinline__ std::uint32_t lane() { return threadIdx.x % warp_size; }
__device__ __forceinline__ std::uint32_t warp_index() { return threadIdx.x / warp_size; }

/// For a condition that all lanes share. Unless it knows that of every branch and spin in a loop,
/// the compiler tests for divergence before each vote and shuffle there.
__device__ __forceinline__ bool uniform(bool condition) { return __all_sync(all_lanes, condition); }

/// Whether it holds in any lane.
__device__ __forceinline__ bool any_lane(bool condition) {
  return __any_sync(all_lanes, condition);
}
__device__ __forceinline__ std::uint32_t of_first_lane(std::uint32_t value) {
  return __shfl_sync(all_lanes, value, 0);
}

template <class T>
__device__ __forceinline__ T of_lane(T value, std::uint32_t source) {
  return __shfl_sync(all_lanes, value, static_cast<int>(source));
}

/// The lanes below this one, as a bit for each.
__device__ __forceinline__ std::uint32_t lanes_below(std::uint32_t end) { return (1U << end) - 1; }
/// In how many lanes in a row, from the first on, it holds.
__device__ __forceinline__ std::uint32_t leading_lanes(bool condition) {
  return __clz(static_cast<int>(__brev(~__ballot_sync(all_lanes, condition))));
}

/// Calls `work(i)` for the indices below `count`. The rounds do not depend on the thread, so with
/// constant sizes no loop is left.
template <class Work>
__device__ __forceinline__ void share_in_block(std::uint32_t threads, std::uint32_t count,
                                               Work work) {
  for (std::uint32_t base = 0; base < count; base += threads) {
    const std::uint32_t i = base + threadIdx.x;
    if (i < count) work(i);
  }
}

/// True, because Vigil's grids have one row, but the compiler cannot know that. It ends each loop
/// around a handler that would otherwise be left only in the middle. For sm_90 and later, ptxas may
/// not bring a warp's lanes together again after a loop within such a loop. Some then pass the next
/// barrier early, and read stale data or hang.
__device__ __forceinline__ bool opaque_true() {
  std::uint32_t rows = 0;
  asm volatile("mov.u32 %0, %%nctaid.y;" : "=r"(rows));
  return rows == 1;
}

/// Has the pointer worked out here, where there is time, and not where it is next used.
template <class T>
__device__ __forceinline__ void compute_now(T*& pointer) {
  asm volatile("" : "+l"(pointer));
}
__device__ __forceinline__ void compute_now(std::uint32_t& value) {
  asm volatile("" : "+r"(value));
}

/// In a large kernel, CUDA 13.0 fails to compile `__isShared` of a handler's parameter.
__device__ __forceinline__ bool is_shared(const void* address) {
  std::uint32_t is = 0;
  asm("{.reg .pred is; isspacep.shared is, %1; selp.u32 %0, 1, 0, is;}" : "=r"(is) : "l"(address));
  return is != 0;
}

__device__ __forceinline__ std::uint32_t shared_address(const void* own) {
  return static_cast<std::uint32_t>(__cvta_generic_to_shared(own));
}

/// Keeps the address of something in shared memory at hand. From sm_90 on, the compiler would
/// work it out from a slow special register at every use.
template <class T>
__device__ __forceinline__ T& in_register(T& shared) {
  std::uint32_t address = shared_address(&shared);
  // The shuffle hides the alignment too, without which no access would be wider than a word.
  address = __shfl_sync(all_lanes, address, 0) & -static_cast<std::uint32_t>(alignof(T));
  return *static_cast<T*>(__cvta_shared_to_generic(address));
}

/// For a word of device memory that other blocks use without a barrier.
__device__ __forceinline__ std::uint32_t load_from_device(const std::uint32_t& word) {
  std::uint32_t value;
  asm volatile("ld.relaxed.gpu.u32 %0, [%1];" : "=r"(value) : "l"(&word) : "memory");
  return value;
}

// NOLINTNEXTLINE(readability-non-const-parameter)
__device__ __forceinline__ void store_to_device(std::uint32_t& word, std::uint32_t value) {
  asm volatile("st.relaxed.gpu.u32 [%0], %1;" : : "l"(&word), "r"(value) : "memory");
}

// One-way fences need sm_90, though nvcc 13.0 accepts them silently for older targets. A full fence
// waits for every poll in flight, so there a poll itself acquires, and a block's fence follows it.
#if __CUDA_ARCH__ >= 900
#define VIGIL_DETAIL_FENCE(order, scope) asm volatile("fence." order "." scope ";" ::: "memory")
#define VIGIL_DETAIL_POLL "relaxed"
#define VIGIL_DETAIL_FENCE_AFTER_POLL(scope) VIGIL_DETAIL_FENCE("acquire", scope)
inline constexpr bool polls_acquire = false;
#else
#define VIGIL_DETAIL_FENCE(order, scope) asm volatile("fence.acq_rel." scope ";" ::: "memory")
#define VIGIL_DETAIL_POLL "acquire"
#define VIGIL_DETAIL_FENCE_AFTER_POLL(scope) VIGIL_DETAIL_FENCE("acquire", "cta")
inline constexpr bool polls_acquire = true;
#endif

// Only .b128 is one access: the elements of a .v4.u32 are formally four.
#define VIGIL_DETAIL_LOAD_CELL(order, value, source)                                     \
  asm volatile("{.reg .b128 whole; ld." order                                            \
               ".sys.global.b128 whole, [%4]; mov.b128 {%0, %1, %2, %3}, whole;}"        \
               : "=r"((value).words[0]), "=r"((value).words[1]), "=r"((value).words[2]), \
                 "=r"((value).header.bits)                                               \
               : "l"(source)                                                             \
               : "memory")

/// How a GPU thread touches memory that it shares with the host or with other blocks.
struct arch {
  static __device__ __forceinline__ cell load_cell(const cell* source) {
    cell value;
    VIGIL_DETAIL_LOAD_CELL("relaxed", value, source);
    return value;
  }

  /// For what `acquire_from_host_poll` follows. Where `polls_acquire`, later loads wait for it.
  static __device__ __forceinline__ cell poll_cell(const cell* source) {
    cell value;
    VIGIL_DETAIL_LOAD_CELL(VIGIL_DETAIL_POLL, value, source);
    return value;
  }

  /// The same for a word of device memory, and `acquire_from_device_poll`.
  static __device__ __forceinline__ std::uint32_t poll_device(const std::uint32_t& word) {
    std::uint32_t value;
    asm volatile("ld." VIGIL_DETAIL_POLL ".gpu.u32 %0, [%1];"
                 : "=r"(value)
                 : "l"(&word)
                 : "memory");
    return value;
  }

  static __device__ __forceinline__ void store_cell_if(bool wanted, cell* target, cell value) {
    asm volatile(
        "{.reg .b128 whole; .reg .pred wanted; mov.b128 whole, {%1, %2, %3, %4};"
        " setp.ne.u32 wanted, %5, 0; @wanted st.relaxed.sys.global.b128 [%0], whole;}"
        :
        : "l"(target), "r"(value.words[0]), "r"(value.words[1]), "r"(value.words[2]),
          "r"(value.header.bits), "r"(static_cast<std::uint32_t>(wanted))
        : "memory");
  }

  static __device__ __forceinline__ std::uint64_t load_word(const std::uint64_t* source) {
    std::uint64_t value;
    asm volatile("ld.relaxed.sys.u64 %0, [%1];" : "=l"(value) : "l"(source) : "memory");
    return value;
  }

  // NOLINTNEXTLINE(readability-non-const-parameter)
  static __device__ __forceinline__ void store_word(std::uint64_t* target, std::uint64_t value) {
    asm volatile("st.relaxed.sys.u64 [%0], %1;" : : "l"(target), "l"(value) : "memory");
  }

  static __device__ __forceinline__ std::uint64_t load_device_word(const std::uint64_t* source) {
    std::uint64_t value;
    asm volatile("ld.relaxed.gpu.global.u64 %0, [%1];" : "=l"(value) : "l"(source) : "memory");
    return value;
  }

  // NOLINTNEXTLINE(readability-non-const-parameter)
  static __device__ __forceinline__ void store_device_word(std::uint64_t* target,
                                                           std::uint64_t value) {
    asm volatile("st.relaxed.gpu.global.u64 [%0], %1;" : : "l"(target), "l"(value) : "memory");
  }

  // For a word of shared memory that other warps use without a barrier. libcu++ would reach it by a
  // generic address, which takes longer, and its header is slow to compile.
  static __device__ __forceinline__ std::uint32_t load_shared(const std::uint32_t& word) {
    std::uint32_t value;
    asm volatile("ld.relaxed.cta.shared.u32 %0, [%1];"
                 : "=r"(value)
                 : "r"(shared_address(&word))
                 : "memory");
    return value;
  }
  static __device__ __forceinline__ void store_shared(std::uint32_t& word, std::uint32_t value) {
    asm volatile("st.relaxed.cta.shared.u32 [%0], %1;"
                 :
                 : "r"(shared_address(&word)), "r"(value)
                 : "memory");
  }
  static __device__ __forceinline__ void or_shared(std::uint32_t& word, std::uint32_t bits) {
    asm volatile("red.relaxed.cta.shared.or.b32 [%0], %1;"
                 :
                 : "r"(shared_address(&word)), "r"(bits)
                 : "memory");
  }

  static __device__ __forceinline__ void and_shared(std::uint32_t& word, std::uint32_t bits) {
    asm volatile("red.relaxed.cta.shared.and.b32 [%0], %1;"
                 :
                 : "r"(shared_address(&word)), "r"(bits)
                 : "memory");
  }
  static __device__ __forceinline__ std::uint32_t fetch_or_shared(std::uint32_t& word,
                                                                  std::uint32_t bits) {
    std::uint32_t found;
    asm volatile("atom.relaxed.cta.shared.or.b32 %0, [%1], %2;"
                 : "=r"(found)
                 : "r"(shared_address(&word)), "r"(bits)
                 : "memory");
    return found;
  }
  static __device__ __forceinline__ std::uint32_t fetch_add_shared(std::uint32_t& word,
                                                                   std::uint32_t more) {
    std::uint32_t found;
    asm volatile("atom.relaxed.cta.shared.add.u32 %0, [%1], %2;"
                 : "=r"(found)
                 : "r"(shared_address(&word)), "r"(more)
                 : "memory");
    return found;
  }

  /// Returns the old value, and starts again at 0 after `largest`. ptxas would turn a plain
  /// addition into a dozen instructions that combine those of all lanes.
  static __device__ __forceinline__ std::uint32_t increment_shared(std::uint32_t& word,
                                                                   std::uint32_t largest) {
    std::uint32_t found;
    asm volatile("atom.relaxed.cta.shared.inc.u32 %0, [%1], %2;"
                 : "=r"(found)
                 : "r"(shared_address(&word)), "r"(largest)
                 : "memory");
    return found;
  }
  /// Replaces `expected`, and returns whether it did.
  static __device__ __forceinline__ bool exchange_shared(std::uint32_t& word,
                                                         std::uint32_t expected,
                                                         std::uint32_t value) {
    std::uint32_t found;
    asm volatile("atom.relaxed.cta.shared.cas.b32 %0, [%1], %2, %3;"
                 : "=r"(found)
                 : "r"(shared_address(&word)), "r"(expected), "r"(value)
                 : "memory");
    return found == expected;
  }

  static __device__ __forceinline__ void acquire_from_host_poll() {
    VIGIL_DETAIL_FENCE_AFTER_POLL("sys");
  }
  static __device__ __forceinline__ void acquire_from_device_poll() {
    VIGIL_DETAIL_FENCE_AFTER_POLL("gpu");
  }
  static __device__ __forceinline__ void acquire_from_host() {
    VIGIL_DETAIL_FENCE("acquire", "sys");
  }
  static __device__ __forceinline__ void release_to_host(const cell*) {
    VIGIL_DETAIL_FENCE("release", "sys");
  }
  static __device__ __forceinline__ void acquire_from_device() {
    VIGIL_DETAIL_FENCE("acquire", "gpu");
  }
  static __device__ __forceinline__ void release_to_device() {
    VIGIL_DETAIL_FENCE("release", "gpu");
  }
  static __device__ __forceinline__ void acquire_from_block() {
    VIGIL_DETAIL_FENCE("acquire", "cta");
  }
  static __device__ __forceinline__ void release_to_block() {
    VIGIL_DETAIL_FENCE("release", "cta");
  }

  /// Lets the next lease become resident, by programmatic dependent launch.
  static __device__ __forceinline__ void admit_successor() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.launch_dependents;");
#endif
  }

  /// PTX requires this of a dependent grid. It returns once the whole predecessor has ended.
  static __device__ __forceinline__ void await_predecessor_grid() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
  }

  static __device__ __forceinline__ std::uint64_t nanoseconds() {
    std::uint64_t time;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time) : : "memory");
    return time;
  }

  /// Of this SM alone.
  static __device__ __forceinline__ std::uint64_t cycles() {
    std::uint64_t time;
    asm volatile("mov.u64 %0, %%clock64;" : "=l"(time) : : "memory");
    return time;
  }

  static __device__ __forceinline__ std::uint32_t short_cycles() {
    std::uint32_t time;
    asm volatile("mov.u32 %0, %%clock;" : "=r"(time) : : "memory");
    return time;
  }

  static __device__ __forceinline__ instant now() { return {nanoseconds(), cycles()}; }

  /// A loop that starts from the result keeps its first test, which protects it from the fault that
  /// `opaque_true` describes.
  static __device__ __forceinline__ std::uint32_t without_known_range(std::uint32_t value) {
    asm("" : "+r"(value));
    return value;
  }

  static __device__ __forceinline__ bool true_on_all_lanes(bool mine) {
    return __all_sync(all_lanes, mine);
  }
};

#undef VIGIL_DETAIL_FENCE
#undef VIGIL_DETAIL_FENCE_AFTER_POLL
#undef VIGIL_DETAIL_LOAD_CELL
#undef VIGIL_DETAIL_POLL

}  // namespace vigil::detail::gpu
