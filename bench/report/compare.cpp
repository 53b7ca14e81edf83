#include "compare.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <stdexcept>
#include <string_view>

#include "printable.hpp"

namespace bench {
namespace {

constexpr double least_change = 0.02;
/// Medians of rounds with a spread of 40% seldom differ by more, and more is too much to overlook.
constexpr double most_hidden_change = 0.25;

std::string label(const json& result) {
  const std::string condition = result.value("condition", "");
  const auto clients = result["clients"].get<double>();
  return printable(fmt::format("{} {} {} B{}{}", result["scenario"].get<std::string>(),
                               result["method"].get<std::string>(),
                               result["payload_bytes"].get<double>(),
                               clients == 1 ? "" : fmt::format(", {} clients", clients),
                               condition.empty() ? "" : ", " + condition));
}

double microseconds(const json& result) {
  return result.contains("p50_us") ? result["p50_us"].get<double>()
                                   : 1e6 / result["requests_per_s"].get<double>();
}

std::string figure(const json& result) {
  return result.contains("p50_us") ? fmt::format("{:.2f} µs", microseconds(result))
                                   : fmt::format("{:.2f} M/s", 1 / microseconds(result));
}

json field(const json& document, const char* section, const char* key) {
  return document.contains(section) && document[section].contains(key) ? document[section][key]
                                                                       : json{};
}

std::string ascii(const json& value) { return value.dump(-1, ' ', /*ensure_ascii=*/true); }

bool is_incomplete(const json& run) { return run.value("complete", json(true)) != true; }

bool was_asked_for(const json& run, const json& result) {
  const json scenario = field(run, "options", "scenario");
  return !scenario.is_string() || scenario == "all" || scenario == result["scenario"];
}

std::string hardware_warnings(const json& older, const json& newer) {
  std::string warnings;
  for (const char* key : {"backend", "gpu", "cpu", "pcie", "driver"}) {
    const json before = field(older, "environment", key);
    const json after = field(newer, "environment", key);
    if (before == after) continue;
    warnings += fmt::format("warning: the hardware differs: {} was {} and is {}\n", key,
                            ascii(before), ascii(after));
  }
  return warnings;
}

void doubt(comparison& found, std::string_view reason) {
  found.conclusive = false;
  found.text += fmt::format("Inconclusive: {}.\n", reason);
}

}  // namespace

comparison compare(const json& older, const json& newer) {
  std::multimap<std::string, const json*> unmatched;
  for (const json& result : older["results"]) unmatched.emplace(label(result), &result);
  const bool same_backend =
      field(older, "environment", "backend") == field(newer, "environment", "backend");

  comparison found{hardware_warnings(older, newer)};
  std::size_t own_not_judged = 0;
  const auto not_judged = [&](const json& result, std::string_view reason) {
    ++found.not_judged;
    if (result["method"].get<std::string>().starts_with("vigil")) ++own_not_judged;
    return fmt::format("not judged: {}", reason);
  };

  for (const json& after : newer["results"]) {
    const std::string name = label(after);
    const auto match = unmatched.lower_bound(name);
    if (match == unmatched.end() || match->first != name) {
      found.text += fmt::format("{:<62} only in the new file\n", name);
      continue;
    }
    const json& before = *match->second;
    unmatched.erase(match);

    const double ratio = microseconds(after) / microseconds(before);
    // Measured from the faster of the two, so that swapping the files only swaps the verdict.
    const double change = std::max(ratio, 1 / ratio) - 1;
    const double noise =
        std::max({least_change, before.value("spread", 0.0), after.value("spread", 0.0)});
    std::string verdict;
    if (!same_backend) {
      verdict = not_judged(after, "another back end");
    } else if (change > noise) {
      verdict = ratio > 1 ? "slower" : "faster";
      ++(ratio > 1 ? found.slower : found.faster);
    } else if (change <= most_hidden_change) {
      verdict = "same";
      ++found.same;
    } else {
      verdict = not_judged(after, "too noisy");
    }
    found.text +=
        fmt::format("{:<62} {:>11} -> {:>11}  time {:+6.1f}%, noise {:4.1f}%  {}\n", name,
                    figure(before), figure(after), 100 * (ratio - 1), 100 * noise, verdict);
  }
  if (unmatched.size() == older["results"].size()) {
    throw std::runtime_error{"the files have no result in common; run the same scenario for both"};
  }
  for (const auto& [name, result] : unmatched) {
    const char* const absent = "only in the old file";
    found.text += fmt::format("{:<62} {}\n", name,
                              was_asked_for(newer, *result) ? not_judged(*result, absent) : absent);
  }

  found.text +=
      fmt::format("{} faster, {} the same, {} slower{}\n", found.faster, found.same, found.slower,
                  found.not_judged == 0 ? "" : fmt::format(", {} not judged", found.not_judged));
  if (own_not_judged > 0) {
    doubt(found, fmt::format("{} of Vigil's own results could not be judged", own_not_judged));
  }
  // Even with every result present, the last may rest on a part of one round.
  if (is_incomplete(older)) doubt(found, "the old run is incomplete");
  if (is_incomplete(newer)) doubt(found, "the new run is incomplete");
  return found;
}

}  // namespace bench
