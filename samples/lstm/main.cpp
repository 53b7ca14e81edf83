// Runs a two-layer LSTM a step at a time, with weights and memory on chip, and swaps its weights.

#include <algorithm>
#include <cmath>
#include <random>
#include <vector>

#include "../sample.hpp"
#include "lstm.hpp"

namespace {

/// Two models take turns.
constexpr std::size_t swaps = 4;

template <int Inputs>
void randomise(Layer<Inputs>& layer, std::mt19937& random) {
  std::normal_distribution<float> normal{0, 1.5F / std::sqrt(float{Inputs})};
  const auto bfloat16 = [&] { return std::bit_cast<std::uint32_t>(normal(random)) >> 16; };
  for (auto& row : layer.weights) {
    for (std::uint32_t& both : row) {
      both = bfloat16();
      both |= bfloat16() << 16;
    }
  }
  for (float& bias : layer.biases) bias = normal(random);
}

/// The textbook equations in double precision.
struct ReferenceLayer {
  std::vector<double> output = std::vector<double>(units);
  std::vector<double> cell = std::vector<double>(units);

  template <int Inputs>
  void step(const Layer<Inputs>& layer, std::vector<double> inputs) {
    inputs.insert(inputs.end(), output.begin(), output.end());
    const auto gate = [&](int index) {
      double sum = layer.biases[index];
      for (int i = 0; i < Inputs; ++i) {
        sum += std::bit_cast<float>(layer.weights[i / 2][index] >> i % 2 * 16 << 16) * inputs[i];
      }
      return sum;
    };
    const auto sigmoid = [](double x) { return 1 / (1 + std::exp(-x)); };
    for (int i = 0; i < units; ++i) {
      cell[i] =
          sigmoid(gate(units + i)) * cell[i] + sigmoid(gate(i)) * std::tanh(gate(2 * units + i));
      output[i] = sigmoid(gate(3 * units + i)) * std::tanh(cell[i]);
    }
  }
};

}  // namespace

int main() {
  const vigil::device where =
      sample::choose_device("An LSTM of 2 layers of 64 units, step by step");
  const vigil::sampling plan = sample::plan(where);
  const auto model_at = [&](std::size_t step) { return step * swaps / plan.round_samples % 2; };

  std::mt19937 random{1};
  std::vector<Weights> models(2);
  for (Weights& model : models) {
    randomise(model.lower, random);
    randomise(model.upper, random);
  }
  auto resident_models = vigil::buffer<Weights>::on_device(where, models.size());
  resident_models.upload(models);

  // Twelve noisy sensors.
  std::vector<Step> steps(plan.round_samples);
  std::vector<std::vector<double>> expected;
  std::normal_distribution<float> noise{0, 0.2F};
  ReferenceLayer lower;
  ReferenceLayer upper;
  for (std::size_t t = 0; t < steps.size(); ++t) {
    for (std::size_t i = 0; i < features; ++i) {
      steps[t].input[i] = std::sin(0.02F * static_cast<float>(t * (i + 1))) + noise(random);
    }
    lower.step(models[model_at(t)].lower, {steps[t].input.begin(), steps[t].input.end()});
    upper.step(models[model_at(t)].upper, lower.output);
    expected.push_back(upper.output);
  }

  const auto measure = [&](vigil::sampler& round, auto swap_to, auto step) {
    for (std::size_t t = 0; round.more(); ++t) {
      if (t == 0 || model_at(t) != model_at(t - 1)) swap_to(model_at(t));
      const Output output = round.time([&] { return step(steps[t]); });
      vigil::sampler::check(std::ranges::equal(output, expected[t], [](float got, double exact) {
        return std::abs(got - exact) < 1e-4;
      }));
    }
  };
  const auto measure_calls = [&](vigil::sampler& round, auto network) {
    measure(
        round,
        [&](std::size_t model) {
          return network.call(SwapWeights{resident_models.view().subview(model, 1)}).value();
        },
        [&](const Step& step) { return network.call(step).value(); });
  };

  vigil::contest contest{plan};
  contest.add("vigil", [&](vigil::sampler& round) { measure_calls(round, start_network(where)); });
  if (where.is_cuda()) {
    contest.add("launch",
                [&](vigil::sampler& round) { measure_calls(round, make_network_launcher(where)); });
  }
  contest.add("cpu", [&](vigil::sampler& round) {
    const Weights* weights = nullptr;
    Memory memory{};
    measure(
        round, [&](std::size_t model) { weights = &models[model]; },
        [&](const Step& step) { return step_on_cpu(*weights, memory, step); });
  });
  sample::run_and_print(contest);
}
