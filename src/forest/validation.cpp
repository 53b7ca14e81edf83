#include "forest/validation.hpp"

#include <algorithm>
#include <cmath>
#include <vigil/detail/protocol/packed_forest.hpp>

#include "os/fail.hpp"

namespace vigil::detail {
namespace {

/// Searches the trees depth first, and visits a shared node only once.
class tree_checker {
 public:
  tree_checker(const tree_ensemble& ensemble, const forest_shape& shape)
      : ensemble_(&ensemble), shape_(shape), heights_(ensemble.nodes.size(), unvisited) {}

  void check(std::size_t tree) {
    tree_ = tree;
    const std::int32_t root = ensemble_->trees[tree].root;
    if (!exists(root))
      fail("tree {} has the root {}, but there are {} nodes", tree, root, heights_.size());
    if (heights_[root] == unvisited) enter(root);
    while (!path_.empty()) {
      const tree_node& node = ensemble_->nodes[path_.back()];
      if (heights_[node.left] == on_path || heights_[node.right] == on_path)
        refuse(path_.back(), "is part of a cycle");
      if (heights_[node.left] == unvisited) {
        enter(node.left);
      } else if (heights_[node.right] == unvisited) {
        enter(node.right);
      } else {
        heights_[path_.back()] = std::max(heights_[node.left], heights_[node.right]) + 1;
        path_.pop_back();
      }
    }
  }

  std::vector<std::uint32_t> heights() && { return std::move(heights_); }

 private:
  static constexpr std::uint32_t unvisited = ~0U;
  static constexpr std::uint32_t on_path = unvisited - 1;

  [[nodiscard]] bool exists(std::int32_t index) const {
    return index >= 0 && std::cmp_less(index, heights_.size());
  }

  [[noreturn]] void refuse(std::int32_t index, const std::string& fault) const {
    fail("node {} of tree {} {}", index, tree_, fault);
  }

  void enter(std::int32_t index) {
    const tree_node& node = ensemble_->nodes[index];
    if (node.left == no_child && node.right == no_child) {
      if (std::isnan(node.value)) refuse(index, "has a score that is NaN");
      heights_[index] = 0;
      return;
    }
    check_split(index, node);
    heights_[index] = on_path;
    path_.push_back(index);
  }

  void check_split(std::int32_t index, const tree_node& node) const {
    for (const std::int32_t child : {node.left, node.right}) {
      if (exists(child)) continue;
      refuse(index,
             fmt::format("has the child {}, but there are {} nodes", child, heights_.size()));
    }
    if (node.feature >= shape_.features) {
      refuse(index, fmt::format("splits on feature {}, but there are {} features", node.feature,
                                shape_.features));
    }
    if (node.categories) return check_categories(index, *node.categories);
    if (std::isnan(node.value)) refuse(index, "has a threshold that is NaN");
  }

  void check_categories(std::int32_t index, category_range range) const {
    if (!shape_.has_categories)
      refuse(index, "is a categorical split; set has_categories in the forest's shape");
    const std::span all{ensemble_->categories};
    if (std::size_t{range.first} + range.count > all.size()) {
      refuse(index, fmt::format("has {} categories from index {} on, but there are {}", range.count,
                                range.first, all.size()));
    }
    for (const std::uint32_t category : all.subspan(range.first, range.count)) {
      if (category < packed_forest::most_categories) continue;
      refuse(index, fmt::format("has the category {}, but categories must be below {}", category,
                                packed_forest::most_categories));
    }
  }

  const tree_ensemble* ensemble_;
  forest_shape shape_;
  std::vector<std::uint32_t> heights_;
  std::vector<std::int32_t> path_;
  std::size_t tree_ = 0;
};

}  // namespace

void check_forest_shape(const forest_shape& shape) {
  if (std::min({shape.features, shape.outputs, shape.blocks, shape.trees_per_output}) == 0)
    fail("a forest's shape needs at least one feature, output, block and tree");
  if (shape.features > 1U << 31 || shape.blocks > packed_forest::most_blocks)
    fail("a forest has at most 2^31 features and {} blocks", packed_forest::most_blocks);
  const std::uint64_t roots = std::uint64_t{packed_forest::layout{shape}.own_trees} * shape.outputs;
  if (roots > packed_forest::most_roots) {
    fail("each block of the forest would have {} trees, but it may have {}; take more blocks",
         roots, packed_forest::most_roots);
  }
}

std::vector<std::uint32_t> checked_heights(const tree_ensemble& ensemble,
                                           const forest_shape& shape) {
  tree_checker checker{ensemble, shape};
  std::vector<std::uint32_t> trees_of(shape.outputs);
  for (std::size_t tree = 0; tree < ensemble.trees.size(); ++tree) {
    const std::uint32_t output = ensemble.trees[tree].output;
    if (output >= shape.outputs)
      fail("tree {} adds to output {}, but there are {} outputs", tree, output, shape.outputs);
    if (++trees_of[output] > shape.trees_per_output) {
      fail("tree {} is one more than the {} that output {} may have; raise trees_per_output", tree,
           shape.trees_per_output, output);
    }
    checker.check(tree);
  }
  return std::move(checker).heights();
}

}  // namespace vigil::detail
