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

  /// Part of a row's product with `x`: every `step`th four columns, from the `first` on.
  static VIGIL_DETAIL_INLINE float dot(const T* items, const T* x, std::uint32_t row,
                                       std::uint32_t first, std::uint32_t step) {
    float sum = 0;
    for (std::uint32_t column = 4 * first; column < columns; column += 4 * step) {
      VIGIL_DETAIL_UNROLL
      for (std::uint32_t k = 0; k < 4; ++k) {
        if (Columns == columns || column + k < Columns) {
          const T weight = items[tiled ? index(row, column + k) : index(row, column) + k];
          sum += static_cast<float>(weight) * static_cast<float>(x[column + k]);
        }
      }
    }
    return sum;
  }
};

}  // namespace vigil::detail
