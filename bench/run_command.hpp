#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>
#include <vigil/device.hpp>

#include "methods/neighbour.hpp"

namespace bench {

struct run_options {
  std::string scenario = "latency";
  std::optional<std::filesystem::path> json_path;
  std::optional<std::string> model_path;  ///< For the scenario `compiled`.
  unsigned rounds = 11;
  unsigned long_run_seconds = 20;
  std::optional<neighbour_kind> drift_neighbour;
};

/// With `all`.
std::vector<std::string> scenario_names();

/// Measures, prints and, if asked, writes the result file, also when interrupted or failing.
void run_scenarios(vigil::device where, const run_options& options);

void run_doctor(vigil::device where);
/// Returns whether every check holds.
[[nodiscard]] bool run_selftest(vigil::device where);

}  // namespace bench
