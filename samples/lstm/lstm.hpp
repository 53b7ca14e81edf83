#pragma once

#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <vigil/vigil.hpp>

inline constexpr int features = 12;
inline constexpr int units = 64;
/// The input, forget, candidate and output gates of every unit, in that order.
inline constexpr int gates = 4 * units;

/// Its inputs are the layer's below, then its own last output.
template <int Inputs>
struct Layer {
  /// Two bfloat16 weights in each word, the even input's in the low half.
  std::uint32_t weights[Inputs / 2][gates];
  float biases[gates];

  [[nodiscard]] VIGIL_HOST_DEVICE float weigh_pair(int pair, int gate, const float* inputs) const {
    const std::uint32_t both = weights[pair][gate];
    return std::bit_cast<float>(both << 16) * inputs[2 * pair] +
           std::bit_cast<float>(both & 0xffff0000U) * inputs[2 * pair + 1];
  }
};

struct alignas(16) Weights {
  Layer<features + units> lower;
  Layer<units + units> upper;
};

/// What a network remembers between steps.
struct alignas(16) Memory {
  /// The step's features, then each layer's output, so that a layer's inputs lie side by side.
  float signals[features + 2 * units];
  float cells[2][units];
  float gate_sums[gates];

  /// Once the layer's `gate_sums` are known.
  VIGIL_HOST_DEVICE void update(int layer, int unit) {
    const auto sigmoid = [](float x) { return 1 / (1 + expf(-x)); };
    const auto squash = [&](float x) { return 2 * sigmoid(2 * x) - 1; };
    const float cell = sigmoid(gate_sums[units + unit]) * cells[layer][unit] +
                       sigmoid(gate_sums[unit]) * squash(gate_sums[2 * units + unit]);
    cells[layer][unit] = cell;
    signals[features + layer * units + unit] = sigmoid(gate_sums[3 * units + unit]) * squash(cell);
  }
};

using Output = std::array<float, units>;

/// Both requests change only the state, so neither needs the release fence.
struct Step {
  std::array<float, features> input;
  using response = Output;
  static constexpr bool reply_only = true;
};

/// Takes effect between two steps, and keeps the memory.
struct SwapWeights {
  vigil::view<const Weights> weights;
  using response = vigil::done;
  static constexpr bool reply_only = true;
};

vigil::runtime<Step, SwapWeights> start_network(vigil::device where);
vigil::launcher<Step, SwapWeights> make_network_launcher(vigil::device gpu);
Output step_on_cpu(const Weights& weights, Memory& memory, const Step& step);
