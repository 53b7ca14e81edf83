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

#ifdef __SANITIZE_THREAD__
#define VIGIL_DETAIL_TSAN
#elif defined(__has_feature)
#if __has_feature(thread_sanitizer)
#define VIGIL_DETAIL_TSAN
#endif
#endif
#ifdef VIGIL_DETAIL_TSAN
#include <sanitizer/tsan_interface.h>
#endif

#ifdef __AVX__
#define VIGIL_DETAIL_MOVE(instruction) "v" instruction " {%1, %0|%0, %1}"
#else
#define VIGIL_DETAIL_MOVE(instruction) instruction " {%1, %0|%0, %1}"
#endif

/// How a CPU thread touches memory that it shares with the other end of a ring.
namespace vigil::detail::arch {

using vector = __m128i;

/// Why aligned 16-byte accesses may tear on this CPU, or null if they are atomic.
inline const char* missing_feature() { return __builtin_cpu_supports("avx") ? nullptr : "AVX"; }

#ifdef VIGIL_DETAIL_TSAN
// ThreadSanitizer understands only these built-ins, which other builds turn into library calls. It
// ignores fences, so each names the slot on which it pairs with the other end's.
inline vector load_vector(const void* source) {
  return std::bit_cast<vector>(
      __atomic_load_n(static_cast<const __uint128_t*>(source), __ATOMIC_RELAXED));
}
inline void store_vector(void* target, vector value) {
  __atomic_store_n(static_cast<__uint128_t*>(target), std::bit_cast<__uint128_t>(value),
                   __ATOMIC_RELAXED);
}
inline void acquire_system(const void* slot) { __tsan_acquire(const_cast<void*>(slot)); }
inline void release_system(const void* slot) { __tsan_release(const_cast<void*>(slot)); }
#else
// Written out, because a compiler may narrow an intrinsic to the parts that are used.
inline vector load_vector(const void* source) {
  vector value;
  asm volatile(VIGIL_DETAIL_MOVE("movdqa")
               : "=x"(value)
               : "m"(*static_cast<const vector*>(source)));
  return value;
}
inline void store_vector(void* target, vector value) {
  asm volatile(VIGIL_DETAIL_MOVE("movdqa") : "=m"(*static_cast<vector*>(target)) : "x"(value));
}
// x86-64 keeps loads in order, and stores too, unless they stream or go to write-combined memory.
inline void acquire_system(const void*) { std::atomic_signal_fence(std::memory_order_acquire); }
inline void release_system(const void*) { asm volatile("sfence" ::: "memory"); }
#endif

/// Written out, so that the compiler cannot join it with its neighbours.
inline vector load_four_bytes(const std::byte* source) {
  vector value;
  asm(VIGIL_DETAIL_MOVE("movd")
      : "=x"(value)
      : "m"(*reinterpret_cast<const std::byte(*)[4]>(source)));
  return value;
}
#undef VIGIL_DETAIL_MOVE

template <class Cell>
Cell load_cell(const Cell* source) {
  return std::bit_cast<Cell>(load_vector(source));
}
template <class Cell>
void store_cell(Cell* target, Cell value) {
  store_vector(target, std::bit_cast<vector>(value));
}

inline std::uint64_t load_word(const std::uint64_t* source) {
  return __atomic_load_n(source, __ATOMIC_ACQUIRE);
}
// NOLINTNEXTLINE(readability-non-const-parameter)
inline void store_word(std::uint64_t* target, std::uint64_t value) {
  __atomic_store_n(target, value, __ATOMIC_RELEASE);
}

// `offset` may lead beyond the allocation.
inline void prefetch(const void* line, std::size_t offset = 0) {
  asm volatile("prefetcht0 %0" : : "m"(static_cast<const char*>(line)[offset]));
}
inline void prefetch_to_write(const void* line, std::size_t offset = 0) {
  asm volatile("prefetchw %0" : : "m"(static_cast<const char*>(line)[offset]));
}

/// Moves a line to the shared cache, where the GPU's read finds it sooner. Older CPUs ignore this.
inline void demote_line(const void* line) {
  asm volatile("cldemote %0" : : "m"(*static_cast<const char*>(line)));
}

inline void pause() { _mm_pause(); }

inline std::uint64_t nanoseconds() {
  const std::chrono::nanoseconds now = std::chrono::steady_clock::now().time_since_epoch();
  return static_cast<std::uint64_t>(now.count());
}

}  // namespace vigil::detail::arch
