#pragma once

#include <cstdint>
#include <span>
#include <vigil/vigil.hpp>

/// Row by row. The number of columns is a multiple of four.
struct Matrix {
  vigil::view<const float> values;
  std::uint32_t rows, columns;
};

inline constexpr std::uint32_t small_side = 256;

/// For a matrix of `small_side` squared: one block, and both vectors travel in the messages.
struct SmallProduct {
  struct alignas(16) Vector {
    float values[small_side];
  };
  Vector x;

  using response = Vector;
  static constexpr bool reply_only = true;
};

/// For any other: the grid, and both vectors stay in mapped buffers.
struct LargeProduct {
  vigil::view<const float> x;
  vigil::view<float> y;

  using response = vigil::done;
};

/// Device memory that a `LargeProduct` works in.
struct Workspace {
  vigil::view<float> x;
  vigil::view<float> partial_sums;  ///< A whole number of times the rows: one for each slice.
};

vigil::runtime<SmallProduct> start_small(vigil::device where, Matrix matrix);
vigil::launcher<SmallProduct> make_small_launcher(vigil::device gpu, Matrix matrix);
vigil::runtime<LargeProduct> start_large(vigil::device where, Matrix matrix, Workspace space);
vigil::launcher<LargeProduct> make_large_launcher(vigil::device gpu, Matrix matrix,
                                                  Workspace space);

/// With `copying`, the vectors pass through the workspace instead of being used in place.
void multiply_with_cublas(Matrix matrix, LargeProduct vectors, Workspace space, bool copying);
void multiply_on_cpu(std::span<const float> matrix, std::span<const float> x, std::span<float> y,
                     bool all_cores);
