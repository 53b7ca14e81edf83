#include "compare.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <stdexcept>

namespace bench {
namespace {

constexpr double least_change = 0.02;

std::string label(const json& result) {
  const std::string condition = result.value("condition", "");
  const auto clients = result["clients"].get<double>();
  return fmt::format("{} {} {} B{}{}", result["scenario"].get<std::string>(),
                     result["method"].get<std::string>(), result["payload_bytes"].get<double>(),
                     clients == 1 ? "" : fmt::format(", {} clients", clients),
                     condition.empty() ? "" : ", " + condition);
}

double microseconds(const json& result) {
  return result.contains("p50_us") ? result["p50_us"].get<double>()
                                   : 1e6 / result["requests_per_s"].get<double>();
}

std::string figure(const json& result) {
  return result.contains("p50_us") ? fmt::format("{:.2f} µs", microseconds(result))
                                   : fmt::format("{:.2f} M/s", 1 / microseconds(result));
}

std::string hardware_warnings(const json& older, const json& newer) {
  std::string warnings;
  for (const char* key : {"backend", "gpu", "cpu", "pcie", "driver"}) {
    const json before = older["environment"].value(key, json{});
    const json after = newer["environment"].value(key, json{});
    if (before == after) continue;
    warnings += fmt::format("warning: the hardware differs: {} was {} and is {}\n", key,
                            before.dump(), after.dump());
  }
  return warnings;
}

}  // namespace

comparison compare(const json& older, const json& newer) {
  std::multimap<std::string, const json*> unmatched;
  for (const json& result : older["results"]) unmatched.emplace(label(result), &result);

  comparison found{hardware_warnings(older, newer)};
  for (const json& after : newer["results"]) {
    const std::string name = label(after);
    const auto match = unmatched.lower_bound(name);
    if (match == unmatched.end() || match->first != name) {
      found.text += fmt::format("{:<62} only in the new file\n", name);
      continue;
    }
    const json& before = *match->second;
    unmatched.erase(match);

    const double change = microseconds(after) / microseconds(before) - 1;
    const double noise =
        std::max({least_change, before.value("spread", 0.0), after.value("spread", 0.0)});
    const char* verdict = "same";
    if (change > noise) {
      verdict = "slower";
      ++found.slower;
    } else if (change < -noise) {
      verdict = "faster";
      ++found.faster;
    } else {
      ++found.same;
    }
    found.text += fmt::format("{:<62} {:>11} -> {:>11}  time {:+6.1f}%, noise {:4.1f}%  {}\n", name,
                              figure(before), figure(after), 100 * change, 100 * noise, verdict);
  }
  for (const auto& [name, result] : unmatched) {
    found.text += fmt::format("{:<62} only in the old file\n", name);
  }

  if (found.faster + found.same + found.slower == 0) {
    throw std::runtime_error{"the files have no result in common; run the same scenario for both"};
  }
  found.text +=
      fmt::format("{} faster, {} the same, {} slower\n", found.faster, found.same, found.slower);
  return found;
}

}  // namespace bench
