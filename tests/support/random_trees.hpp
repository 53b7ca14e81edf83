#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <random>
#include <span>
#include <vigil/pack_forest.hpp>

namespace test {

/// Makes unbalanced trees and rows for them. Thresholds and features are drawn from the same few
/// values, so that they are often equal.
class random_trees {
 public:
  explicit random_trees(const vigil::forest_shape& shape) : shape_(shape) {}

  /// Each output has fewer trees than the one before. Unless the scores are `whole`, the order in
  /// which they are added changes their sum.
  vigil::tree_ensemble ensemble(unsigned depth, bool whole) {
    vigil::tree_ensemble made;
    for (unsigned output = 0; output < shape_.outputs; ++output) {
      for (unsigned i = 0; i + 5 * output < shape_.trees_per_output; ++i)
        made.trees.push_back({grow(made, depth, whole), output});
    }
    std::ranges::shuffle(made.trees, random_);
    return made;
  }

  void fill(std::span<float> rows) {
    for (float& value : rows) value = below(8) == 0 ? std::nanf("") : any_value();
  }

 private:
  static constexpr float infinity = std::numeric_limits<float>::infinity();
  static constexpr std::uint32_t categories[] = {0, 1, 2, 21, 22, 31, 32, 63, 64, 1000};
  static constexpr float other_values[] = {-infinity, -3e38F, -1,     -0.5F, -0.0F,   1e-45F,
                                           0.99F,     21.5F,  1.7e7F, 5e9F,  infinity};

  unsigned below(std::size_t count) { return static_cast<unsigned>(random_() % count); }
  float any_value() {
    if (below(2) == 0) return other_values[below(std::size(other_values))];
    return static_cast<float>(categories[below(std::size(categories))]);
  }

  std::int32_t grow(vigil::tree_ensemble& made, unsigned depth, bool whole) {
    // Among the latest nodes, so that some are shared within a tree and some between two.
    if (made.nodes.size() > 20 && below(16) == 0)
      return static_cast<std::int32_t>(made.nodes.size() - 1 - below(20));
    vigil::tree_node node{.value = (static_cast<float>(below(2001)) - 1000) / (whole ? 1.0F : 7)};
    if (depth > 0 && below(4) != 0) {
      node = {grow(made, depth - 1, whole), grow(made, depth - 1, whole), below(shape_.features),
              any_value(), below(2) == 0};
      if (shape_.has_categories && below(3) == 0) node.categories = any_set(made);
    }
    made.nodes.push_back(node);
    return static_cast<std::int32_t>(made.nodes.size() - 1);
  }

  vigil::category_range any_set(vigil::tree_ensemble& made) {
    const vigil::category_range range{static_cast<std::uint32_t>(made.categories.size()), below(6)};
    const unsigned choices = 1 + below(std::size(categories));
    for (unsigned i = 0; i < range.count; ++i)
      made.categories.push_back(categories[below(choices)]);
    return range;
  }

  vigil::forest_shape shape_;
  std::mt19937 random_{1};
};

inline bool goes_left(const vigil::tree_ensemble& ensemble, const vigil::tree_node& split,
                      float value) {
  if (std::isnan(value)) return split.missing_goes_left;
  if (!split.categories) return value <= split.value;
  return std::ranges::any_of(
      std::span{ensemble.categories}.subspan(split.categories->first, split.categories->count),
      [&](double category) { return value >= category && value < category + 1; });
}

/// The sums of one row after another.
inline std::vector<float> predict_plainly(const vigil::tree_ensemble& ensemble,
                                          const vigil::forest_shape& shape,
                                          std::span<const float> rows) {
  std::vector<float> sums(rows.size() / shape.features * shape.outputs);
  for (std::size_t row = 0; row < rows.size() / shape.features; ++row) {
    for (const vigil::tree& tree : ensemble.trees) {
      const vigil::tree_node* node = &ensemble.nodes[tree.root];
      while (node->left != vigil::no_child) {
        const bool left = goes_left(ensemble, *node, rows[row * shape.features + node->feature]);
        node = &ensemble.nodes[left ? node->left : node->right];
      }
      sums[row * shape.outputs + tree.output] += node->value;
    }
  }
  return sums;
}

}  // namespace test
