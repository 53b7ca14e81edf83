// Runs an LSTM for each of 256 symbols on one set of weights. While it serves, it swaps the weights
// and resets one symbol.

#include <vector>

#include "../sample.hpp"
#include "../workloads/lstm/cpu.hpp"
#include "../workloads/lstm/reference.hpp"
#include "streams.hpp"

namespace {

using streams::Model;
using streams::Tick;

/// The reference is slow, so symbols share histories. The first has one of its own, and is reset.
constexpr unsigned histories = 4;
constexpr unsigned reset_symbol = 0;
unsigned history_of(unsigned symbol) {
  return symbol == reset_symbol ? 0 : 1 + symbol % (histories - 1);
}

struct Moment {
  lstm::Step<Model> step;
  float expected;
};

}  // namespace

int main() try {
  const vigil::device where =
      sample::choose_device("An LSTM of 3 layers of 160 units for each symbol, a tick of all");
  const unsigned symbols = where.is_cuda() ? 256 : 6;
  vigil::sampling plan = sample::plan(where);
  plan.round_samples = where.is_cuda() ? 60 : 6;
  plan.round_time = std::chrono::seconds{60};  // Every round gets as far as the swap and the reset.
  const std::size_t swap_at = plan.round_samples / 3;
  const std::size_t reset_at = 2 * swap_at;

  std::mt19937 random{1};
  std::vector<Model> models(2);
  for (Model& model : models) lstm::randomise(model, random);
  auto on_device = vigil::buffer<Model>::on_device(where, models.size());
  on_device.upload(models);

  std::vector<Moment> moments[histories];
  for (unsigned history = 0; history < histories; ++history) {
    lstm::Reference<Model> reference;
    for (std::size_t t = 0; t < plan.round_samples; ++t) {
      if (t == reset_at && history == history_of(reset_symbol)) reference = {};
      const lstm::Step<Model> step = lstm::random_step<Model>(random);
      moments[history].push_back({step, reference.step(models[t < swap_at ? 0 : 1], step)});
    }
  }

  std::vector<Tick> ticks(symbols);
  std::vector<float> answers(symbols);
  const auto measure = [&](vigil::sampler& round, auto swap, auto reset, auto tick_all) {
    for (std::size_t t = 0; round.more(); ++t) {
      if (t == swap_at) swap();
      if (t == reset_at) reset();
      for (unsigned i = 0; i < symbols; ++i) ticks[i] = {i, moments[history_of(i)][t].step.input};
      round.time(tick_all);
      for (unsigned i = 0; i < symbols; ++i)
        vigil::sampler::check(lstm::is_close(answers[i], moments[history_of(i)][t].expected));
    }
  };

  vigil::contest contest{plan};
  contest.add("vigil", [&](vigil::sampler& round) {
    const auto network = streams::start_network(where, on_device.view(), symbols);
    const auto keep = [&](const vigil::completion<Tick>& done) { answers[done.tag()] = *done; };
    measure(
        round, [&] { network.call(streams::SwapModel{on_device.view().subview(1, 1)}).value(); },
        [&] { network.call(streams::Reset{reset_symbol}).value(); },
        [&] { vigil::sampler::check(network.call_all(ticks, keep) == vigil::status::ok); });
  });
  for (const sample::thread_split split : sample::thread_splits()) {
    contest.add("cpu", [&, split](vigil::sampler& round) {
      lstm::CpuStreams<Model> network{symbols, split};
      const Model* current = models.data();
      measure(
          round, [&] { current = &models[1]; }, [&] { network.reset(reset_symbol); },
          [&] { network.step(*current, ticks, answers); });
    });
  }
  sample::run_and_print(contest);
} catch (const vigil::error& refusal) {
  return sample::report(refusal);
}
