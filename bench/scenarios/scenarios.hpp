#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>
#include <vigil/device.hpp>
#include <vigil/measure.hpp>

#include "../methods/neighbour.hpp"
#include "../report/result.hpp"

namespace bench {

/// What a scenario is given, and where it leaves its results.
struct bench_run {
  vigil::device where;
  unsigned rounds;
  std::chrono::duration<double> long_run_time;
  std::optional<neighbour_kind> drift_neighbour;
  json document;

  /// A plan that shows its progress and heeds Ctrl-C.
  [[nodiscard]] vigil::sampling plan(const subject& about, std::size_t round_samples,
                                     std::chrono::milliseconds round_time) const;

  /// Prints the table and stores the results. Returns `methods`.
  std::vector<vigil::latency> report(std::vector<vigil::latency> methods, const subject& about);

  /// The same for rounds that have each recorded the mean time for one request.
  void report_rates(const std::vector<vigil::latency>& methods, const subject& about);

  /// The same for requests that fell due at that rate. It names the methods that fell behind.
  void report_under_load(std::vector<vigil::latency> methods, const subject& about, int per_second);

  /// The result of that method which was stored last.
  json& latest(const std::string& method);
};

void run_latency(bench_run& run);
void run_sizes(bench_run& run);
void run_clients(bench_run& run);
void run_throughput(bench_run& run);
void run_wide(bench_run& run);
void run_many(bench_run& run);
void run_processes(bench_run& run);
void run_sweep(bench_run& run);
void run_load(bench_run& run);
void run_neighbours(bench_run& run);
/// The part of that which needs a GPU and times single events.
void measure_stalls(bench_run& run);
void run_drift(bench_run& run);
void run_sustained(bench_run& run);
void run_compiled_model(bench_run& run, const std::string& path);

}  // namespace bench
