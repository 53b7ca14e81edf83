#include "run_command.hpp"

#include <fmt/chrono.h>
#include <fmt/format.h>

#include <array>
#include <exception>
#include <thread>

#include "machine/doctor.hpp"
#include "methods/cuda_support.hpp"
#include "methods/requests.hpp"
#include "report/result_file.hpp"
#include "scenarios/scenarios.hpp"
#include "selftest/selftest.hpp"
#include "terminal.hpp"
#include "version.hpp"

namespace bench {
namespace {

struct scenario {
  const char* name;
  void (*measure)(bench_run&);
};

constexpr std::array<scenario, 12> scenarios{{{"latency", run_latency},
                                              {"sizes", run_sizes},
                                              {"clients", run_clients},
                                              {"throughput", run_throughput},
                                              {"wide", run_wide},
                                              {"many", run_many},
                                              {"processes", run_processes},
                                              {"sweep", run_sweep},
                                              {"load", run_load},
                                              {"neighbours", run_neighbours},
                                              {"drift", run_drift},
                                              {"sustained", run_sustained}}};

template <class T>
json or_null(const std::optional<T>& value) {
  return value ? json(*value) : json(nullptr);
}

json describe_environment(const machine_facts& facts) {
  return {{"backend", facts.gpu ? "cuda" : "host"},
          {"gpu", or_null(facts.gpu)},
          {"driver", or_null(facts.driver)},
          {"pcie", facts.best_link ? json(fmt::format("{} x{}", facts.best_link->generation,
                                                      facts.best_link->lanes))
                                   : json(nullptr)},
          {"cpu", facts.cpu},
          {"cores", facts.cores},
          {"cuda", fmt::format("{}.{}", CUDART_VERSION / 1000, CUDART_VERSION % 1000 / 10)},
          {"architectures", VIGIL_CUDA_ARCHITECTURES},
          {"compiler", __VERSION__},
          {"vigil", version},
          {"commit", commit},
          {"date", fmt::format("{:%FT%TZ}", fmt::gmtime(std::time(nullptr)))}};
}

std::string headline(const machine_facts& facts) {
  if (!facts.gpu) {
    return "No GPU in use: measuring the host back end, which has no baselines and says nothing of "
           "a GPU.\n";
  }
  std::string text = fmt::format("{}, {}, Vigil {} ({})\n", *facts.gpu, facts.cpu, version, commit);
  text += fmt::format("The kernels were built for: {}\n", VIGIL_CUDA_ARCHITECTURES);
  if (!facts.why_no_nvml.empty()) {
    text += fmt::format("The driver, link, clocks and power are missing: {}.\n", facts.why_no_nvml);
  }
  if (facts.profiler) text += "A profiler is attached, and distorts these figures.\n";
  return text;
}

}  // namespace

std::vector<std::string> scenario_names() {
  std::vector<std::string> names;
  names.reserve(scenarios.size() + 1);
  for (const scenario& each : scenarios) names.emplace_back(each.name);
  names.emplace_back("all");
  return names;
}

void run_scenarios(vigil::device where, const run_options& options) {
  if (options.json_path) check_writable(*options.json_path);
  if (options.drift_neighbour && !where.is_cuda()) {
    throw std::runtime_error{"--neighbour needs a GPU; leave it out"};
  }
  if (where.is_cuda()) use_gpu(where);
  catch_interrupts();
  const machine_facts facts = gather_facts(where);
  say(headline(facts));

  bench_run run{where,
                options.rounds,
                std::chrono::seconds{options.long_run_seconds},
                options.drift_neighbour,
                {{"schema", schema_version},
                 {"environment", describe_environment(facts)},
                 {"options",
                  {{"scenario", options.scenario},
                   {"rounds", options.rounds},
                   {"seconds", options.long_run_seconds},
                   {"neighbour", options.drift_neighbour ? json(to_string(*options.drift_neighbour))
                                                         : json(nullptr)}}},
                 {"complete", false},
                 {"results", json::array()}}};
  std::exception_ptr failure;
  try {
    if (options.model_path) run_compiled_model(run, *options.model_path);
    for (const auto& [name, measure] : scenarios) {
      if (!interrupted && (options.scenario == name || options.scenario == "all")) measure(run);
    }
  } catch (const std::exception&) {
    failure = std::current_exception();
  }

  run.document["complete"] = !interrupted && !failure;
  if (interrupted) say("\nInterrupted: these are the results so far.\n");
  // A run that measured nothing must not replace one that did.
  if (options.json_path && !run.document["results"].empty()) {
    write_result_file(*options.json_path, run.document);
  }
  if (failure) std::rethrow_exception(failure);
}

bool run_selftest(vigil::device where) {
  if (where.is_cuda()) use_gpu(where);
  say(describe_environment(gather_facts(where)).dump() + "\n");
  return check_platform(where);
}

void run_doctor(vigil::device where) {
  // An idle GPU lowers its clocks and link, which a resident kernel brings back up.
  adder<small_payload_bytes> busy;
  if (where.is_cuda()) {
    try {
      busy = start_adder<small_payload_bytes>(where);
      std::this_thread::sleep_for(std::chrono::milliseconds{300});
    } catch (const vigil::error& refusal) {
      say(fmt::format("!! A runtime does not start: {}\n", refusal.what()));
    }
  }
  for (const finding& found : diagnose(gather_facts(where))) say(to_string(found));
}

}  // namespace bench
