#pragma once

#include <vigil/detail/protocol/portability.hpp>
#ifndef __CUDACC_RTC__
#include <cmath>
#endif

// The arithmetic of models that C++ lacks, or leaves undefined. It works on both back ends.
namespace vigil::math {

VIGIL_DETAIL_INLINE float infinity() { return std::bit_cast<float>(0x7f800000U); }
VIGIL_DETAIL_INLINE float not_a_number() { return std::bit_cast<float>(0x7fc00000U); }

/// Unlike `fmaxf`, it passes on a NaN.
template <class T>
VIGIL_DETAIL_INLINE T larger(T a, T b) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  if constexpr (std::is_same_v<T, float>) {
    asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
  }
#endif
  return a < b || b != b ? b : a;
}

/// Unlike `fminf`, it passes on a NaN.
template <class T>
VIGIL_DETAIL_INLINE T smaller(T a, T b) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  if constexpr (std::is_same_v<T, float>) {
    asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
  }
#endif
  return b < a || b != b ? b : a;
}

/// It is never fused with an addition, which a compiler may do in one copy of some code and not in
/// another. An answer would then depend on its place in a batch.
VIGIL_DETAIL_INLINE float times(float a, float b) {
#ifdef __CUDA_ARCH__
  return __fmul_rn(a, b);
#else
  return a * b;
#endif
}

VIGIL_DETAIL_INLINE float sigmoid(float x) {
#ifdef __CUDA_ARCH__
  // Unlike `__expf`, these spend no time on numbers that are too small to change the sum.
  x *= -1.442695041F;
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  x += 1;
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
#else
  return 1 / (1 + expf(-x));
#endif
}

#ifdef __CUDACC__
/// Each inlined `powf` would add hundreds of instructions to a kernel.
__host__ __device__ __noinline__
#endif
    inline float any_power(float x, float y) {
  return powf(x, y);
}

/// Squares and cubes are fast.
VIGIL_DETAIL_INLINE float power(float x, float y) {
  if (y == 2) return times(x, x);
  return y == 3 ? times(x * x, x) : any_power(x, y);
}

/// It wraps around. A negative exponent gives zero, unless the base is 1 or -1.
template <class Integer>
VIGIL_DETAIL_INLINE Integer power(Integer base, Integer exponent) {
  auto factor = static_cast<std::uint64_t>(base);
  if (exponent < Integer{} && factor * factor != 1) return 0;
  std::uint64_t result = 1;
  for (auto bits = static_cast<std::uint64_t>(exponent); bits != 0; bits /= 2, factor *= factor) {
    if (bits % 2 != 0) result *= factor;
  }
  return static_cast<Integer>(result);
}

/// It is rounded towards zero, and never traps: a divisor of zero gives zero.
template <class Integer>
VIGIL_DETAIL_INLINE Integer quotient(Integer a, Integer b) {
  if (std::is_signed_v<Integer> && b == static_cast<Integer>(-1))
    return static_cast<Integer>(0 - static_cast<std::uint64_t>(a));
  return b == 0 ? Integer{} : static_cast<Integer>(a / b);
}

/// It has the sign of `a`, and is zero for a divisor of zero.
template <class Integer>
VIGIL_DETAIL_INLINE Integer remainder(Integer a, Integer b) {
  const bool would_trap = b == 0 || (std::is_signed_v<Integer> && b == static_cast<Integer>(-1));
  return would_trap ? Integer{} : static_cast<Integer>(a % b);
}

/// To the nearest, and a tie to the even one.
VIGIL_DETAIL_INLINE float round_to_bfloat16(float x) {
  const auto bits = std::bit_cast<std::uint32_t>(x);
  return x != x ? x : std::bit_cast<float>((bits + 0x7fff + (bits >> 16 & 1)) & 0xffff0000U);
}

}  // namespace vigil::math
