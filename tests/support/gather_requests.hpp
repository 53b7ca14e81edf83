#pragma once

#include <vigil/vigil.hpp>

namespace test {

/// Block `b` writes the items from `b * n` on of three vectors that have `n` for each block, and
/// all blocks gather them. The response counts the items that some block then has wrong.
struct GatherEqualParts {
  int serial;
  using response = int;
};

/// With 8 or 20 blocks: a cluster, and none.
vigil::runtime<GatherEqualParts> start_gatherer(vigil::device where, unsigned blocks);

/// Their handler has `blocks` blocks, 4 or 12, but a matrix for 8.
vigil::runtime<GatherEqualParts> start_mismatched(vigil::device where, unsigned blocks);
vigil::launcher<GatherEqualParts> launch_mismatched(vigil::device gpu);

}  // namespace test
