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

/// The logistic function for a `slope` of 1, and tanh for 2.
VIGIL_HOST_DEVICE inline float squash(float x, float slope) {
#ifdef __CUDA_ARCH__
  return __fdividef(slope, 1 + __expf(-slope * x)) - (slope - 1);
#else
  return slope / (1 + expf(-slope * x)) - (slope - 1);
#endif
}

VIGIL_HOST_DEVICE inline float activate(int gate, float sum) {
  return squash(sum, gate / units == 2 ? 2 : 1);
}

/// Its inputs are the layer's below, then its own last output.
template <int Inputs>
struct Layer {
  /// Two bfloat16 weights in each word, the even input's in the low half.
  std::uint32_t weights[Inputs / 2][gates];
  float biases[gates];

  /// Adds two inputs' part in a gate to `sum`.
  [[nodiscard]] VIGIL_HOST_DEVICE float add_pair(float sum, int pair, int gate,
                                                 const float* inputs) const {
    const std::uint32_t both = weights[pair][gate];
    return sum + std::bit_cast<float>(both << 16) * inputs[2 * pair] +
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
  float activations[gates];

  /// Once the layer's `activations` are known.
  VIGIL_HOST_DEVICE void update(int layer, int unit) {
    const float cell = activations[units + unit] * cells[layer][unit] +
                       activations[unit] * activations[2 * units + unit];
    cells[layer][unit] = cell;
    signals[features + layer * units + unit] = activations[3 * units + unit] * squash(cell, 2);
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
