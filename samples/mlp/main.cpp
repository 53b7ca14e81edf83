// Runs a four-layer network whose weights stay on many SMs, and swaps them while it serves. Then
// it sends bursts, which the same handler answers in batches.

#include <algorithm>
#include <vector>

#include "../sample.hpp"
#include "../workloads/mlp/cpu.hpp"
#include "../workloads/mlp/reference.hpp"

namespace {

using Model = mlp::Model<mlp::sample_units>;
using mlp::Observation;

constexpr std::size_t observations = 32;
/// Two models take turns.
constexpr std::size_t swaps = 4;

}  // namespace

int main() try {
  const vigil::device where = sample::choose_device("A network of 192, 512, 512, 512 and 24 units");
  const vigil::sampling plan = sample::plan(where);
  const auto model_at = [&](std::size_t step) { return step * swaps / plan.round_samples % 2; };

  std::mt19937 random{1};
  std::vector<Model> models(2);
  for (Model& model : models) mlp::randomise(model, random);
  auto on_device = vigil::buffer<Model>::on_device(where, models.size());
  on_device.upload(models);

  std::vector<Observation> seen(observations);
  std::vector<std::vector<float>> expected[2];
  for (Observation& observation : seen) {
    observation = mlp::random_observation(random);
    for (const int i : {0, 1}) expected[i].push_back(act_exactly(models[i], observation));
  }

  const auto measure = [&](vigil::sampler& round, auto swap_to, auto act) {
    for (std::size_t t = 0; round.more(); ++t) {
      if (t > 0 && model_at(t) != model_at(t - 1)) swap_to(model_at(t));
      const mlp::Action action = round.time([&] { return act(seen[t % observations]); });
      vigil::sampler::check(mlp::is_close(action, expected[model_at(t)][t % observations]));
    }
  };
  const auto measure_calls = [&](vigil::sampler& round, auto policy) {
    measure(
        round,
        [&](std::size_t model) {
          policy.call(mlp::SwapModel<mlp::sample_units>{on_device.view().subview(model, 1)})
              .value();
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
  for (const unsigned threads : sample::thread_counts()) {
    contest.add("cpu", [&, threads](vigil::sampler& round) {
      const Model* current = models.data();
      measure(
          round, [&](std::size_t model) { current = &models[model]; },
          [&](const Observation& observation) {
            return act_on_cpu(*current, observation, threads);
          });
    });
  }
  sample::run_and_print(contest);

  std::printf("A burst of %zu observations\n", observations);
  std::vector<mlp::Action> actions(observations);
  const auto measure_bursts = [&](vigil::sampler& round, auto act_on_all) {
    while (round.more()) {
      // In a new order, so that an answer from the last burst would be wrong.
      std::ranges::rotate(seen, seen.begin() + 1);
      std::ranges::rotate(expected[0], expected[0].begin() + 1);
      round.time(act_on_all);
      vigil::sampler::check(std::ranges::equal(actions, expected[0], mlp::is_close));
    }
  };

  vigil::contest bursts{{.rounds = plan.rounds, .round_samples = 200}};
  bursts.add("vigil", [&](vigil::sampler& round) {
    const auto policy = start_policy(where, on_device.view());
    const auto keep = [&](const vigil::completion<Observation>& done) {
      actions[done.tag()] = *done;
    };
    measure_bursts(
        round, [&] { vigil::sampler::check(policy.call_all(seen, keep) == vigil::status::ok); });
  });
  for (const sample::thread_split split : sample::thread_splits()) {
    bursts.add("cpu", [&, split](vigil::sampler& round) {
      mlp::CpuBatches<mlp::sample_units> policy{split};
      measure_bursts(round, [&] { policy.act(models[0], seen, actions); });
    });
  }
  sample::run_and_print(bursts);
} catch (const vigil::error& refusal) {
  return sample::report(refusal);
}
