#pragma once

#include <vigil/detail/protocol/packed_forest.hpp>

namespace vigil::detail {

/// One block's trees, in the format of `packed_forest.hpp`. All zeros are trees that score 0.
template <std::uint32_t UnitGroups, std::uint32_t ChipUnits, bool HasCategories>
struct block_trees {
  using four_words = packed_forest::four_words;

  const four_words* units;  ///< All of them, in their buffer, or null before they have been loaded.
  four_words on_chip[UnitGroups * ChipUnits];  ///< The first ones.

  /// Where a unit's group lies on chip. Unless sets need the buffer's order, the groups lie apart,
  /// so that neighbouring units are in different banks.
  static VIGIL_DETAIL_INLINE std::uint32_t place_of(std::uint32_t unit, std::uint32_t group) {
    return HasCategories ? unit * UnitGroups + group : group * ChipUnits + unit;
  }

  /// The score that the tree with this root gives to the row with the features `feature(index)`.
  template <class Feature>
  [[nodiscard]] VIGIL_DETAIL_INLINE float score(std::uint32_t root, Feature feature) const {
    using packed_forest::first_link;
    std::uint32_t next = first_link + root;
    // For a score, the difference wraps around to more than any index.
    do {
      const std::uint32_t unit = next - first_link;
      next = step(on_chip[place_of(unit, 0)], on_chip[place_of(unit, 1)],
                  on_chip[place_of(unit, UnitGroups - 1)], feature);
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

  /// It has no branches, because the threads of a warp would take them one after another.
  [[nodiscard]] VIGIL_DETAIL_INLINE bool goes_left(float value, std::uint32_t threshold,
                                                   bool if_missing) const {
    const bool is_member = HasCategories && is_in_set(value, threshold);
    return (value <= std::bit_cast<float>(threshold)) | (is_nan(value) & if_missing) | is_member;
  }

  /// False if the threshold is a number. It then reads the first unit in place of a set.
  [[nodiscard]] VIGIL_DETAIL_INLINE bool is_in_set(float value, std::uint32_t threshold) const {
    const bool is_set = threshold >= packed_forest::first_link;
    const std::uint32_t start = is_set ? threshold - packed_forest::first_link : 0;
    const four_words header = group(start);
    const auto lowest = std::bit_cast<float>(header.at[0]);
    const bool is_near = is_set & (value >= lowest) & (value < std::bit_cast<float>(header.at[1]));
    const auto bit = static_cast<std::uint32_t>(is_near ? value - lowest : 0);
    const std::uint32_t index = packed_forest::set_header_words + bit / 32;
    return is_near & ((group(start + index / 4).at[index % 4] >> bit % 32) % 2 == 1);
  }

  [[nodiscard]] VIGIL_DETAIL_INLINE const four_words& group(std::uint32_t index) const {
    return (index < UnitGroups * ChipUnits ? on_chip : units)[index];
  }

  static VIGIL_DETAIL_INLINE bool is_nan(float value) {
    return value != value;  // NOLINT(misc-redundant-expression): NVRTC has no <cmath>.
  }
};

}  // namespace vigil::detail
