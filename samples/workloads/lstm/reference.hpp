#pragma once

#include <algorithm>
#include <cmath>
#include <random>
#include <vector>

#include "lstm.hpp"

// Random networks, and what they must answer.
namespace lstm {

template <class Model>
void randomise(Model& model, std::mt19937& random) {
  const auto fill = [&](auto& row, float scale) {
    const float limit = scale / std::sqrt(static_cast<float>(std::size(row)));
    std::uniform_real_distribution<float> uniform{-limit, limit};
    std::ranges::generate(row, [&] { return uniform(random); });
  };
  const auto fill_layer = [&](auto& layer) {
    for (auto& row : layer.input) fill(row, 5);
    for (auto& row : layer.recurrent) fill(row, 2);
    fill(layer.biases, 10);
  };
  fill_layer(model.first);
  for (auto& layer : model.upper) fill_layer(layer);
  fill(model.head, 5);
}

template <class Model>
Step<Model> random_step(std::mt19937& random) {
  Step<Model> made{};
  std::normal_distribution<float> normal;
  std::ranges::generate(made.input, [&] { return normal(random); });
  return made;
}

/// The textbook equations.
template <class Model>
class Reference {
 public:
  float step(const Model& model, const Step<Model>& request) {
    run_layer(0, model.first, std::vector<float>(request.input.begin(), request.input.end()));
    for (unsigned i = 1; i < Model::layers; ++i) run_layer(i, model.upper[i - 1], outputs_[i - 1]);
    return dot(model.head, outputs_[Model::layers - 1]);
  }

 private:
  using table = std::vector<std::vector<float>>;

  static float dot(const __half* weights, const std::vector<float>& x) {
    float sum = 0;
    for (std::size_t i = 0; i < x.size(); ++i) sum += __half2float(weights[i]) * x[i];
    return sum;
  }

  template <class Layer>
  void run_layer(unsigned index, const Layer& layer, const std::vector<float>& in) {
    const std::vector<float> last = outputs_[index];
    for (unsigned i = 0; i < Model::units; ++i) {
      const auto gate = [&](unsigned k) {
        const unsigned row = k * Model::units + i;
        return layer.biases[row] + dot(layer.input[row], in) + dot(layer.recurrent[row], last);
      };
      const auto logistic = [](float x) { return 1 / (1 + std::exp(-x)); };
      float& cell = cells_[index][i];
      cell = logistic(gate(1)) * cell + logistic(gate(0)) * std::tanh(gate(2));
      outputs_[index][i] = logistic(gate(3)) * std::tanh(cell);
    }
  }

  table outputs_{Model::layers, std::vector<float>(Model::units)};
  table cells_ = outputs_;
};

/// The outputs between layers are halves, which have three digits.
inline bool is_close(float answer, float exact) { return std::abs(answer - exact) < 0.005F; }

}  // namespace lstm
