#include "drift_verdict.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <vector>

namespace bench {
namespace {

using stretch = std::span<const drift_window>;
using gauge = std::optional<double> telemetry::*;

constexpr std::size_t shortest_stretch = 5;
constexpr double least_slowdown = 0.04;
constexpr double least_clock_drop = 0.02;

double median(std::vector<double> values) {
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

double latency_in(stretch windows) {
  std::vector<double> values;
  for (const drift_window& window : windows) values.push_back(window.p50_us);
  return median(values);
}

std::optional<double> typical(stretch windows, gauge which) {
  std::vector<double> values;
  for (const drift_window& window : windows) {
    if (const std::optional<double>& value = window.gpu.*which) values.push_back(*value);
  }
  return values.empty() ? std::nullopt : std::optional{median(values)};
}

/// A standard deviation from the steps between neighbours, which a lasting change hardly affects.
double relative_noise(stretch windows) {
  std::vector<double> steps;
  for (std::size_t i = 1; i < windows.size(); ++i) {
    steps.push_back(std::abs(std::log(windows[i].p50_us / windows[i - 1].p50_us)));
  }
  return 1.05 * median(steps);
}

/// The longest stretch throughout which the running median is above `limit`.
stretch longest_above(stretch windows, double limit) {
  constexpr std::size_t reach = shortest_stretch / 2;
  stretch longest;
  for (std::size_t i = 0, began = 0; i < windows.size(); ++i) {
    const std::size_t from = std::min(i - std::min(i, reach), windows.size() - shortest_stretch);
    if (latency_in(windows.subspan(from, shortest_stretch)) <= limit) {
      began = i + 1;
    } else if (i + 1 - began > longest.size()) {
      longest = windows.subspan(began, i + 1 - began);
    }
  }
  return longest;
}

drift_cause cause_of(stretch before, stretch during) {
  const auto fell = [&](gauge clock) {
    return typical(during, clock).value_or(0) <
           typical(before, clock).value_or(0) * (1 - least_clock_drop);
  };
  const auto often = [&](bool throttling::* reason) {
    return 3 * std::ranges::count_if(during,
                                     [&](const drift_window& window) {
                                       return window.gpu.throttled.value_or(throttling{}).*reason;
                                     }) >=
           std::ssize(during);
  };
  if (!typical(before, &telemetry::sm_mhz) || !typical(during, &telemetry::sm_mhz)) {
    return drift_cause::no_telemetry;
  }
  if (!fell(&telemetry::sm_mhz) && !fell(&telemetry::memory_mhz)) return drift_cause::steady_clocks;
  if (often(&throttling::thermal)) return drift_cause::thermal;
  return often(&throttling::power) ? drift_cause::power_cap : drift_cause::lower_clock;
}

const char* explanation(drift_cause cause) {
  switch (cause) {
    case drift_cause::power_cap: return "The GPU reached its power cap and lowered its clock.";
    case drift_cause::thermal: return "The GPU grew too hot and lowered its clock.";
    case drift_cause::lower_clock:
      return "The clock fell without a power or thermal cause: look for a clock setting or a "
             "profiler.";
    case drift_cause::steady_clocks:
      return "The clocks held, so look for other work on the GPU, the bus or the CPU.";
    default: return "Without NVML's clocks the cause is unknown.";
  }
}

std::string changes(stretch before, stretch during) {
  std::string text;
  const auto add = [&](const char* name, gauge which, const char* unit) {
    const std::optional<double> from = typical(before, which);
    const std::optional<double> to = typical(during, which);
    if (from && to) text += fmt::format(" {} {:.0f} -> {:.0f} {}.", name, *from, *to, unit);
  };
  add("SM clock", &telemetry::sm_mhz, "MHz");
  add("Memory clock", &telemetry::memory_mhz, "MHz");
  add("Power", &telemetry::power_w, "W");
  add("Temperature", &telemetry::temperature_c, "°C");
  return text;
}

}  // namespace

drift_verdict judge_drift(stretch windows) {
  if (windows.size() < 2 * shortest_stretch) {
    return {.cause = drift_cause::too_short, .words = "Too short to judge; raise --seconds."};
  }
  const stretch start = windows.first(std::max(shortest_stretch, windows.size() / 10));
  const double usual = latency_in(start);
  const double margin = std::max(least_slowdown, 2.5 * relative_noise(windows));
  const stretch slow = longest_above(windows, usual * (1 + margin));
  if (slow.size() < shortest_stretch) {
    return {
        .cause = drift_cause::steady,
        .words = fmt::format("Steady: p50 began at {:.2f} µs and never stayed {:.0f}% above that.",
                             usual, 100 * margin)};
  }

  drift_verdict verdict{cause_of(start, slow), slow.front().seconds, latency_in(slow) / usual - 1};
  const bool recovered = &slow.back() != &windows.back();
  verdict.words = fmt::format("Slowed by {:.0f}% at {:.1f} s, from {:.2f} to {:.2f} µs{}. {}{}",
                              100 * verdict.slowdown, verdict.began_s, usual, latency_in(slow),
                              recovered ? fmt::format(", until {:.1f} s", slow.back().seconds) : "",
                              explanation(verdict.cause), changes(start, slow));
  return verdict;
}

}  // namespace bench
