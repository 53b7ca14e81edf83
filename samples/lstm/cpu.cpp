#include <algorithm>

#include "lstm.hpp"

namespace {

template <int Inputs>
void run_layer(int index, const Layer<Inputs>& layer, const float* inputs, Memory& memory) {
  // A unit's worth of sums at a time stays in registers.
  for (int first = 0; first < gates; first += units) {
    float sums[units];
    std::copy_n(layer.biases + first, units, sums);
    for (int pair = 0; pair < Inputs / 2; ++pair) {
      for (int i = 0; i < units; ++i) sums[i] = layer.add_pair(sums[i], pair, first + i, inputs);
    }
    for (int i = 0; i < units; ++i) memory.activations[first + i] = activate(first, sums[i]);
  }
  for (int unit = 0; unit < units; ++unit) memory.update(index, unit);
}

}  // namespace

// One core: a step is too short to share.
[[gnu::flatten]] Output step_on_cpu(const Weights& weights, Memory& memory, const Step& step) {
  std::ranges::copy(step.input, memory.signals);
  run_layer(0, weights.lower, memory.signals, memory);
  run_layer(1, weights.upper, memory.signals + features, memory);
  Output out;
  std::copy_n(memory.signals + features + units, units, out.begin());
  return out;
}
