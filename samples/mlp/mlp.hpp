#pragma once

#include <cuda_fp16.h>

#include <array>
#include <vigil/vigil.hpp>

inline constexpr unsigned inputs = 192;
inline constexpr unsigned units = 512;
inline constexpr unsigned outputs = 24;

template <unsigned Rows, unsigned Columns>
struct Layer {
  __half weights[Rows][Columns];
  float biases[Rows];
};

/// Four layers, with a ReLU after all but the last.
struct Model {
  Layer<units, inputs> first;
  Layer<units, units> hidden[2];
  Layer<outputs, units> last;
};

using Action = std::array<__half, outputs>;

struct Observation {
  vigil::dense_vector<__half, inputs> values;
  using response = Action;
  static constexpr bool reply_only = true;
};

/// Takes effect between two observations.
struct SwapModel {
  vigil::view<const Model> model;
  using response = vigil::done;
  static constexpr bool reply_only = true;
};

vigil::runtime<Observation, SwapModel> start_policy(vigil::device where,
                                                    vigil::view<const Model> model);
vigil::launcher<Observation, SwapModel> make_policy_launcher(vigil::device gpu,
                                                             vigil::view<const Model> model);
Action act_on_cpu(const Model& model, const Observation& observation);
