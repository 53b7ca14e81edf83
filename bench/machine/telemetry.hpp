#pragma once

#include <optional>
#include <string>
#include <vector>

namespace bench {

/// Why a GPU is holding its clocks down.
struct throttling {
  bool power = false;
  bool thermal = false;
  bool other = false;  ///< A clock setting, a sync boost or the hardware's own slowdown.
};

/// What NVML says of a GPU at one moment. Whatever it does not say is unset.
struct telemetry {
  std::optional<double> sm_mhz{};
  std::optional<double> memory_mhz{};
  std::optional<double> power_w{};
  std::optional<double> temperature_c{};
  std::optional<throttling> throttled{};
};

inline std::vector<std::string> reason_names(throttling reasons) {
  std::vector<std::string> names;
  if (reasons.power) names.emplace_back("power cap");
  if (reasons.thermal) names.emplace_back("thermal slowdown");
  if (reasons.other) names.emplace_back("clock setting or hardware slowdown");
  return names;
}

}  // namespace bench
