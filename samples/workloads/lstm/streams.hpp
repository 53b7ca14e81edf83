#pragma once

#include <vigil/batch.hpp>
#include <vigil/matrix.hpp>

#include "activations.hpp"
#include "lstm.hpp"

namespace lstm {

/// One copy of the weights, and a memory for each symbol.
template <class Model, unsigned Blocks, unsigned MaxBatch = 32>
struct Streams {
  static constexpr bool runs_on_host = true;
  static constexpr unsigned grid_blocks = Blocks;
  static constexpr unsigned max_batch = MaxBatch;
  static constexpr unsigned inputs = Model::inputs;
  static constexpr unsigned layers = Model::layers;
  static constexpr unsigned units = Model::units;
  static constexpr unsigned own_units = units / Blocks;
  static_assert(units % Blocks == 0 && units <= inputs);

  /// A layer multiplies its input and its own last output, side by side in one vector.
  struct resident {
    vigil::matrix<__half, units, 2 * units, Blocks, 4> upper[layers - 1];
    vigil::matrix<__half, 1, units, 1> head;
    float biases[layers][own_units][4];
  };
  using registers = vigil::register_matrix<__half, units, inputs + units, Blocks, 4>;
  using stream_state = Memory<Model, own_units>;
  struct workspace {
    vigil::dense_vectors<__half, inputs + units, max_batch> lowest;
    vigil::dense_vectors<__half, 2 * units, max_batch> upper[layers - 1];
    stream_state::Cells cells[max_batch];
  };

  vigil::view<const Model> initial_model;

  VIGIL_HOST_DEVICE void operator()(vigil::grid team, vigil::batch<Tick<Model>, stream_state> ticks,
                                    const resident& net, const registers& first_layer,
                                    workspace& room) const {
    const vigil::block block = team.block();
    const unsigned count = ticks.size();
    const unsigned first = team.share(units).first;
    const auto lowest = room.lowest.first(count);
    const auto upper = [&](unsigned layer) { return room.upper[layer - 1].first(count); };
    // A layer's output is the next one's input. The last takes the place of the tick's.
    const auto output = [&](unsigned layer) {
      return layer + 1 < layers ? upper(layer + 1).template part<0, units>()
                                : lowest.template part<0, units>();
    };
    const auto last_output = [&](unsigned layer) {
      return layer > 0 ? upper(layer).template part<units, units>()
                       : lowest.template part<inputs, units>();
    };

    block.copy_each(
        count * layers, [&](unsigned k) -> auto& { return last_output(k % layers)[k / layers]; },
        [&](unsigned k) -> auto& { return ticks.state(k / layers).outputs[k % layers]; });
    block.copy_each(
        count, [&](unsigned i) -> auto& { return room.cells[i]; },
        [&](unsigned i) -> auto& { return ticks.state(i).cells[team.block_index()]; });
    block.copy_each(
        count, [&](unsigned i) -> auto& { return lowest.template part<0, inputs>()[i]; },
        [&](unsigned i) -> auto& { return ticks[i].input; });

    const auto update = [&](unsigned layer) {
      return [&, layer](unsigned tick, unsigned unit, float i, float f, float g, float o) {
        const float* bias = net.biases[layer][unit - first];
        float& cell = room.cells[tick].of_layer[layer][unit - first];
        const float kept = sigmoid(f + bias[1]) * cell + sigmoid(i + bias[0]) * tanh(g + bias[2]);
        output(layer)[tick][unit] = sigmoid(o + bias[3]) * tanh(kept);
        cell = kept;
      };
    };
    first_layer.multiply(team, lowest, update(0));
    for (unsigned layer = 1; layer < layers; ++layer) {
      team.all_gather(output(layer - 1));
      net.upper[layer - 1].multiply(team, upper(layer), update(layer));
    }
    net.head.gather_and_multiply(team, output(layers - 1), [&](unsigned tick, unsigned, float sum) {
      ticks.response(tick) = sum;
    });

    // Only after a gather, when every block has read the states, may a block write its share.
    for (unsigned k = block.rank(); k < count * own_units; k += block.size()) {
      const unsigned tick = k / own_units;
      const unsigned unit = k % own_units;
      stream_state& memory = ticks.state(tick);
      for (unsigned layer = 0; layer < layers; ++layer) {
        memory.outputs[layer][first + unit] = output(layer)[tick][first + unit];
        memory.cells[team.block_index()].of_layer[layer][unit] =
            room.cells[tick].of_layer[layer][unit];
      }
    }
  }

  VIGIL_HOST_DEVICE void operator()(vigil::grid team, const SwapModel<Model>& swap, vigil::done&,
                                    resident& net, registers& first_layer) const {
    Streams{swap.model}.load(team, net, first_layer);
  }

  VIGIL_HOST_DEVICE void load(vigil::grid team, resident& net, registers& first_layer) const {
    const auto load_layer = [&](unsigned layer, auto& gates, const auto& from, unsigned below) {
      gates.load(team, [&](unsigned row, unsigned column) {
        return column < below ? from.input[row][column] : from.recurrent[row][column - below];
      });
      const unsigned first = team.share(units).first;
      for (unsigned i = team.block().rank(); i < 4 * own_units; i += team.block().size())
        net.biases[layer][i / 4][i % 4] = from.biases[i % 4 * units + first + i / 4];
    };
    const Model& model = initial_model[0];
    load_layer(0, first_layer, model.first, inputs);
    for (unsigned i = 1; i < layers; ++i)
      load_layer(i, net.upper[i - 1], model.upper[i - 1], units);
    net.head.load(team, [&](unsigned, unsigned column) { return model.head[column]; });
  }
};

}  // namespace lstm
