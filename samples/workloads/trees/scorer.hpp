#pragma once

#include <cuda_runtime_api.h>

#include <vigil/batch.hpp>
#include <vigil/forest.hpp>

#include "trees.hpp"

namespace trees {

/// Scores all the rows that are waiting in one pass.
template <vigil::forest_shape Shape>
struct Scorer {
  static constexpr bool runs_on_host = true;
  static constexpr unsigned grid_blocks = Shape.blocks, max_batch = 16;
  // A thread walks a tree, and a smaller block starts sooner.
  static constexpr unsigned block_threads = Shape.trees_per_output > 256 * grid_blocks ? 512 : 256;
  static constexpr int wrong_shape = 1;
  vigil::view<const std::uint32_t> first_forest;

  using resident = vigil::forest<Shape>;

  VIGIL_HOST_DEVICE void load(vigil::grid team, resident& forest) const {
    forest.load(team, first_forest);
  }

  VIGIL_HOST_DEVICE void operator()(vigil::grid team, const SwapForest& swap, vigil::done&,
                                    resident& forest) const {
    if (!forest.load(team, swap.packed)) team.fail(wrong_shape);
  }

  // Only where it is inlined does the compiler know the size of the team.
  VIGIL_HOST_DEVICE __forceinline__ void operator()(vigil::grid team, vigil::batch<Row> rows,
                                                    const resident& forest) const {
    forest.predict(team, rows.each(&Row::values),
                   [&](unsigned i, unsigned /*output*/, float sum) { rows.response(i) = sum; });
  }
};

}  // namespace trees
