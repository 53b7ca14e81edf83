#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

// The work of every method but `ping` and `floor`: add one to each word of new data.
namespace bench {

inline constexpr std::size_t small_payload_bytes = 48;

// Four words at a time, or making and checking the data would cost more than pipelining it.
using four_words = std::uint32_t __attribute__((vector_size(16)));

inline four_words words_at(std::uint32_t seed, std::size_t index) {
  const auto offset = static_cast<std::uint32_t>(index);
  return four_words{offset, offset + 1, offset + 2, offset + 3} + seed * 2654435761U;
}

/// `words` holds one word, or a multiple of four.
template <std::size_t Extent>
void fill(std::span<std::uint32_t, Extent> words, std::uint32_t seed) {
  if (words.size() == 1) words[0] = words_at(seed, 0)[0];
  for (std::size_t i = 0; i + 4 <= words.size(); i += 4) {
    const four_words four = words_at(seed, i);
    std::memcpy(&words[i], &four, sizeof four);
  }
}

template <class Word, std::size_t Extent>
bool is_answer(std::span<Word, Extent> words, std::uint32_t seed) {
  if (words.size() == 1) return words[0] == words_at(seed, 1)[0];
  four_words wrong{};
  for (std::size_t i = 0; i + 4 <= words.size(); i += 4) {
    four_words four;
    std::memcpy(&four, &words[i], sizeof four);
    wrong |= four ^ words_at(seed, i + 1);
  }
  std::uint64_t halves[2];
  std::memcpy(halves, &wrong, sizeof halves);
  return (halves[0] | halves[1]) == 0;
}

}  // namespace bench
