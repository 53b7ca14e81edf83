#pragma once

#include <cstdint>
#include <span>
#include <vigil/vigil.hpp>

/// Row by row. The number of columns is a multiple of four.
struct Matrix {
  vigil::view<const float> values;
  std::uint32_t rows, columns;
};

/// For a square matrix that fits on chip. Both vectors travel in the messages.
template <std::uint32_t Side>
struct OnChipProduct {
  using response = vigil::dense_vector<float, Side>;
  static constexpr bool reply_only = true;
  static constexpr bool first_block_replies = true;
  response x;
};

/// For any other. Both vectors stay in mapped buffers.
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

/// For a `Side` of 256 or 1024.
template <std::uint32_t Side>
struct OnChip {
  static vigil::runtime<OnChipProduct<Side>> start(vigil::device where, Matrix matrix);
  static vigil::launcher<OnChipProduct<Side>> make_launcher(vigil::device gpu, Matrix matrix);
};

vigil::runtime<LargeProduct> start_large(vigil::device where, Matrix matrix, Workspace space,
                                         const vigil::options& settings);
vigil::launcher<LargeProduct> make_large_launcher(vigil::device gpu, Matrix matrix, Workspace space,
                                                  vigil::options settings);

/// With `copying`, the vectors pass through the workspace instead of being used in place.
void multiply_with_cublas(Matrix matrix, LargeProduct vectors, Workspace space, bool copying);
void multiply_on_cpu(std::span<const float> matrix, std::span<const float> x, std::span<float> y,
                     bool all_cores);
