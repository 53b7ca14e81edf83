#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

// The work of every method but `ping` and `floor`: add one to each word of new data.
namespace bench {

inline constexpr std::size_t small_payload_bytes = 48;

template <std::size_t Extent>
void fill(std::span<std::uint32_t, Extent> words, std::uint32_t seed) {
  const std::uint32_t first = seed * 2654435761U;
  for (std::uint32_t i = 0; i < words.size(); ++i) words[i] = first + i;
}

template <class Word, std::size_t Extent>
bool is_answer(std::span<Word, Extent> words, std::uint32_t seed) {
  const std::uint32_t first = seed * 2654435761U + 1;
  std::uint32_t differences = 0;
  for (std::uint32_t i = 0; i < words.size(); ++i) differences |= words[i] ^ (first + i);
  return differences == 0;
}

}  // namespace bench
