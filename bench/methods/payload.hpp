#pragma once

#include <emmintrin.h>

#include <cstddef>
#include <cstdint>
#include <span>

// The work of every method but `ping` and `floor`: add one to each word of new data.
namespace bench {

inline constexpr std::size_t small_payload_bytes = 48;

// Four words at a time, or making and checking the data would cost more than pipelining it.
inline __m128i words_at(std::uint32_t seed, std::size_t index) {
  return _mm_add_epi32(
      _mm_set1_epi32(static_cast<int>(seed * 2654435761U)),
      _mm_add_epi32(_mm_set_epi32(3, 2, 1, 0), _mm_set1_epi32(static_cast<int>(index))));
}

/// `words` holds one word, or a multiple of four.
template <std::size_t Extent>
void fill(std::span<std::uint32_t, Extent> words, std::uint32_t seed) {
  if (words.size() == 1) words[0] = _mm_cvtsi128_si32(words_at(seed, 0));
  for (std::size_t i = 0; i + 4 <= words.size(); i += 4) {
    _mm_storeu_si128(reinterpret_cast<__m128i*>(&words[i]), words_at(seed, i));
  }
}

template <class Word, std::size_t Extent>
bool is_answer(std::span<Word, Extent> words, std::uint32_t seed) {
  if (words.size() == 1) return static_cast<int>(words[0]) == _mm_cvtsi128_si32(words_at(seed, 1));
  __m128i equal = _mm_set1_epi32(-1);
  for (std::size_t i = 0; i + 4 <= words.size(); i += 4) {
    const __m128i four = _mm_loadu_si128(reinterpret_cast<const __m128i*>(&words[i]));
    equal = _mm_and_si128(equal, _mm_cmpeq_epi32(four, words_at(seed, i + 1)));
  }
  return _mm_movemask_epi8(equal) == 0xffff;
}

}  // namespace bench
