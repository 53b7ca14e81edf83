#pragma once

#include <cuda_fp16.h>

#include <array>
#include <vigil/vigil.hpp>

namespace mlp {

inline constexpr unsigned inputs = 192;
inline constexpr unsigned outputs = 24;

template <unsigned Rows, unsigned Columns>
struct Layer {
  static constexpr unsigned rows = Rows;
  __half weights[Rows][Columns];
  float biases[Rows];
};

/// Four layers, with a ReLU after all but the last.
template <unsigned Units>
struct Model {
  Layer<Units, inputs> first;
  Layer<Units, Units> hidden[2];
  Layer<outputs, Units> last;
};

using Action = std::array<__half, outputs>;

struct Observation {
  vigil::dense_vector<__half, inputs> values;
  using response = Action;
  static constexpr bool reply_only = true;
  static constexpr bool first_block_replies = true;
};

/// Takes effect between two observations.
template <unsigned Units>
struct SwapModel {
  vigil::view<const Model<Units>> model;
  using response = vigil::done;
  static constexpr bool reply_only = true;
};

inline constexpr unsigned sample_units = 512;

vigil::runtime<Observation, SwapModel<sample_units>> start_policy(
    vigil::device where, vigil::view<const Model<sample_units>> model);
vigil::launcher<Observation, SwapModel<sample_units>> make_policy_launcher(
    vigil::device gpu, vigil::view<const Model<sample_units>> model);

}  // namespace mlp
