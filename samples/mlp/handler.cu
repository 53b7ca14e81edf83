#include <cmath>
#include <vigil/matrix.hpp>
#include <vigil/start.hpp>

#include "mlp.hpp"

namespace {

struct Policy {
  static constexpr bool runs_on_host = true;
  static constexpr unsigned grid_blocks = 16;
  vigil::view<const Model> initial_model;

  template <unsigned Rows, unsigned Columns>
  struct ResidentLayer {
    vigil::matrix<__half, Rows, Columns, grid_blocks> weights;
    float biases[Rows];

    VIGIL_HOST_DEVICE void load(vigil::grid team, const Layer<Rows, Columns>& layer) {
      weights.load(team, [&](unsigned row, unsigned column) { return layer.weights[row][column]; });
      const vigil::block block = team.block();
      for (unsigned i = block.rank(); i < Rows; i += block.size()) biases[i] = layer.biases[i];
    }
  };

  /// Each block keeps a 16th of the rows in its shared memory.
  struct resident {
    ResidentLayer<units, inputs> first;
    ResidentLayer<units, units> hidden[2];
    ResidentLayer<outputs, units> last;

    VIGIL_HOST_DEVICE void load(vigil::grid team, const Model& model) {
      first.load(team, model.first);
      for (int i = 0; i < 2; ++i) hidden[i].load(team, model.hidden[i]);
      last.load(team, model.last);
    }
  };

  struct block_state {
    vigil::dense_vector<__half, units> activations;
  };

  VIGIL_HOST_DEVICE void load(vigil::grid team, resident& net) const {
    net.load(team, initial_model[0]);
  }

  VIGIL_HOST_DEVICE void operator()(vigil::grid team, const Observation& observation, Action& out,
                                    const resident& net, block_state& own) const {
    // Each block computes its own rows of a layer, and gathers the others' for the next.
    auto& x = own.activations;
    net.first.weights.multiply(team, observation.values, [&](unsigned row, float sum) {
      x[row] = fmaxf(sum + net.first.biases[row], 0);
    });
    for (const auto& layer : net.hidden) {
      layer.weights.gather_and_multiply(
          team, x, [&](unsigned row, float sum) { x[row] = fmaxf(sum + layer.biases[row], 0); });
    }
    net.last.weights.gather_and_multiply(
        team, x, [&](unsigned row, float sum) { out[row] = sum + net.last.biases[row]; });
  }

  VIGIL_HOST_DEVICE void operator()(vigil::grid team, const SwapModel& swap, vigil::done&,
                                    resident& net) const {
    net.load(team, swap.model[0]);
  }
};

}  // namespace

vigil::runtime<Observation, SwapModel> start_policy(vigil::device where,
                                                    vigil::view<const Model> model) {
  return vigil::start<Observation, SwapModel>(where, Policy{model});
}

vigil::launcher<Observation, SwapModel> make_policy_launcher(vigil::device gpu,
                                                             vigil::view<const Model> model) {
  return vigil::make_launcher<Observation, SwapModel>(gpu, Policy{model},
                                                      {.timeout = vigil::no_timeout});
}
