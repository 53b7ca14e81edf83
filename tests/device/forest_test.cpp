#include <catch2/generators/catch_generators.hpp>

#include "support/fixtures.hpp"
#include "support/forest_requests.hpp"
#include "support/random_trees.hpp"

namespace test {
namespace {

/// A runtime with a forest, and random rows for it.
class served_forest {
 public:
  /// That many rows take more than one exchange, but for the grid that exchanges through L2.
  static constexpr unsigned row_count = 30;

  explicit served_forest(const vigil::forest_shape& shape) : random(shape), shape_(shape) {
    random.fill(rows_.span());
  }

  /// Offers the words from `first` on, but for the last `missing` ones.
  bool load(const std::vector<std::uint32_t>& data, std::size_t first = 0,
            std::size_t missing = 0) {
    auto packed = vigil::buffer<std::uint32_t>::on_device(where(), data.size());
    packed.upload(data);
    const auto offered = packed.view().subview(first, data.size() - first - missing);
    const bool taken = server_.call(LoadForest{offered}).value();
    if (taken) packed_ = std::move(packed);
    return taken;
  }
  bool load(const vigil::tree_ensemble& trees) { return load(vigil::pack_forest(trees, shape_)); }

  std::vector<float> predict(unsigned first = 0, unsigned count = row_count) {
    const auto rows = rows_.view().subview(first * shape_.features, count * shape_.features);
    std::ranges::fill(sums_.span(), 0.5F);
    server_.call(PredictRows{rows, sums_.view(), calls_++}).value();
    const auto sums = sums_.span().first(count * shape_.outputs);
    return {sums.begin(), sums.end()};
  }
  [[nodiscard]] std::vector<float> expected(const vigil::tree_ensemble& trees) const {
    return predict_plainly(trees, shape_, rows_.span());
  }

  random_trees random;

