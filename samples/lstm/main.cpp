// Runs an LSTM a step at a time, with its weights and memory on many SMs, and swaps its weights.

#include <vector>

#include "../sample.hpp"
#include "../workloads/lstm/cpu.hpp"
#include "../workloads/lstm/reference.hpp"

namespace {

using Model = lstm::SampleModel;
using Step = lstm::Step<Model>;

/// Two models take turns.
constexpr std::size_t swaps = 4;

}  // namespace

int main() try {
  const vigil::device where =
      sample::choose_device("An LSTM of 192 inputs and 3 layers of 160 units, step by step");
  vigil::sampling plan = sample::plan(where);
  plan.round_samples = std::min<std::size_t>(plan.round_samples, 1000);
  // The recurrent products are done in the pause.
  plan.min_pause = std::chrono::microseconds{10};
  const auto model_at = [&](std::size_t step) { return step * swaps / plan.round_samples % 2; };

  std::mt19937 random{1};
  std::vector<Model> models(2);
  for (Model& model : models) lstm::randomise(model, random);
  auto on_device = vigil::buffer<Model>::on_device(where, models.size());
  on_device.upload(models);

  std::vector<Step> steps;
  std::vector<float> expected;
  lstm::Reference<Model> reference;
  for (std::size_t t = 0; t < plan.round_samples; ++t) {
    steps.push_back(lstm::random_step<Model>(random));
    expected.push_back(reference.step(models[model_at(t)], steps[t]));
  }

  // `before_step` is not timed.
  const auto measure = [&](vigil::sampler& round, auto before_step, auto step) {
    for (std::size_t t = 0; round.more(); ++t) {
      before_step(t);
      vigil::sampler::check(lstm::is_close(round.time([&] { return step(t); }), expected[t]));
    }
  };
  const auto measure_calls = [&](vigil::sampler& round, auto network) {
    const auto swap_if_due = [&](std::size_t t) {
      if (t == 0 || model_at(t) == model_at(t - 1)) return;
      network.call(lstm::SwapModel<Model>{on_device.view().subview(model_at(t), 1)}).value();
    };
    measure(round, swap_if_due, [&](std::size_t t) { return network.call(steps[t]).value(); });
  };

  vigil::buffer<std::byte> room;
  vigil::contest contest{plan};
  contest.add("vigil", [&](vigil::sampler& round) {
    measure_calls(round, lstm::start_network(where, on_device.view(), room));
  });
  if (where.is_cuda()) {
    contest.add("launch", [&](vigil::sampler& round) {
      measure_calls(round, lstm::make_network_launcher(where, on_device.view(), room));
    });
  }
  for (const unsigned threads : sample::thread_counts()) {
    contest.add("cpu", [&, threads](vigil::sampler& round) {
      lstm::CpuNetwork<Model> network{threads};
      measure(
          round, [&](std::size_t t) { network.prepare(models[model_at(t)]); },
          [&](std::size_t t) { return network.step(models[model_at(t)], steps[t]); });
    });
  }
  sample::run_and_print(contest);
} catch (const vigil::error& refusal) {
  return sample::report(refusal);
}
