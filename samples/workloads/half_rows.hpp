#pragma once

#include <immintrin.h>

// For files that are compiled with -march=native.
namespace sample {

#ifdef __AVX512F__
using floats = __m512;
inline floats widen(const void* halves) {
  return _mm512_maskz_cvtph_ps(0xffff, _mm256_loadu_si256(static_cast<const __m256i*>(halves)));
}
#else
using floats = __m256;
inline floats widen(const void* halves) {
  return _mm256_cvtph_ps(_mm_loadu_si128(static_cast<const __m128i*>(halves)));
}
#endif
inline constexpr unsigned lanes = sizeof(floats) / sizeof(float);

/// `Columns` is a multiple of 16.
template <class Half, unsigned Columns>
void widen(const Half (&halves)[Columns], float* out) {
  for (unsigned i = 0; i < Columns; i += lanes) {
    const floats some = widen(halves + i);
    __builtin_memcpy(out + i, &some, sizeof some);
  }
}

/// Sets `sums[row]` for the rows from `first` to `last`, which are multiples of 8. So many go at
/// once that no sum waits for its last addition.
template <class Half, unsigned Columns>
void multiply_rows(const Half (*weights)[Columns], const float* x, unsigned first, unsigned last,
                   float* sums) {
  for (unsigned row = first; row < last; row += 8) {
    floats parts[8] = {};
    for (unsigned column = 0; column < Columns; column += lanes) {
      floats some;
      __builtin_memcpy(&some, x + column, sizeof some);
#pragma GCC unroll 8
      for (unsigned k = 0; k < 8; ++k) parts[k] += widen(&weights[row + k][column]) * some;
    }

    __m256 eights[8];
#pragma GCC unroll 8
    for (unsigned k = 0; k < 8; ++k) {
      __m256 halves[2] = {};
      __builtin_memcpy(halves, &parts[k], sizeof(floats));
      eights[k] = lanes == 8 ? halves[0] : halves[0] + halves[1];
    }
    const auto add_four = [](const __m256* four) {
      return _mm256_hadd_ps(_mm256_hadd_ps(four[0], four[1]), _mm256_hadd_ps(four[2], four[3]));
    };
    const __m256 low = add_four(eights);
    const __m256 high = add_four(eights + 4);
    _mm256_storeu_ps(sums + row, _mm256_permute2f128_ps(low, high, 0x20) +
                                     _mm256_permute2f128_ps(low, high, 0x31));
  }
}

/// One of `threads` parts of `count` rows.
struct row_range {
  row_range(unsigned count, unsigned thread, unsigned threads)
      : first(count / 8 * thread / threads * 8), last(count / 8 * (thread + 1) / threads * 8) {}

  unsigned first;
  unsigned last;
};

}  // namespace sample
