#pragma once

#include <vigil/vigil.hpp>

namespace trees {

inline constexpr unsigned features = 96;

struct Row {
  vigil::dense_vector<float, features> values;
  using response = float;
  static constexpr bool reply_only = true;
  static constexpr bool first_block_replies = true;
};

/// Takes effect between two rows. The handler goes on reading the words that it has no room for.
struct SwapForest {
  vigil::view<const std::uint32_t> packed;
  using response = vigil::done;
  static constexpr bool reply_only = true;
};

constexpr vigil::forest_shape shape_for(unsigned trees, unsigned blocks, unsigned chip_kib) {
  return {.features = features,
          .blocks = blocks,
          .trees_per_output = trees,
          .chip_bytes = chip_kib * 1024};
}

/// One cluster holds 1,024 full trees of depth 8.
inline constexpr vigil::forest_shape sample_shape = shape_for(1024, 15, 184);

vigil::runtime<Row, SwapForest> start_scorer(vigil::device where,
                                             vigil::view<const std::uint32_t> packed);

}  // namespace trees
