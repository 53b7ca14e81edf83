#pragma once

#include <vigil/vigil.hpp>

namespace test {

/// A cluster, where several warps share each sum and only the top levels are on chip.
inline constexpr vigil::forest_shape cluster_forest{.features = 24,
                                                    .outputs = 3,
                                                    .blocks = 5,
                                                    .trees_per_output = 333,
                                                    .has_categories = true,
                                                    .chip_bytes = 20'000};
/// Too many blocks for a cluster, each with so few trees that a warp makes several sums. Its units
/// are wide.
inline constexpr vigil::forest_shape scattered_forest{
    .features = 600, .outputs = 11, .blocks = 17, .trees_per_output = 50, .chip_bytes = 40'000};
/// One block, whose threads each walk several trees. Only the roots are on chip.
inline constexpr vigil::forest_shape crowded_forest{.features = 512, .trees_per_output = 1100};

/// Writes the sums of each row as the block `by_block`, modulo their number, has got them.
struct PredictRows {
  vigil::view<const float> rows;
  vigil::view<float> sums;
  unsigned by_block;
  using response = vigil::done;
};

/// The response says whether the forest has taken the words.
struct LoadForest {
  vigil::view<const std::uint32_t> packed;
  using response = bool;
};

using forest_runtime = vigil::runtime<PredictRows, LoadForest>;

/// The shape is one of the three above. The forest has not been loaded.
forest_runtime start_forest(vigil::device where, const vigil::forest_shape& shape);

}  // namespace test
