// A long run at a fixed rate, beside a thread that keeps the same rate and does nothing else.

#include <fmt/format.h>

#include <future>

#include "../terminal.hpp"
#include "../wide/workload.hpp"
#include "scenarios.hpp"

namespace bench {
namespace {

using namespace std::chrono_literals;

/// Runs a round for each second, because one long round would move its samples while it is timed.
vigil::latency sustain(const bench_run& run, int per_second, const char* method,
                       const vigil::contest::round& measure) {
  // A round that falls behind still takes all its samples, so that no stall goes uncounted.
  const vigil::sampling plan{.round_samples = static_cast<std::size_t>(per_second),
                             .round_time = 24h,
                             .interval = std::chrono::nanoseconds{1s} / per_second,
                             .cancelled = &interrupted};
  std::vector<vigil::sampler> rounds;
  const auto began = std::chrono::steady_clock::now();
  while (!interrupted && std::chrono::steady_clock::now() - began < run.long_run_time) {
    measure(rounds.emplace_back(plan));
  }
  return vigil::summarise(method, rounds);
}

}  // namespace

void run_sustained(bench_run& run) {
  const int per_second = run.where.is_cuda() ? 10'000 : 100;
  const workload network = mlp_workload(run.where, 512);
  const subject about{"sustained", network.request_bytes, 1,
                      fmt::format("{}, {} due a second", network.name, per_second)};
  const wide_callers callers = network.methods[0].set_up(1);

  auto noise = std::async(std::launch::async, [&] {
    return sustain(run, per_second, "host-noise", [](vigil::sampler& round) {
      while (round.more()) round.time([] {});
    });
  });
  double seconds = 0;
  const vigil::latency served = sustain(run, per_second, "vigil", [&](vigil::sampler& round) {
    show_progress("sustained", seconds++ / run.long_run_time.count());
    measure_caller(round, *callers[0]);
  });
  const std::vector methods{served, noise.get()};
  if (methods[0].samples == 0 || methods[1].samples == 0) return;

  // The usual table would name the noise as the faster method.
  say(fmt::format("\nsustained: {}, for {:.0f} s\n{:<12} {:>9} {:>9} {:>9} {:>9} {:>9}\n",
                  about.condition, seconds, "µs", "p50", "p99", "p99.9", "p99.99", "max"));
  for (const vigil::latency& method : methods) {
    say(fmt::format("{:<12} {:9.2f} {:9.2f} {:9.2f} {:9.1f} {:9.1f}\n", method.method,
                    method.p50_us, method.p99_us, method.p999_us, method.p9999_us, method.max_us));
    run.document["results"].push_back(latency_result(about, method));
    run.latest(method.method)
        .update({{"p9999_us", method.p9999_us},
                 {"offered_per_s", per_second},
                 {"achieved_per_s", method.samples_per_s}});
  }
}

}  // namespace bench
