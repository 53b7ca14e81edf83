#pragma once

#include <vigil/detail/protocol/portability.hpp>

namespace vigil::detail {

/// Where a block keeps the items of its `Rows` rows, so that neighbouring threads read
/// neighbouring 16 bytes. It is padded with zeros.
template <class T, std::uint32_t Rows, std::uint32_t Columns>
struct matrix_layout {
  using item = T;
  /// Halves lie in tiles of 16 × 16, in the order in which `mma` wants them in a warp's lanes.
  static constexpr bool tiled = sizeof(T) == 2;
  static constexpr std::uint32_t used_columns = Columns;
  static constexpr auto rows = static_cast<std::uint32_t>(round_up(Rows, tiled ? 16 : 1));
  static constexpr auto columns = static_cast<std::uint32_t>(round_up(Columns, tiled ? 16 : 4));
  static constexpr std::uint32_t size = rows * columns;

  static VIGIL_DETAIL_INLINE std::uint32_t index(std::uint32_t row, std::uint32_t column) {
    if (!tiled) return (column / 4 * rows + row) * 4 + column % 4;
    // A lane has four neighbouring columns, so that it reads its part of the vector at once.
    const std::uint32_t tile = row / 16 * (columns / 16) + column / 16;
    const std::uint32_t lane = row % 8 * 4 + column % 16 / 4;
    return (tile * 32 + lane) * 8 + column % 4 / 2 * 4 + row % 16 / 8 * 2 + column % 2;
  }
};

}  // namespace vigil::detail
