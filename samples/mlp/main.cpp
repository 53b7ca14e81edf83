// Runs a four-layer network whose weights stay on many SMs, and swaps them while it serves.

#include <algorithm>
#include <cmath>
#include <random>
#include <vector>

#include "../sample.hpp"
#include "mlp.hpp"

namespace {

constexpr std::size_t observations = 16;
/// Two models take turns.
constexpr std::size_t swaps = 4;

template <unsigned Rows, unsigned Columns>
void randomise(Layer<Rows, Columns>& layer, std::mt19937& random) {
  std::normal_distribution<float> normal{0, std::sqrt(2.0F / Columns)};
  for (auto& row : layer.weights) std::ranges::generate(row, [&] { return normal(random); });
  std::ranges::generate(layer.biases, [&] { return normal(random); });
}

template <unsigned Rows, unsigned Columns>
std::vector<double> run_reference(const Layer<Rows, Columns>& layer,
                                  const std::vector<double>& in) {
  std::vector<double> out(layer.biases, layer.biases + Rows);
  for (unsigned row = 0; row < Rows; ++row) {
    for (unsigned i = 0; i < Columns; ++i) out[row] += __half2float(layer.weights[row][i]) * in[i];
    if (Rows == units) out[row] = std::max(out[row], 0.0);
  }
  return out;
}

std::vector<double> act_exactly(const Model& model, const Observation& observation) {
  std::vector<double> values;
  for (const __half value : observation.values) values.push_back(__half2float(value));
  values = run_reference(model.first, values);
  for (const auto& layer : model.hidden) values = run_reference(layer, values);
  return run_reference(model.last, values);
}

}  // namespace

int main() {
  const vigil::device where = sample::choose_device("A network of 192, 512, 512, 512 and 24 units");
  const vigil::sampling plan = sample::plan(where);
  const auto model_at = [&](std::size_t step) { return step * swaps / plan.round_samples % 2; };

  std::mt19937 random{1};
  std::vector<Model> models(2);
  for (Model& model : models) {
    randomise(model.first, random);
    for (auto& layer : model.hidden) randomise(layer, random);
    randomise(model.last, random);
  }
  auto on_device = vigil::buffer<Model>::on_device(where, models.size());
  on_device.upload(models);

  std::vector<Observation> seen(observations);
  std::vector<std::vector<double>> expected[2];
  std::normal_distribution<float> normal;
  for (Observation& observation : seen) {
    std::ranges::generate(observation.values, [&] { return normal(random); });
    for (const int i : {0, 1}) expected[i].push_back(act_exactly(models[i], observation));
  }

  const auto measure = [&](vigil::sampler& round, auto swap_to, auto act) {
    // Half precision has three digits.
    const auto close = [](__half got, double exact) {
      return std::abs(__half2float(got) - exact) < 0.01;
    };
    for (std::size_t t = 0; round.more(); ++t) {
      if (t > 0 && model_at(t) != model_at(t - 1)) swap_to(model_at(t));
      const Action action = round.time([&] { return act(seen[t % observations]); });
      vigil::sampler::check(
          std::ranges::equal(action, expected[model_at(t)][t % observations], close));
    }
  };
  const auto measure_calls = [&](vigil::sampler& round, auto policy) {
    measure(
        round,
        [&](std::size_t model) {
          policy.call(SwapModel{on_device.view().subview(model, 1)}).value();
        },
        [&](const Observation& observation) { return policy.call(observation).value(); });
  };

  vigil::contest contest{plan};
  contest.add("vigil", [&](vigil::sampler& round) {
    measure_calls(round, start_policy(where, on_device.view()));
  });
  if (where.is_cuda()) {
    contest.add("launch", [&](vigil::sampler& round) {
      measure_calls(round, make_policy_launcher(where, on_device.view()));
    });
  }
  contest.add("cpu", [&](vigil::sampler& round) {
    const Model* current = models.data();
    measure(
        round, [&](std::size_t model) { current = &models[model]; },
        [&](const Observation& observation) { return act_on_cpu(*current, observation); });
  });
  sample::run_and_print(contest);
}
