#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <optional>
#include <vector>

#include "../machine/nvml.hpp"
#include "../methods/baselines.hpp"
#include "../methods/vigil_methods.hpp"
#include "../report/drift_verdict.hpp"
#include "../terminal.hpp"
#include "scenarios.hpp"

namespace bench {
namespace {

using namespace std::chrono_literals;
using clock = std::chrono::steady_clock;

/// However long the run, it has about this many windows, which bounds its memory.
constexpr int window_count = 120;
constexpr std::size_t window_samples = 5000;
constexpr std::size_t printed_windows = 12;

struct method {
  std::string name;
  vigil::contest::round measure;
  std::vector<vigil::sampler> windows{};
};

json number_or_null(std::optional<double> value) { return value ? json(*value) : json(nullptr); }

std::string cell(std::optional<double> value) {
  return value ? fmt::format("{:.0f}", *value) : "-";
}

std::vector<std::string> reasons_of(const telemetry& gpu) {
  return reason_names(gpu.throttled.value_or(throttling{}));
}

void print_windows(const std::vector<drift_window>& windows) {
  say(fmt::format("\n{:>7} {:>12} {:>7} {:>10} {:>5} {:>4}  throttling\n", "s", "vigil p50 µs",
                  "SM MHz", "memory MHz", "W", "°C"));
  const std::size_t step = std::max<std::size_t>(windows.size() / printed_windows, 1);
  for (std::size_t i = 0; i < windows.size(); i += step) {
    const auto& [seconds, p50_us, gpu] = windows[i];
    say(fmt::format("{:7.1f} {:12.2f} {:>7} {:>10} {:>5} {:>4}  {}\n", seconds, p50_us,
                    cell(gpu.sm_mhz), cell(gpu.memory_mhz), cell(gpu.power_w),
                    cell(gpu.temperature_c), fmt::join(reasons_of(gpu), ", ")));
  }
}

json window_record(const drift_window& window, const std::vector<method>& methods) {
  json record{{"seconds", window.seconds},
              {"sm_mhz", number_or_null(window.gpu.sm_mhz)},
              {"memory_mhz", number_or_null(window.gpu.memory_mhz)},
              {"power_w", number_or_null(window.gpu.power_w)},
              {"temperature_c", number_or_null(window.gpu.temperature_c)},
              {"throttling", reasons_of(window.gpu)}};
  for (const method& each : methods) {
    record["p50_us"][each.name] = vigil::summarise({}, {&each.windows.back(), 1}).p50_us;
  }
  return record;
}

}  // namespace

void run_drift(bench_run& run) {
  const subject about{"drift", small_payload_bytes, 1,
                      std::string{run.drift_neighbour ? to_string(*run.drift_neighbour) : ""}};
  const nvml gauges{run.where};
  const auto unit =
      run.drift_neighbour ? prepare_neighbour(run.where, *run.drift_neighbour) : nullptr;
  const auto runtime = start_adder<small_payload_bytes>(run.where);
  auto channel = runtime.open_channel();
  std::vector<method> methods{
      {vigil_name<true>, [&](vigil::sampler& round) { measure_calls<true>(round, channel); }},
      {vigil_name<false>, [&](vigil::sampler& round) { measure_calls<false>(round, channel); }}};
  if (run.where.is_cuda())
    methods.push_back({"launch", prepare_launch(run.where, about.payload_bytes)});

  // Longer pauses spread a window's samples over its share of the time.
  const auto turn = std::max<std::chrono::nanoseconds>(
      std::chrono::duration_cast<std::chrono::nanoseconds>(run.long_run_time) / window_count /
          std::ssize(methods),
      5ms);
  vigil::sampling plan = run.plan(about, 2 * window_samples, {});
  plan.round_time = turn;
  plan.max_pause = std::max(plan.max_pause, 2 * turn / static_cast<int>(window_samples));

  std::vector<drift_window> windows;
  json records = json::array();
  std::optional<neighbour> other;
  const clock::time_point began = clock::now();
  for (std::chrono::duration<double> elapsed{}; elapsed < run.long_run_time;
       elapsed = clock::now() - began) {
    show_progress("drift", elapsed / run.long_run_time);
    if (unit && !other && elapsed > run.long_run_time / 3) other.emplace(run.where, unit);
    for (method& each : methods) each.measure(each.windows.emplace_back(plan, windows.size() + 1));
    if (interrupted) break;
    windows.push_back({elapsed.count(),
                       vigil::summarise({}, {&methods.front().windows.back(), 1}).p50_us,
                       gauges.read()});
    records.push_back(window_record(windows.back(), methods));
  }

  std::vector<vigil::latency> summaries;
  summaries.reserve(methods.size());
  for (const method& each : methods) summaries.push_back(vigil::summarise(each.name, each.windows));
  std::erase_if(summaries, [](const vigil::latency& each) { return each.samples == 0; });
  run.report(summaries, about);
  print_windows(windows);
  if (!gauges.absence().empty()) {
    say(fmt::format("Clocks, power and temperature are missing: {}.\n", gauges.absence()));
  }
  const drift_verdict verdict = judge_drift(windows);
  say(verdict.words + "\n");
  run.document["drift"] = {{"verdict", verdict.words}, {"windows", records}};
}

}  // namespace bench
