#pragma once

#include <algorithm>
#include <cmath>
#include <random>
#include <vector>

#include "mlp.hpp"

// Random networks, and what they must answer.
namespace mlp {

template <unsigned Units>
void randomise(Model<Units>& model, std::mt19937& random) {
  const auto fill = [&]<unsigned Rows, unsigned Columns>(Layer<Rows, Columns>& layer) {
    std::normal_distribution<float> normal{0, std::sqrt(2.0F / Columns)};
    for (auto& row : layer.weights) std::ranges::generate(row, [&] { return normal(random); });
    std::ranges::generate(layer.biases, [&] { return normal(random); });
  };
  fill(model.first);
  for (auto& layer : model.hidden) fill(layer);
  fill(model.last);
}

inline Observation random_observation(std::mt19937& random) {
  Observation made{};
  std::normal_distribution<float> normal;
  std::ranges::generate(made.values, [&] { return normal(random); });
  return made;
}

template <unsigned Units>
std::vector<float> act_exactly(const Model<Units>& model, const Observation& observation) {
  std::vector<float> values(observation.values.begin(), observation.values.end());
  const auto run = [&]<unsigned Rows, unsigned Columns>(const Layer<Rows, Columns>& layer) {
    std::vector<float> out(layer.biases, layer.biases + Rows);
    for (unsigned row = 0; row < Rows; ++row) {
      for (unsigned i = 0; i < Columns; ++i)
        out[row] += __half2float(layer.weights[row][i]) * values[i];
      if (Rows == Units) out[row] = std::max(out[row], 0.0F);
    }
    values = out;
  };
  run(model.first);
  for (const auto& layer : model.hidden) run(layer);
  run(model.last);
  return values;
}

/// Half precision has three digits.
inline bool is_close(const Action& action, const std::vector<float>& exact) {
  return std::ranges::equal(action, exact, [](__half got, float wanted) {
    return std::abs(__half2float(got) - wanted) < 0.01F;
  });
}

}  // namespace mlp
