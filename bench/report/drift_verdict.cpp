#include "drift_verdict.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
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

/// The longest stretch in which the condition holds for the few windows around each one.
template <class Condition>
stretch longest_where(stretch windows, Condition holds) {
  constexpr std::size_t reach = shortest_stretch / 2;
  stretch longest;
  for (std::size_t i = 0, began = 0; i < windows.size(); ++i) {
    const std::size_t from = std::min(i - std::min(i, reach), windows.size() - shortest_stretch);
    if (!holds(windows.subspan(from, shortest_stretch))) {
      began = i + 1;
    } else if (i + 1 - began > longest.size()) {
      longest = windows.subspan(began, i + 1 - began);
    }
  }
  return longest.size() < shortest_stretch ? stretch{} : longest;
}

bool clock_fell(stretch before, stretch during) {
  return std::ranges::any_of(
      std::array{&telemetry::sm_mhz, &telemetry::memory_mhz}, [&](gauge clock) {
        const std::optional<double> now = typical(during, clock);
        return now && *now < typical(before, clock).value_or(0) * (1 - least_clock_drop);
      });
}

drift_cause cause_of(stretch before, stretch during) {
  const auto often = [&](bool throttling::* reason) {
    const auto given = [&](const drift_window& window) {
      return window.gpu.throttled.value_or(throttling{}).*reason;
    };
    return 3 * std::ranges::count_if(during, given) >= std::ssize(during);
  };
  if (!typical(before, &telemetry::sm_mhz) || !typical(during, &telemetry::sm_mhz)) {
    return drift_cause::no_telemetry;
  }
  if (!clock_fell(before, during)) return drift_cause::steady_clocks;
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
      return "The clocks held then, so look for other work on the GPU, the bus or the CPU.";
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

/// Tells of a fall of the clock that is not where a slowdown began.
std::string separate_clock_fall(stretch windows, stretch start) {
  const stretch low = longest_where(windows, [&](stretch near) { return clock_fell(start, near); });
  if (low.empty() || low.begin() == windows.begin()) return {};
  const stretch earlier{windows.begin(), low.begin()};
  const stretch before = earlier.last(std::min(earlier.size(), start.size()));
  return fmt::format(" At {:.1f} s: {}{} That changed p50 by {:+.0f}%.", low.front().seconds,
                     explanation(cause_of(start, low)), changes(start, low),
                     100 * (latency_in(low) / latency_in(before) - 1));
}

}  // namespace

drift_verdict judge_drift(stretch windows) {
  if (windows.size() < 2 * shortest_stretch) {
    return {.cause = drift_cause::too_short, .words = "Too short to judge; raise --seconds."};
  }
  const stretch start = windows.first(std::max(shortest_stretch, windows.size() / 10));
  const double usual = latency_in(start);
  const double margin = std::max(least_slowdown, 2.5 * relative_noise(windows));
  const stretch slow =
      longest_where(windows, [&](stretch near) { return latency_in(near) > usual * (1 + margin); });
  if (slow.empty()) {
    return {.cause = drift_cause::steady,
            .words =
                fmt::format("Steady: p50 began at {:.2f} µs and never stayed {:.0f}% above that.{}",
                            usual, 100 * margin, separate_clock_fall(windows, start))};
  }

  // Only what changed as the slowdown began can have caused it.
  const stretch onset = slow.first(std::min(slow.size(), 2 * shortest_stretch));
  drift_verdict verdict{cause_of(start, onset), slow.front().seconds, latency_in(slow) / usual - 1};
  const bool recovered = &slow.back() != &windows.back();
  verdict.words = fmt::format(
      "Slowed by {:.0f}% at {:.1f} s, from {:.2f} to {:.2f} µs{}. {}{}", 100 * verdict.slowdown,
      verdict.began_s, usual, latency_in(slow),
      recovered ? fmt::format(", until {:.1f} s", slow.back().seconds) : "",
      explanation(verdict.cause),
      clock_fell(start, onset) ? changes(start, slow) : separate_clock_fall(windows, start));
  return verdict;
}

}  // namespace bench
