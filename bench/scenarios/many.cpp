// Many requests at once: callers, bursts and streams, beside a batched graph and the CPU.

#include <fmt/format.h>

#include <atomic>

#include "../many/workloads.hpp"
#include "../terminal.hpp"
#include "scenarios.hpp"

namespace bench {
namespace {

using namespace std::chrono_literals;

struct many_sizes {
  std::vector<unsigned> clients;  ///< The last number of them also saturates the network.
  std::vector<unsigned> bursts;
  unsigned saturating_burst;
  std::vector<unsigned> streams;  ///< The last number of them also ticks at random.
  unsigned steps;
  std::vector<int> loads;
};

many_sizes sizes_for(vigil::device where) {
  if (!where.is_cuda()) return {{1, 2}, {8}, 8, {6}, 4, {1000, 1'000'000}};
  return {{1, 4, 8, 12}, {8, 32, 128}, 256,
          {64, 256},     128,          {50'000, 250'000, 1'000'000, 2'000'000, 4'000'000}};
}

/// Above this, the CPU falls so far behind that its rounds would take most of the scenario's time.
constexpr int highest_load_for_cpu = 1'000'000;

/// Each round calls `measure(round, callers)`.
template <class Measure>
std::vector<method_variant> variants_of(const workload& work, unsigned clients, Measure measure) {
  std::vector<method_variant> variants;
  variants.reserve(work.methods.size());
  for (const wide_method& method : work.methods) {
    variants.push_back(
        {method.name, [=](vigil::sampler& round) { measure(round, method.set_up(clients)); }});
  }
  return variants;
}

void measure_calls(bench_run& run, const workload& work, const std::string& remark,
                   unsigned clients = 1) {
  const subject about{"many", work.request_bytes, clients, work.name + remark};
  vigil::sampling plan = run.plan(about, 2000, 8ms);
  if (clients > 1) plan.max_pause = {};
  const auto measure = [&](vigil::sampler& round, const wide_callers& callers) {
    measure_together(round, run.where, callers, measure_caller);
  };
  run.report(measure_variants(plan, variants_of(work, clients, measure)), about);
}

void measure_saturated(bench_run& run, const batched_mlp& network, unsigned size,
                       unsigned clients) {
  const workload work = network.bursts(size, clients);
  const subject about{"many", work.request_bytes, clients, work.name + ", saturated"};
  const auto measure = [&](vigil::sampler& round, const wide_callers& callers) {
    std::atomic<std::size_t> answered{0};
    measure_together(round, run.where, callers, [&](vigil::sampler& own, wide_caller& caller) {
      std::size_t burst = 0;
      for (; own.more(); ++burst) {
        caller.before(burst);
        caller.call(burst);
        vigil::sampler::check(caller.was_right(burst));
      }
      answered += burst * size;
    });
    if (answered > 0) round.record(1e6 * round.elapsed().count() / static_cast<double>(answered));
  };
  run.report_rates(measure_variants(run.plan(about, 1, 30ms), variants_of(work, clients, measure)),
                   about);
}

void measure_mlp(bench_run& run, const many_sizes& sizes) {
  const batched_mlp network = make_batched_mlp(run.where);
  for (const unsigned clients : sizes.clients)
    measure_calls(run, network.single_calls, "", clients);
  for (const unsigned size : sizes.bursts)
    measure_calls(run, network.bursts(size, 1), fmt::format(", burst of {}", size));
  measure_saturated(run, network, sizes.saturating_burst, sizes.clients.back());
}

void measure_streams(bench_run& run, const many_sizes& sizes) {
  const lstm_streams network = make_lstm_streams(run.where, sizes.steps);
  subject of_all{};
  for (const unsigned streams : sizes.streams) {
    const workload work = network.ticks_of_all(streams);
    const std::string remark = fmt::format(", {} streams", streams);
    measure_calls(run, work, remark);
    of_all = {"many", work.request_bytes, 1, work.name + remark};
  }

  for (const int per_second : sizes.loads) {
    subject about = of_all;
    about.condition += fmt::format(", {} due a second", per_second);
    constexpr std::chrono::milliseconds round_time = 10ms;
    std::vector<method_variant> variants =
        network.random_ticks({sizes.streams.back(), per_second, round_time});
    if (per_second > highest_load_for_cpu)
      std::erase_if(variants, [](const method_variant& each) { return each.method == "cpu"; });
    run.report_under_load(measure_variants(run.plan(about, 1, round_time), variants), about,
                          per_second);
  }
}

void measure_trees(bench_run& run) {
  measure_calls(run, trees_workload(run.where, 256)(1), "");
  if (!run.where.is_cuda() || interrupted) return;
  const forest_workload middle = trees_workload(run.where, 1024);
  for (const unsigned clients : {1, 8}) measure_calls(run, middle(clients), "", clients);
  if (!interrupted) measure_calls(run, trees_workload(run.where, 4096)(1), "");
}

}  // namespace

void run_many(bench_run& run) {
  const many_sizes sizes = sizes_for(run.where);
  measure_mlp(run, sizes);
  if (!interrupted) measure_streams(run, sizes);
  if (!interrupted) measure_trees(run);
}

}  // namespace bench
