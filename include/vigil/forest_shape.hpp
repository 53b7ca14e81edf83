#pragma once

#include <vigil/detail/protocol/portability.hpp>

namespace vigil {

/// What a `forest` has room for. It takes any trees within these limits, of any depth.
struct forest_shape {
  std::uint32_t features;
  std::uint32_t outputs = 1;
  std::uint32_t blocks = 1;  ///< The handler's `grid_blocks`.
  std::uint32_t trees_per_output = 1;
  bool has_categories = false;  ///< Whether there may be categorical splits.
  /// The shared memory in which each block keeps the top levels of its trees. The roots lie there
  /// even if this is too small for them. The packed words do not depend on it.
  std::uint32_t chip_bytes = 0;
};

}  // namespace vigil
