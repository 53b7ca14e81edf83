#pragma once

#include <immintrin.h>

#include <cstddef>
#include <cstring>

namespace vigil::detail::arch {

[[gnu::target("f16c")]] inline bool round_with_f16c(const std::byte* floats, std::size_t count,
                                                    std::byte* halves) {
  const __m128i exponent = _mm_set1_epi16(0x7c00);
  __m128i overflowed{};
  for (std::size_t i = 0; i < count; i += 4) {
    __m128 four{};
    if (i + 4 <= count) {
      std::memcpy(&four, floats + 4 * i, sizeof four);
    } else {
      std::memcpy(&four, floats + 4 * i, 4 * (count - i));
    }
    const __m128i rounded = _mm_cvtps_ph(four, _MM_FROUND_TO_NEAREST_INT);
    overflowed |= _mm_cmpeq_epi16(rounded & exponent, exponent);
    std::memcpy(halves + 2 * i, &rounded, 8);
  }
  return _mm_movemask_epi8(overflowed) == 0;
}

/// Writes whole groups of four. Returns false if a result is not finite, or this CPU cannot do it.
inline bool round_to_halves(const void* floats, std::size_t count, std::byte* halves) {
  return __builtin_cpu_supports("f16c") &&
         round_with_f16c(static_cast<const std::byte*>(floats), count, halves);
}

}  // namespace vigil::detail::arch
