#pragma once

#include <vigil/detail/protocol/portability.hpp>

// The words that `pack_forest` writes and a `forest` reads. They begin with a header and the place
// of each block's units, which follow.
//
// A unit holds two levels of a tree, so that a walk waits for half as many reads. It consists of
// groups of four words:
//   1. the thresholds of a split and of its left and right child, and their three selectors;
//   2. the four grandchildren from left to right, each a score or a link to a unit of this block;
//   3. only in a wide unit, whose selectors do not fit one word: a word for each of them.
// A selector is twice the feature, plus one if a missing value goes left.
//
// Scores and thresholds are never NaN, so the bit patterns of NaN stand for links and sets. A
// block's units begin with its roots, those of one output after another, and go on by depth. After
// each depth, the sets of categories of its splits take the room of some units.
namespace vigil::detail::packed_forest {

/// It changes whenever the format does.
inline constexpr std::uint32_t format = 0x32465256;

struct header {
  std::uint32_t format;
  std::uint32_t features;
  std::uint32_t outputs;
  std::uint32_t blocks;
  std::uint32_t trees_per_output;
  std::uint32_t has_categories;
  std::uint32_t words;
  std::uint32_t most_block_bytes;
};
/// After the header comes the index of each block's first word, and then that of the end.
inline constexpr std::uint32_t header_words = sizeof(header) / 4;

struct alignas(16) four_words {
  std::uint32_t at[4];
};

inline constexpr std::uint32_t selector_bits = 10;

/// A link is this plus an index within the block: of a unit in place of a score, and of a group of
/// four words in place of a threshold. A set begins there.
inline constexpr std::uint32_t first_link = 0xff800001;
inline constexpr std::uint32_t most_links = 0U - first_link;

/// A set begins with two floats: its lowest category, and one more than its highest. A bit for each
/// category from the lowest on follows.
inline constexpr std::uint32_t set_header_words = 2;

/// Beyond this, a float cannot tell neighbouring categories apart.
inline constexpr std::uint32_t most_categories = 1U << 24;

/// A block of the largest GPUs has no room for more roots.
inline constexpr std::uint32_t most_roots = 1U << 13;
inline constexpr std::uint32_t most_blocks = 512;

/// What follows from a `forest_shape`.
struct layout {
  template <class Shape>
  VIGIL_DETAIL_INLINE explicit constexpr layout(const Shape& shape)
      : unit_groups(shape.features > 1U << (selector_bits - 1) ? 3 : 2),
        own_trees((shape.trees_per_output - 1) / shape.blocks + 1),
        roots(own_trees * shape.outputs),
        chip_units(greatest(roots, shape.chip_bytes / (16 * unit_groups))) {}

  std::uint32_t unit_groups;
  std::uint32_t own_trees;  ///< A block has this many of each output, some of which may be empty.
  std::uint32_t roots;
  std::uint32_t chip_units;

  /// The size of a `forest`, whose units follow an address.
  [[nodiscard]] VIGIL_DETAIL_INLINE constexpr std::size_t resident_bytes() const {
    return 16 + std::size_t{chip_units} * unit_groups * sizeof(four_words);
  }
};

}  // namespace vigil::detail::packed_forest
