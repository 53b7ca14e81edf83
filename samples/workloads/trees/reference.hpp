#pragma once

#include <cmath>
#include <random>
#include <span>
#include <vector>

#include "trees.hpp"

namespace trees {

/// Every leaf has that depth. The nodes of a tree follow its root, level by level.
inline vigil::tree_ensemble random_full_trees(unsigned count, unsigned depth,
                                              std::mt19937& random) {
  std::uniform_real_distribution<float> value{-1, 1};
  const int splits = (1 << depth) - 1;
  vigil::tree_ensemble ensemble;
  ensemble.nodes.reserve(std::size_t{count} * (2 * splits + 1));
  for (unsigned tree = 0; tree < count; ++tree) {
    const auto root = static_cast<int>(ensemble.nodes.size());
    ensemble.trees.push_back({root});
    for (int i = 0; i < splits; ++i) {
      const auto feature = static_cast<unsigned>(random() % features);
      ensemble.nodes.push_back({root + 2 * i + 1, root + 2 * i + 2, feature, value(random)});
    }
    for (int i = 0; i <= splits; ++i) ensemble.nodes.push_back({.value = value(random)});
  }
  return ensemble;
}

inline std::vector<Row> random_rows(std::size_t count, std::mt19937& random) {
  std::normal_distribution<float> normal;
  std::vector<Row> rows(count);
  for (Row& row : rows) {
    for (float& value : row.values) value = normal(random);
  }
  return rows;
}

/// For rows without missing values.
inline std::vector<double> score_exactly(const vigil::tree_ensemble& ensemble,
                                         std::span<const Row> rows) {
  std::vector<double> sums(rows.size());
  for (const vigil::tree& tree : ensemble.trees) {
    for (std::size_t i = 0; i < rows.size(); ++i) {
      const vigil::tree_node* node = &ensemble.nodes[tree.root];
      while (node->left != vigil::no_child) {
        const bool goes_left = rows[i].values[node->feature] <= node->value;
        node = &ensemble.nodes[goes_left ? node->left : node->right];
      }
      sums[i] += node->value;
    }
  }
  return sums;
}

inline bool is_close(float score, double exact) { return std::abs(score - exact) < 1e-3; }

inline vigil::buffer<std::uint32_t> upload(vigil::device where,
                                           const vigil::tree_ensemble& ensemble,
                                           const vigil::forest_shape& shape) {
  const std::vector<std::uint32_t> words = vigil::pack_forest(ensemble, shape);
  auto packed = vigil::buffer<std::uint32_t>::on_device(where, words.size());
  packed.upload(words);
  return packed;
}

}  // namespace trees