 private:
  vigil::forest_shape shape_;
  vigil::buffer<float> rows_ = vigil::buffer<float>::mapped(where(), row_count* shape_.features);
  vigil::buffer<float> sums_ = vigil::buffer<float>::mapped(where(), row_count* shape_.outputs);
  vigil::buffer<std::uint32_t> packed_;
  forest_runtime server_ = start_forest(where(), shape_);
  unsigned calls_ = 0;
};

/// Each split leads on to the next on its right, and if `both_sides`, on its left too.
vigil::tree_ensemble chain_of(int splits, bool both_sides) {
  vigil::tree_ensemble chain{.nodes = {{.value = 1}, {.value = 2}}, .trees = {{splits + 1}}};
  for (int i = 1; i <= splits; ++i) chain.nodes.push_back({both_sides ? i : 0, i, 0, -2});
  return chain;
}

}  // namespace

TEST_CASE("a forest predicts what its trees say, and so does each that replaces it",
          "[host][gpu]") {
  served_forest forest{GENERATE(values({cluster_forest, scattered_forest, crowded_forest}))};
  for (const unsigned depth : {9, 0, 1, 4}) {
    CAPTURE(depth);
    const vigil::tree_ensemble trees = forest.random.ensemble(depth, true);
    REQUIRE(forest.load(trees));
    REQUIRE(forest.predict() == forest.expected(trees));
  }
  REQUIRE(forest.load(vigil::tree_ensemble{}));
  CHECK(forest.predict() == forest.expected({}));
}

TEST_CASE("a forest's sums are the same alone, in a batch and in every block", "[host][gpu]") {
  const auto shape = GENERATE(values({cluster_forest, scattered_forest, crowded_forest}));
  served_forest forest{shape};
  REQUIRE(forest.load(forest.random.ensemble(5, false)));
  const std::vector<float> together = forest.predict();
  for (unsigned first = 0, count = 1; first + count <= served_forest::row_count; first += count++) {
    CAPTURE(first);
    REQUIRE(std::ranges::equal(
        forest.predict(first, count),
        std::span{together}.subspan(first * shape.outputs, count * shape.outputs)));
  }
}

TEST_CASE("a forest takes a tree of any depth, and does not expand shared nodes", "[host][gpu]") {
  served_forest forest{cluster_forest};
  const vigil::tree_ensemble chain = chain_of(2000, GENERATE(false, true));
  REQUIRE(forest.load(chain));
  CHECK(forest.predict() == forest.expected(chain));
  CHECK(vigil::pack_forest(chain_of(300'000, true), cluster_forest).size() < 1'300'000);
}

TEST_CASE("a forest refuses words that are not for its shape, and keeps its trees", "[host][gpu]") {
  served_forest forest{cluster_forest};
  CHECK(std::isnan(forest.predict()[0]));
  const vigil::tree_ensemble trees = forest.random.ensemble(6, true);
  REQUIRE(forest.load(trees));

  using shape = vigil::forest_shape;
  for (const auto member :
       {&shape::features, &shape::outputs, &shape::blocks, &shape::trees_per_output}) {
    shape other = cluster_forest;
    ++(other.*member);
    CHECK_FALSE(forest.load(vigil::pack_forest({}, other)));
  }
  shape numerical = cluster_forest;
  numerical.has_categories = false;
  CHECK_FALSE(forest.load(vigil::pack_forest({}, numerical)));

  std::vector<std::uint32_t> data = vigil::pack_forest({}, cluster_forest);
  CHECK_FALSE(forest.load(data, 0, 1));
  CHECK_FALSE(forest.load(data, 0, data.size()));
  data.insert(data.begin(), 0);
  CHECK_FALSE(forest.load(data, 1));
  data.erase(data.begin());
  ++data[0];
  CHECK_FALSE(forest.load(data));
  CHECK(forest.predict() == forest.expected(trees));
}

TEST_CASE("packing names the tree and the node that are damaged", "[host]") {
  vigil::forest_shape shape{.features = 4, .outputs = 2, .trees_per_output = 2};
  vigil::tree_ensemble trees{.nodes = {{}, {0, 2}, {0, 3}, {}}, .trees = {{0}, {1}}};
  const auto check_refused = [&](const char* cause) {
    CHECK_THROWS_WITH(vigil::pack_forest(trees, shape), ContainsSubstring(cause));
  };
  const auto check_node = [&](const vigil::tree_node& node, const std::string& cause) {
    trees.nodes[2] = node;
    check_refused(("node 2 of tree 1 " + cause).c_str());
  };
  CHECK(vigil::chip_bytes_for(vigil::pack_forest(trees, shape)) == 4 * 32);
  CHECK_THROWS_AS(vigil::chip_bytes_for({}), vigil::error);

  SECTION("a node") {
    check_node({0, 1}, "is part of a cycle");
    check_node({2, 0}, "is part of a cycle");
    check_node({0, 4}, "has the child 4");
    check_node({vigil::no_child, 0}, "has the child -1");
    check_node({0, 3, 4}, "splits on feature 4");
    check_node({0, 3, 0, std::nanf("")}, "has a threshold that is NaN");
    check_node({.value = std::nanf("")}, "has a score that is NaN");
    trees.categories = {1, 1 << 24};
    check_node({0, 3, 0, 0, false, {{0, 1}}}, "is a categorical split");
    shape.has_categories = true;
    check_node({0, 3, 0, 0, false, {{1, ~0U}}}, "has 4294967295 categories");
    check_node({0, 3, 0, 0, false, {{0, 2}}}, "has the category 16777216");
  }
  SECTION("a tree") {
    trees.trees.push_back({4, 1});
    check_refused("tree 2 has the root 4");
    trees.trees[2] = {0, 2};
    check_refused("tree 2 adds to output 2");
    trees.trees[2] = {0, 0};
    check_refused("raise trees_per_output");
  }
  SECTION("the shape") {
    shape.trees_per_output = 1U << 31;
    check_refused("take more blocks");
    shape.blocks = 0;
    check_refused("at least one");
  }
}

}  // namespace test
