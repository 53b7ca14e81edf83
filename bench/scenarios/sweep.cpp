// One caller on every team, size and number of channels, to find what the other scenarios miss.

#include <fmt/format.h>

#include "../methods/baselines.hpp"
#include "../report/sweep_verdict.hpp"
#include "../terminal.hpp"
#include "../wide/workload.hpp"
#include "scenarios.hpp"

namespace bench {
namespace {

using namespace std::chrono_literals;

/// Returns the latency of `graph`, if there is a GPU.
std::optional<double> measure_baselines(bench_run& run, std::size_t size) {
  if (!run.where.is_cuda()) return {};
  const subject about{"sweep", size};
  vigil::contest contest{run.plan(about, 1000, 10ms)};
  add_launches(contest, run.where, size);
  for (const vigil::latency& method : run.report(contest.run(), about)) {
    if (method.method == "graph") return method.p50_us;
  }
  return {};
}

}  // namespace

void run_sweep(bench_run& run) {
  std::vector<sweep_cell> cells;
  for (const std::vector<workload>& teams : team_workloads(run.where)) {
    const std::size_t size = teams[0].request_bytes;
    const std::optional<double> graph_us = measure_baselines(run, size);
    for (const workload& work : teams) {
      for (const unsigned channels : {1, 4, 32}) {
        const subject about{"sweep", size, 1, fmt::format("{}, channels {}", work.name, channels)};
        vigil::contest contest{run.plan(about, 2000, 15ms)};
        contest.add("vigil", [&](vigil::sampler& round) {
          measure_one_of(round, work.methods[0].set_up(channels));
        });
        for (const vigil::latency& measured : contest.run()) {
          cells.push_back({work.name, size, channels, measured.p50_us, graph_us});
          run.document["results"].push_back(latency_result(about, measured));
        }
      }
    }
  }

  say(fmt::format("\nsweep: one caller, each way\n{:<10} {:>6} {:>9} {:>7}\n", "team", "bytes",
                  "channels", "p50"));
  for (const sweep_cell& cell : cells) {
    const std::string fault = judge_cell(cell, cells);
    say(fmt::format("{:<10} {:6} {:9} {:7.2f}{}{}\n", cell.team, cell.bytes, cell.channels,
                    cell.p50_us, fault.empty() ? "" : "  !! ", fault));
  }
}

}  // namespace bench
