#include <vigil/start.hpp>

#include "lstm.hpp"

namespace {

struct Network {
  static constexpr bool runs_on_host = true;

  /// 106 KiB, which stay in the SM's shared memory.
  struct state {
    Weights weights;
    Memory memory;
  };

  VIGIL_HOST_DEVICE void operator()(vigil::block team, const Step& step, Output& out,
                                    state& net) const {
    float* signals = net.memory.signals;
    for (unsigned i = team.rank(); i < features; i += team.size()) signals[i] = step.input[i];
    team.sync();
    run_layer(team, 0, net.weights.lower, signals, net.memory);
    run_layer(team, 1, net.weights.upper, signals + features, net.memory);
    for (unsigned i = team.rank(); i < units; i += team.size())
      out[i] = signals[features + units + i];
  }

  VIGIL_HOST_DEVICE void operator()(vigil::block team, const SwapWeights& swap, vigil::done&,
                                    state& net) const {
    const auto* source = reinterpret_cast<const std::uint32_t*>(swap.weights.data());
    auto* target = reinterpret_cast<std::uint32_t*>(&net.weights);
    for (unsigned i = team.rank(); i < sizeof(Weights) / 4; i += team.size()) target[i] = source[i];
  }

  template <int Inputs>
  static VIGIL_HOST_DEVICE void run_layer(vigil::block team, int index, const Layer<Inputs>& layer,
                                          const float* inputs, Memory& memory) {
    const auto rank = static_cast<int>(team.rank());
    const auto size = static_cast<int>(team.size());
    for (int gate = rank; gate < gates; gate += size) {
      // Two sums, so that neither waits for its last addition.
      float even = layer.biases[gate];
      float odd = 0;
#ifdef __CUDA_ARCH__
#pragma unroll
#endif
      for (int pair = 0; pair < Inputs / 2; pair += 2) {
        even = layer.add_pair(even, pair, gate, inputs);
        odd = layer.add_pair(odd, pair + 1, gate, inputs);
      }
      memory.activations[gate] = activate(gate, even + odd);
    }
    team.sync();
    for (int unit = rank; unit < units; unit += size) memory.update(index, unit);
    team.sync();
  }
};

}  // namespace

vigil::runtime<Step, SwapWeights> start_network(vigil::device where) {
  return vigil::start<Step, SwapWeights>(where, Network{});
}

vigil::launcher<Step, SwapWeights> make_network_launcher(vigil::device gpu) {
  return vigil::make_launcher<Step, SwapWeights>(gpu, Network{}, {.timeout = vigil::no_timeout});
}
