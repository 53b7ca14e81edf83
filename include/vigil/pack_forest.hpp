#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>
#include <vigil/forest_shape.hpp>

namespace vigil {

/// In place of both children of a leaf.
inline constexpr std::int32_t no_child = -1;

/// A part of `tree_ensemble::categories`.
struct category_range {
  std::uint32_t first;
  std::uint32_t count;
};

/// A leaf, or a split that sends a row left if its feature is at most `value`.
struct tree_node {
  std::int32_t left = no_child;
  std::int32_t right = no_child;
  std::uint32_t feature = 0;
  float value = 0;                 ///< A split's threshold, or a leaf's score.
  bool missing_goes_left = false;  ///< Where a row goes if its feature is NaN.
  /// With these, a row goes left if its feature is not negative and, truncated, is one of them.
  std::optional<category_range> categories{};
};

struct tree {
  std::int32_t root;
  std::uint32_t output = 0;  ///< The sum to which it adds its score.
};

/// Children and roots are indices of `nodes`. Several parents or trees may share a node.
struct tree_ensemble {
  std::vector<tree_node> nodes;
  std::vector<tree> trees;
  std::vector<std::uint32_t> categories{};  ///< Each is below 2²⁴.
};

/// Returns the words that a `forest` of that shape loads from a buffer. Throws `vigil::error`,
/// which names the tree and the node, if the trees are damaged or do not fit the shape.
[[nodiscard]] VIGIL_DETAIL_API std::vector<std::uint32_t> pack_forest(const tree_ensemble& ensemble,
                                                                      const forest_shape& shape);

/// The least `forest_shape::chip_bytes` with which all the trees in these words lie on chip.
[[nodiscard]] VIGIL_DETAIL_API std::uint32_t chip_bytes_for(std::span<const std::uint32_t> packed);

}  // namespace vigil
