#pragma once

#include <cuda_fp16.h>

#include <cstddef>
#include <vigil/vigil.hpp>

namespace lstm {

/// A row for each unit's input gate, then the forget, candidate and output gates, as in PyTorch.
template <unsigned Inputs, unsigned Units>
struct Layer {
  __half input[4 * Units][Inputs];
  __half recurrent[4 * Units][Units];
  float biases[4 * Units];
};

/// It answers the product of `head` and the last layer's output.
template <unsigned Inputs, unsigned Layers, unsigned Units>
struct Model {
  static constexpr unsigned inputs = Inputs;
  static constexpr unsigned layers = Layers;
  static constexpr unsigned units = Units;

  Layer<Inputs, Units> first;
  Layer<Units, Units> upper[Layers - 1];
  __half head[Units];
};

template <class Model>
struct Step {
  vigil::dense_vector<__half, Model::inputs> input;
  using response = float;
  static constexpr bool reply_only = true;
  static constexpr bool first_block_replies = true;
};

/// A step of one symbol's network.
template <class Model>
struct Tick {
  vigil::stream_id symbol;
  vigil::dense_vector<__half, Model::inputs> input;
  using response = float;
  static constexpr bool reply_only = true;
  static constexpr bool first_block_replies = true;
};

/// What a symbol's network remembers. The cells are in groups of `Group` units.
template <class Model, unsigned Group = 16>
struct Memory {
  vigil::dense_vector<__half, Model::units> outputs[Model::layers];
  struct Cells {
    vigil::dense_vector<float, Group> of_layer[Model::layers];
  } cells[Model::units / Group];
};

/// Takes effect between two steps, and keeps the memory.
template <class Model>
struct SwapModel {
  vigil::view<const Model> model;
  using response = vigil::done;
  static constexpr bool reply_only = true;
};

using SampleModel = Model<192, 3, 160>;

/// `room` is given the device memory that the network needs.
vigil::runtime<Step<SampleModel>, SwapModel<SampleModel>> start_network(
    vigil::device where, vigil::view<const SampleModel> model, vigil::buffer<std::byte>& room);
vigil::launcher<Step<SampleModel>, SwapModel<SampleModel>> make_network_launcher(
    vigil::device gpu, vigil::view<const SampleModel> model, vigil::buffer<std::byte>& room);

}  // namespace lstm
