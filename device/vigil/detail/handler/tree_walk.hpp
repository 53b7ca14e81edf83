#pragma once

#include <vigil/detail/protocol/packed_forest.hpp>

namespace vigil::detail {

/// One block's trees, in the format of `packed_forest.hpp`. All zeros are trees that score 0.
template <std::uint32_t UnitGroups, std::uint32_t ChipUnits, bool HasCategories>
struct block_trees {
  using four_words = packed_forest::four_words;

  const std::uint32_t* words;  ///< The whole packed forest, or null before it has been loaded.
  const four_words* units;     ///< All of this block's units, among those words.
  std::uint32_t last_word;
  /// The first units. Their groups lie apart, so that neighbouring units are in different banks.
  four_words on_chip[UnitGroups][ChipUnits];

  /// The score that the tree with this root gives to the row with the features `feature(index)`.
  template <class Feature>
  [[nodiscard]] VIGIL_DETAIL_INLINE float score(std::uint32_t root, Feature feature) const {
    using packed_forest::first_link;
    std::uint32_t next = first_link + root;
    // For a score, the difference wraps around to more than any index.
    do {
      const std::uint32_t unit = next - first_link;
      next = step(on_chip[0][unit], on_chip[1][unit], on_chip[UnitGroups - 1][unit], feature);
    } while (next - first_link < ChipUnits);
    while (next >= first_link) {
      const four_words* unit = in_buffer(units) + std::size_t{(next - first_link) * UnitGroups};
      next = step(unit[0], unit[1], unit[UnitGroups - 1], feature);
    }
    return std::bit_cast<float>(next);
  }

 private:
  template <class T>
  static VIGIL_DETAIL_INLINE const T* in_buffer(const T* address) {
#ifdef __CUDA_ARCH__
    __builtin_assume(__isGlobal(address));
#endif
    return address;
  }

  /// Goes down two levels. It decides all three splits, so that their reads are in flight together.
  template <class Feature>
  [[nodiscard]] VIGIL_DETAIL_INLINE std::uint32_t step(four_words splits, four_words exits,
                                                       four_words wide_selectors,
                                                       Feature& feature) const {
    constexpr std::uint32_t bits = packed_forest::selector_bits;
    std::uint32_t selectors[3];
    float values[3];
    VIGIL_DETAIL_UNROLL
    for (std::uint32_t i = 0; i < 3; ++i) {
      selectors[i] =
          UnitGroups == 3 ? wide_selectors.at[i] : (splits.at[3] >> i * bits) % (1U << bits);
      values[i] = feature(selectors[i] / 2);
    }
    bool left[3];
    VIGIL_DETAIL_UNROLL
    for (std::uint32_t i = 0; i < 3; ++i)
      left[i] = goes_left(values[i], splits.at[i], (selectors[i] & 1) != 0);
    const std::uint32_t on_left = left[1] ? exits.at[0] : exits.at[1];
    const std::uint32_t on_right = left[2] ? exits.at[2] : exits.at[3];
    return left[0] ? on_left : on_right;
  }

  [[nodiscard]] VIGIL_DETAIL_INLINE bool goes_left(float value, std::uint32_t threshold,
                                                   bool if_missing) const {
    const auto limit = std::bit_cast<float>(threshold);
    if (HasCategories && is_nan(limit))
      return is_nan(value) ? if_missing : is_in_set(value, threshold);
    // Without branches or selections, this is two comparisons on a GPU.
    return (value <= limit) | (is_nan(value) & if_missing);
  }

  [[nodiscard]] VIGIL_DETAIL_INLINE bool is_in_set(float value, std::uint32_t set) const {
    if (value < 0 || value >= static_cast<float>(packed_forest::most_categories)) return false;
    const auto category = static_cast<std::uint32_t>(value);
    if (set < packed_forest::first_link)
      return category < packed_forest::small_set_categories && (set >> category) % 2 == 1;
    // The bit is read without waiting for the length, which says whether it belongs to the set.
    const std::uint32_t start = set - packed_forest::first_link;
    const std::uint32_t length = in_buffer(words)[start];
    const std::uint32_t word = in_buffer(words)[least(start + 1 + category / 32, last_word)];
    return ((category / 32 < length ? word : 0) >> category % 32) % 2 == 1;
  }

  static VIGIL_DETAIL_INLINE bool is_nan(float value) {
    return value != value;  // NOLINT(misc-redundant-expression): NVRTC has no <cmath>.
  }
};

}  // namespace vigil::detail
