#pragma once

#ifndef __x86_64__
#error "vigil: only x86-64 hosts are supported, because the wire needs atomic 16-byte accesses"
#endif

#include <emmintrin.h>

#include <atomic>
#include <bit>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <vigil/detail/wire.hpp>

#ifdef __SANITIZE_THREAD__
#define VIGIL_DETAIL_TSAN
#elif defined(__has_feature)
#if __has_feature(thread_sanitizer)
#define VIGIL_DETAIL_TSAN
#endif
#endif

#ifdef __AVX__
#define VIGIL_DETAIL_MOVE(instruction) "v" instruction " {%1, %0|%0, %1}"
#else
#define VIGIL_DETAIL_MOVE(instruction) instruction " {%1, %0|%0, %1}"
#endif

/// How a CPU thread touches memory that it shares with the other end. x86-64 keeps loads and stores
/// in order, so the fences only restrain the compiler.
namespace vigil::detail::cpu {

#ifdef VIGIL_DETAIL_TSAN
// ThreadSanitizer ignores fences, and understands only these built-ins, which other builds turn
// into library calls.
inline __m128i load_vector(const cell* source) {
  return std::bit_cast<__m128i>(
      __atomic_load_n(reinterpret_cast<const __uint128_t*>(source), __ATOMIC_ACQUIRE));
}
inline void store_vector(cell* target, __m128i value) {
  __atomic_store_n(reinterpret_cast<__uint128_t*>(target), std::bit_cast<__uint128_t>(value),
                   __ATOMIC_RELEASE);
}
#else
// Written out, because a compiler may narrow an intrinsic to the parts that are used.
inline __m128i load_vector(const cell* source) {
  __m128i value;
  asm volatile(VIGIL_DETAIL_MOVE("movdqa") : "=x"(value) : "m"(*source));
  return value;
}
inline void store_vector(cell* target, __m128i value) {
  asm volatile(VIGIL_DETAIL_MOVE("movdqa") : "=m"(*target) : "x"(value));
}
#endif

/// Written out, so that the compiler cannot join it with its neighbours.
inline __m128i load_four_bytes(const std::byte* source) {
  __m128i value;
  asm(VIGIL_DETAIL_MOVE("movd")
      : "=x"(value)
      : "m"(*reinterpret_cast<const std::byte(*)[4]>(source)));
  return value;
}
#undef VIGIL_DETAIL_MOVE

inline cell load_cell(const cell* source) { return std::bit_cast<cell>(load_vector(source)); }
inline void store_cell(cell* target, cell value) {
  store_vector(target, std::bit_cast<__m128i>(value));
}

inline void store_cell_if(bool wanted, cell* target, cell value) {
  if (wanted) store_cell(target, value);
}

inline std::uint64_t load_word(const std::uint64_t* source) {
  return __atomic_load_n(source, __ATOMIC_ACQUIRE);
}
// NOLINTNEXTLINE(readability-non-const-parameter)
inline void store_word(std::uint64_t* target, std::uint64_t value) {
  __atomic_store_n(target, value, __ATOMIC_RELEASE);
}

inline void acquire_from_host() { std::atomic_signal_fence(std::memory_order_acquire); }
inline void release_to_host() { std::atomic_signal_fence(std::memory_order_release); }
inline void acquire_from_device() { std::atomic_signal_fence(std::memory_order_acquire); }
inline void release_to_device() { std::atomic_signal_fence(std::memory_order_release); }

inline void prefetch_to_write(const cell* line) { asm volatile("prefetchw %0" : : "m"(*line)); }

/// Moves a line to the shared cache, where the GPU's read finds it sooner. Older CPUs ignore this.
inline void demote_line(const void* line) {
  asm volatile("cldemote %0" : : "m"(*static_cast<const char*>(line)));
}

/// One thread does here what a warp does on a GPU.
inline bool true_on_all_lanes(bool mine) { return mine; }

inline std::uint64_t nanoseconds() {
  const std::chrono::nanoseconds now = std::chrono::steady_clock::now().time_since_epoch();
  return static_cast<std::uint64_t>(now.count());
}
/// There is no SM clock to count.
inline std::uint64_t cycles() { return 0; }

}  // namespace vigil::detail::cpu
