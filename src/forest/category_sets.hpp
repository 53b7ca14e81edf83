#pragma once

#include <algorithm>
#include <bit>
#include <span>
#include <vector>
#include <vigil/detail/protocol/packed_forest.hpp>

#include "os/fail.hpp"

namespace vigil::detail {

/// Appends a set to a block's words, and returns what stands for it in place of a threshold.
inline std::uint32_t append_set(std::span<const std::uint32_t> categories,
                                std::vector<std::uint32_t>& words) {
  const std::size_t start = words.size();
  if (start / 4 >= packed_forest::most_links)
    fail("a block's trees and sets of categories take over 128 MiB; number categories from 0 on");
  const std::uint32_t lowest = categories.empty() ? 0 : std::ranges::min(categories);
  const std::uint32_t end = categories.empty() ? 0 : std::ranges::max(categories) + 1;
  const std::size_t bits = start + packed_forest::set_header_words;
  words.resize(round_up(bits + (end - lowest + 31) / 32, 4));
  words[start] = std::bit_cast<std::uint32_t>(static_cast<float>(lowest));
  words[start + 1] = std::bit_cast<std::uint32_t>(static_cast<float>(end));
  for (const std::uint32_t category : categories)
    words[bits + (category - lowest) / 32] |= 1U << (category - lowest) % 32;
  return packed_forest::first_link + static_cast<std::uint32_t>(start / 4);
}

}  // namespace vigil::detail
