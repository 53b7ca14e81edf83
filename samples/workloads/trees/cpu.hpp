#pragma once

#include <vector>

#include "trees.hpp"

namespace trees {

/// Walks a tree in each lane of a vector, without branches. It takes only full trees of one depth
/// from 3 on, in multiples of 64, and rows without missing values.
class CpuForest {
 public:
  CpuForest(const vigil::tree_ensemble& ensemble, unsigned depth);

  [[nodiscard]] float score(const Row& row, unsigned threads) const;

 private:
  /// A vector reads all the nodes of these levels, which is faster than gathering those it needs.
  static constexpr unsigned top_levels = 3;
  static constexpr unsigned trees_at_once = 64;

  /// Node `i` of a tree has the children `2 * i` and `2 * i + 1`, and its root is node 1.
  struct Node {
    float value;
    std::int32_t feature;
  };
  struct alignas(64) TopNodes {
    float values[1 << top_levels][trees_at_once];
    std::int32_t features[1 << top_levels][trees_at_once];
  };

  [[nodiscard]] float score_group(std::size_t group, const Row& row) const;

  unsigned depth_;
  std::vector<TopNodes> tops_;
  std::vector<Node> splits_;
  std::vector<float> leaves_;
};

}  // namespace trees
