#pragma once

#if __cplusplus < 202002L
// Unlike #error, this ends the compilation before a page of other errors.
#include "vigil needs C++20: compile with -std=c++20"
#endif

// All that device headers need of a standard library. NVRTC has only libcu++, and callers need no
// CUDA header, so `std` is whichever the compiler has.
#ifdef __CUDACC_RTC__
#include <cuda/std/array>
#include <cuda/std/bit>
#include <cuda/std/cstddef>
#include <cuda/std/cstdint>
#include <cuda/std/type_traits>
#include <cuda/std/utility>
namespace vigil {
namespace std = ::cuda::std;
}
#else
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <new>
#include <type_traits>
#include <utility>
#endif

/// Exported from the library, whose other symbols are hidden.
#define VIGIL_DETAIL_API [[gnu::visibility("default")]]

#ifdef __CUDACC__
#define VIGIL_DETAIL_INLINE __host__ __device__ __forceinline__
#else
#define VIGIL_DETAIL_INLINE inline __attribute__((always_inline))
#endif

/// For a lambda around a handler. The compiler would not inline one that is very large, and the
/// handler would then no longer know its team's sizes as constants.
#define VIGIL_DETAIL_INLINE_LAMBDA __attribute__((always_inline))

#ifdef __CUDA_ARCH__
#define VIGIL_DETAIL_UNROLL _Pragma("unroll")
#define VIGIL_DETAIL_NO_UNROLL _Pragma("unroll 1")
#define VIGIL_DETAIL_ASSUME(condition) __builtin_assume(condition)
#define VIGIL_DETAIL_ESCAPE(pointer) asm volatile("" : : "l"(pointer) : "memory")
#else
#define VIGIL_DETAIL_UNROLL
#define VIGIL_DETAIL_NO_UNROLL
#define VIGIL_DETAIL_ASSUME(condition) static_cast<void>(0)
#define VIGIL_DETAIL_ESCAPE(pointer) asm volatile("" : : "r"(pointer) : "memory")
#endif

namespace vigil::detail {

template <class T>
VIGIL_DETAIL_INLINE constexpr T least(T a, std::type_identity_t<T> b) {
  return b < a ? b : a;
}

template <class T, class... Others>
VIGIL_DETAIL_INLINE constexpr T greatest(T value, Others... others) {
  ((value = value < others ? others : value), ...);
  return value;
}

VIGIL_DETAIL_INLINE constexpr std::size_t round_up(std::size_t value, std::size_t step) {
  return (value + step - 1) / step * step;
}

}  // namespace vigil::detail
