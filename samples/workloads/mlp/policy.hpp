#pragma once

#include <cmath>
#include <vigil/batch.hpp>
#include <vigil/matrix.hpp>

#include "mlp.hpp"

namespace mlp {

/// The network's weights on chip, and the request that swaps them.
template <unsigned Units, unsigned Blocks>
struct Weights {
  static constexpr bool runs_on_host = true;
  static constexpr unsigned grid_blocks = Blocks;
  vigil::view<const Model<Units>> initial_model;

  /// Each block keeps its share of the rows, but the first has all of the last layer's.
  struct resident {
    vigil::matrix<__half, Units, inputs, Blocks> first;
    vigil::matrix<__half, outputs, Units, 1> last;
    float biases[4][Units];
  };
  struct registers {
    vigil::register_matrix<__half, Units, Units, Blocks> second, third;
  };

  VIGIL_HOST_DEVICE void operator()(vigil::grid team, const SwapModel<Units>& swap, vigil::done&,
                                    resident& net, registers& hidden) const {
    Weights{swap.model}.load(team, net, hidden);
  }

  VIGIL_HOST_DEVICE void load(vigil::grid team, resident& net, registers& hidden) const {
    const auto load_layer = [&](auto& weights, float* biases, const auto& layer) {
      weights.load(team, [&](unsigned row, unsigned column) { return layer.weights[row][column]; });
      const vigil::block block = team.block();
      for (unsigned i = block.rank(); i < layer.rows; i += block.size())
        biases[i] = layer.biases[i];
    };
    const Model<Units>& model = initial_model[0];
    load_layer(net.first, net.biases[0], model.first);
    load_layer(hidden.second, net.biases[1], model.hidden[0]);
    load_layer(hidden.third, net.biases[2], model.hidden[1]);
    load_layer(net.last, net.biases[3], model.last);
  }
};

/// Serves one observation at a time.
template <unsigned Units, unsigned Blocks>
struct Policy : Weights<Units, Blocks> {
  using Weights<Units, Blocks>::operator();
  using typename Weights<Units, Blocks>::resident;
  using typename Weights<Units, Blocks>::registers;
  using workspace = vigil::dense_vector<__half, Units>;

  VIGIL_HOST_DEVICE void operator()(vigil::grid team, const Observation& observation, Action& out,
                                    const resident& net, const registers& hidden,
                                    workspace& x) const {
    const auto relu = [&](unsigned layer) {
      return
          [&, layer](unsigned row, float sum) { x[row] = fmaxf(sum + net.biases[layer][row], 0); };
    };
    // Each block computes its own rows of a layer, and gathers the others' for the next.
    net.first.multiply(team, observation.values, relu(0));
    hidden.second.gather_and_multiply(team, x, relu(1));
    hidden.third.gather_and_multiply(team, x, relu(2));
    net.last.gather_and_multiply(
        team, x, [&](unsigned row, float sum) { out[row] = sum + net.biases[3][row]; });
  }
};

/// Serves all the observations that are waiting in one pass, and gives the same answers.
template <unsigned Units, unsigned Blocks, unsigned MaxBatch = 48>
struct BatchPolicy : Weights<Units, Blocks> {
  using Weights<Units, Blocks>::operator();
  using typename Weights<Units, Blocks>::resident;
  using typename Weights<Units, Blocks>::registers;
  static constexpr unsigned max_batch = MaxBatch;
  using workspace = vigil::dense_vectors<__half, Units, max_batch>;

  VIGIL_HOST_DEVICE void operator()(vigil::grid team, vigil::batch<Observation> batch,
                                    const resident& net, const registers& hidden,
                                    workspace& room) const {
    const auto x = room.first(batch.size());
    const auto relu = [&](unsigned layer) {
      return [&, layer](unsigned i, unsigned row, float sum) {
        x[i][row] = fmaxf(sum + net.biases[layer][row], 0);
      };
    };
    net.first.multiply(team, batch.each(&Observation::values), relu(0));
    hidden.second.gather_and_multiply(team, x, relu(1));
    hidden.third.gather_and_multiply(team, x, relu(2));
    net.last.gather_and_multiply(team, x, [&](unsigned i, unsigned row, float sum) {
      batch.response(i)[row] = sum + net.biases[3][row];
    });
  }
};

}  // namespace mlp
