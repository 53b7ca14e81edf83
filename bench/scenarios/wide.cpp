// Real work on many SMs, beside the same device code by launch, and the CPU.

#include <thread>

#include "../terminal.hpp"
#include "../wide/workload.hpp"
#include "handovers.hpp"
#include "scenarios.hpp"

namespace bench {
namespace {

using namespace std::chrono_literals;

struct wide_setting {
  std::string remark{};
  unsigned clients = 1;
  unsigned channels = 0;  ///< For Vigil, if it has more than its one client.
  bool back_to_back = false;
  std::chrono::nanoseconds min_pause{};
  std::function<void()> neighbour_unit{};
};

void measure_workload(bench_run& run, const workload& work, const wide_setting& setting = {}) {
  const subject about{"wide", work.request_bytes, setting.clients, work.name + setting.remark};
  vigil::sampling plan = run.plan(about, 2000, 20ms);
  plan.min_pause = setting.min_pause;
  if (setting.back_to_back) plan.max_pause = {};
  vigil::contest contest{plan};
  for (const wide_method& method : work.methods) {
    contest.add(method.name, [&](vigil::sampler& round) {
      if (setting.channels != 0 && method.name == "vigil")
        return measure_one_of(round, method.set_up(setting.channels));
      const wide_callers callers = method.set_up(setting.clients);
      std::optional<neighbour> other;
      if (setting.neighbour_unit) {
        other.emplace(run.where, setting.neighbour_unit);
        while (other->units() == 0) std::this_thread::yield();
      }
      measure_together(round, run.where, callers, measure_caller);
    });
  }
  run.report(contest.run(), about);
}

void measure_at_handovers(bench_run& run, const workload& work) {
  const subject about{"wide", work.request_bytes, 1, work.name + ", at a handover"};
  vigil::contest contest{run.plan(about, 2000, 60ms)};
  contest.add("vigil", [&](vigil::sampler& round) {
    const wide_callers callers = work.methods[0].set_up(1);
    wide_caller& caller = *callers[0];
    measure_handovers<6>(
        round, caller, [&](std::size_t index) { caller.call(index); },
        [&](std::size_t index) { vigil::sampler::check(caller.was_right(index)); });
  });
  run.report(contest.run(), about);
}

void measure_pipelined(bench_run& run, const workload& work) {
  const subject about{"wide", work.request_bytes, 1, work.name + ", pipelined"};
  vigil::contest contest{run.plan(about, 1, 50ms)};
  contest.add("vigil", [&](vigil::sampler& round) {
    constexpr std::size_t count = 4096;
    const wide_callers callers = work.methods[0].set_up(1);
    double answered = 0;
    for (; round.more(); answered += count) vigil::sampler::check(callers[0]->pipeline(count));
    if (answered > 0) round.record(1e6 * round.elapsed().count() / answered);
  });
  run.report_rates(contest.run(), about);
}

void measure_lstm(bench_run& run, unsigned units) {
  const auto [pausing, back_to_back] = lstm_workload(run.where, units);
  // Long enough for `prepare`, and for the end of a launched kernel.
  measure_workload(run, pausing, {.min_pause = 20us});
  measure_workload(run, back_to_back, {.back_to_back = true});
}

}  // namespace

void run_wide(bench_run& run) {
  measure_workload(run, empty_workload(run.where, 16, true));
  const workload network = mlp_workload(run.where, 512);
  measure_workload(run, network);
  measure_lstm(run, 96);
  if (!run.where.is_cuda()) return say("The other wide conditions need a GPU.\n");

  measure_workload(run, empty_workload(run.where, 64, true));
  for (const unsigned blocks : {16, 64})
    measure_workload(run, empty_workload(run.where, blocks, false));
  const std::vector<workload> large = large_empty_workloads(run.where);
  for (const workload& work : large) measure_workload(run, work);
  measure_workload(run, large[0], {.remark = ", 32 channels", .channels = 32});
  measure_workload(run, network,
                   {.remark = ", streaming neighbour",
                    .neighbour_unit = prepare_neighbour(run.where, neighbour_kind::streaming)});
  measure_at_handovers(run, network);
  measure_workload(run, network, {.clients = 4, .back_to_back = true});
  measure_pipelined(run, network);
  if (!interrupted) measure_workload(run, mlp_workload(run.where, 1024));
  for (const unsigned units : {160, 736}) {
    if (!interrupted) measure_lstm(run, units);
  }
}

}  // namespace bench
