#pragma once

#include <algorithm>
#include <map>
#include <span>
#include <vector>
#include <vigil/detail/protocol/packed_forest.hpp>

#include "os/fail.hpp"

namespace vigil::detail {

/// The sets of a forest's categorical splits. Equal sets are stored once.
class category_sets {
 public:
  /// The sets will lie from that word of the packed forest on.
  explicit category_sets(std::size_t first_word) : first_word_(first_word) {}

  /// Returns what stands for this set in place of a threshold.
  std::uint32_t add(std::span<const std::uint32_t> categories) {
    std::vector<std::uint32_t> sorted{categories.begin(), categories.end()};
    std::ranges::sort(sorted);
    if (sorted.empty() || sorted.back() < packed_forest::small_set_categories) {
      std::uint32_t set = packed_forest::empty_small_set;
      for (const std::uint32_t category : sorted) set |= 1U << category;
      return set;
    }
    const auto [place, is_new] = links_.try_emplace(std::move(sorted));
    if (is_new) place->second = append(place->first);
    return place->second;
  }

  [[nodiscard]] const std::vector<std::uint32_t>& words() const { return words_; }

 private:
  std::uint32_t append(const std::vector<std::uint32_t>& sorted) {
    const std::size_t start = words_.size();
    if (first_word_ + start >= packed_forest::most_links)
      fail("the forest's sets of categories take over 32 MiB; number the categories from 0 on");
    const std::uint32_t length = sorted.back() / 32 + 1;
    words_.push_back(length);
    words_.resize(words_.size() + length);
    for (const std::uint32_t category : sorted)
      words_[start + 1 + category / 32] |= 1U << category % 32;
    return packed_forest::first_link + static_cast<std::uint32_t>(first_word_ + start);
  }

  std::size_t first_word_;
  std::vector<std::uint32_t> words_;
  std::map<std::vector<std::uint32_t>, std::uint32_t> links_;
};

}  // namespace vigil::detail
