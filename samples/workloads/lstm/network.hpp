#pragma once

#include <vigil/matrix.hpp>

#include "activations.hpp"
#include "lstm.hpp"

namespace lstm {

template <class Model, unsigned Blocks>
struct Network {
  static constexpr bool runs_on_host = true;
  static constexpr unsigned grid_blocks = Blocks;
  static constexpr unsigned layers = Model::layers;
  static constexpr unsigned units = Model::units;

  using Gates = vigil::matrix<__half, units, units, Blocks, 4>;
  static constexpr unsigned own_units = Gates::block_rows;

  /// What a step waits for is on chip, and the first layer, which nothing hides, in registers.
  struct resident {
    Gates upper[layers - 1];
    vigil::matrix<__half, 1, units, 1> head;
  };
  using registers = vigil::register_matrix<__half, units, Model::inputs, Blocks, 4>;

  /// What only `prepare` needs stays in L2: one of these for each block and layer.
  struct Recurrent {
    Gates weights;
    float biases[own_units][4];
  };

  struct block_state {
    vigil::dense_vector<__half, units> outputs[layers];
    float cells[layers][own_units];
    float prepared[layers][own_units][4];
  };

  vigil::view<const Model> initial_model;
  vigil::view<Recurrent> recurrent;

  VIGIL_HOST_DEVICE void operator()(vigil::grid team, const Step<Model>& step, float& out,
                                    const resident& net, block_state& own,
                                    const registers& lowest) const {
    const auto update = [&own, first = team.share(units).first](unsigned layer) {
      return [&own, first, layer](unsigned unit, float i, float f, float g, float o) {
        const float* early = own.prepared[layer][unit - first];
        float& cell = own.cells[layer][unit - first];
        const float kept =
            sigmoid(f + early[1]) * cell + sigmoid(i + early[0]) * tanh(g + early[2]);
        own.outputs[layer][unit] = sigmoid(o + early[3]) * tanh(kept);
        cell = kept;
      };
    };
    lowest.multiply(team, step.input, update(0));
    for (unsigned layer = 1; layer < layers; ++layer) {
      net.upper[layer - 1].gather_and_multiply(team, own.outputs[layer - 1], update(layer));
    }
    net.head.gather_and_multiply(team, own.outputs[layers - 1],
                                 [&](unsigned, float sum) { out = sum; });
  }

  /// The recurrent products need no input, so they are done between steps.
  VIGIL_HOST_DEVICE void prepare(vigil::grid team, const resident&, block_state& own) const {
    const unsigned first = team.share(units).first;
    for (unsigned layer = 0; layer < layers; ++layer) {
      const Recurrent& mine = recurrent[team.block_index() * layers + layer];
      mine.weights.multiply(team, own.outputs[layer], [&](unsigned unit, auto... sums) {
        unsigned gate = 0;
        for (const float sum : {sums...}) {
          own.prepared[layer][unit - first][gate] = sum + mine.biases[unit - first][gate];
          ++gate;
        }
      });
    }
  }

  VIGIL_HOST_DEVICE void operator()(vigil::grid team, const SwapModel<Model>& swap, vigil::done&,
                                    resident& net, registers& lowest) const {
    load_model(team, net, lowest, swap.model[0]);
  }

  VIGIL_HOST_DEVICE void load(vigil::grid team, resident& net, registers& lowest) const {
    load_model(team, net, lowest, initial_model[0]);
  }

  VIGIL_HOST_DEVICE void load_model(vigil::grid team, resident& net, registers& lowest,
                                    const Model& model) const {
    const auto load_layer = [&](unsigned layer, auto& gates, const auto& from) {
      Recurrent& mine = recurrent[team.block_index() * layers + layer];
      gates.load(team, [&](unsigned row, unsigned column) { return from.input[row][column]; });
      mine.weights.load(team,
                        [&](unsigned row, unsigned column) { return from.recurrent[row][column]; });
      const auto [first, last] = team.share(units);
      for (unsigned i = team.block().rank(); i < 4 * (last - first); i += team.block().size()) {
        mine.biases[i / 4][i % 4] = from.biases[i % 4 * units + first + i / 4];
      }
    };
    load_layer(0, lowest, model.first);
    for (unsigned i = 1; i < layers; ++i) load_layer(i, net.upper[i - 1], model.upper[i - 1]);
    net.head.load(team, [&](unsigned, unsigned column) { return model.head[column]; });
  }
};

}  // namespace lstm
