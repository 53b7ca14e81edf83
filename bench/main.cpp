#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <exception>
#include <map>
#include <string>

#include "processes/jobs.hpp"
#include "report/compare.hpp"
#include "report/result_file.hpp"
#include "run_command.hpp"
#include "terminal.hpp"
#include "version.hpp"

namespace {

constexpr int exit_failed = 1;
constexpr int exit_error = 2;
constexpr int exit_interrupted = 130;

vigil::device choose_device(bool host, std::optional<int> ordinal) {
  if (host || (!ordinal && vigil::device::cuda_count() == 0)) return vigil::device::host();
  return vigil::device::cuda(ordinal.value_or(0));
}

int run(int count, char** arguments) {
  CLI::App app{"Measures Vigil's round trip beside launches, streams and graphs.", "vigil-bench"};
  app.set_version_flag("--version", fmt::format("{} ({})", bench::version, bench::commit));
  app.require_subcommand(0, 1);

  bench::run_options options;
  const std::map<std::string, bench::neighbour_kind> neighbours{
      {"matrix", bench::neighbour_kind::matrix_products},
      {"copies", bench::neighbour_kind::copies},
      {"allocation", bench::neighbour_kind::allocation}};
  std::string neighbour;
  std::string json_path;
  bool host = false;
  std::optional<int> ordinal;
  auto* scenario = app.add_option("scenario", options.scenario, "What to measure")
                       ->check(CLI::IsMember(bench::scenario_names()))
                       ->capture_default_str();
  auto* json = app.add_option("--json", json_path, "Write the results to this file");
  app.add_option("--rounds", options.rounds, "Turns that each method takes")
      ->check(CLI::Range(1, 1000))
      ->capture_default_str();
  app.add_option("--seconds", options.long_run_seconds,
                 "Length of the scenarios drift and sustained")
      ->check(CLI::Range(1, 7 * 24 * 3600))
      ->capture_default_str();
  app.add_option("--neighbour", neighbour, "Other work that begins a third of the way into drift")
      ->check(CLI::IsMember(neighbours));
  auto* gpu = app.add_option("--gpu", ordinal, "The GPU's number (default: 0, if there is a GPU)");
  app.add_flag("--host", host, "Use the host back end even if there is a GPU")->excludes(gpu);

  app.add_option("--model", options.model_path,
                 "Measure this compiled model, in place of a scenario")
      ->excludes(scenario);
  std::string child_job;
  app.add_option("--child", child_job)->group("");  // The scenario `processes` passes it.

  auto* doctor = app.add_subcommand("doctor", "Say what in this machine bears on latency");
  doctor->fallthrough()->excludes(scenario)->excludes(json);
  auto* selftest = app.add_subcommand(
      "selftest", "Check what Vigil assumes of this platform; exit 1 if anything does not hold");
  selftest->fallthrough()->excludes(scenario)->excludes(json);
  std::string older;
  std::string newer;
  auto* compare = app.add_subcommand(
      "compare", "Compare two result files; exit 1 if any is slower, 2 if inconclusive");
  compare->excludes(scenario)->excludes(json);
  compare->add_option("OLD", older, "The reference")->required();
  compare->add_option("NEW", newer, "The run to judge")->required();

  try {
    app.parse(count, arguments);
  } catch (const CLI::Success& finished) {
    return app.exit(finished);
  }

  if (!child_job.empty()) {
    bench::run_child(bench::json::parse(child_job));
    return 0;
  }
  if (*compare) {
    const bench::json before = bench::read_result_file(older);
    const bench::comparison found = bench::compare(before, bench::read_result_file(newer));
    bench::say(found.text);
    if (found.slower > 0) return exit_failed;
    return found.conclusive ? 0 : exit_error;
  }
  if (*doctor) {
    bench::run_doctor(choose_device(host, ordinal));
    return 0;
  }
  if (*selftest) return bench::run_selftest(choose_device(host, ordinal)) ? 0 : exit_failed;
  if (options.model_path) options.scenario = "compiled";
  if (*json) options.json_path = json_path;
  if (!neighbour.empty()) options.drift_neighbour = neighbours.at(neighbour);
  bench::run_scenarios(choose_device(host, ordinal), options);
  return bench::interrupted ? exit_interrupted : 0;
}

}  // namespace

int main(int count, char** arguments) {
  try {
    return run(count, arguments);
  } catch (const std::exception& failure) {
    static_cast<void>(std::fprintf(stderr, "vigil-bench: %s\n", failure.what()));
    return exit_error;
  }
}
