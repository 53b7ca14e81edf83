#include "machine/doctor.hpp"

#include <set>

#include "../support/fixtures.hpp"

namespace test {
namespace {

std::set<std::string> subjects(const bench::machine_facts& facts, bench::health state) {
  std::set<std::string> found;
  for (const bench::finding& each : bench::diagnose(facts)) {
    if (each.state == state) found.insert(each.subject);
  }
  return found;
}

}  // namespace

TEST_CASE("the doctor tells fine from bad from unknown", "[host]") {
  bench::machine_facts facts;
  facts.gpu = "a GPU";
  facts.compute_capability = 90;
  facts.why_no_nvml = "no such library";
  CHECK(subjects(facts, bench::health::concern) == std::set<std::string>{"NVML"});
  CHECK(subjects(facts, bench::health::unknown).contains("SM clock"));

  facts.why_no_nvml = "";
  facts.driver = "580";
  facts.link = facts.best_link = bench::pcie_link{5, 16};
  facts.persistence_mode = facts.runs_beside_gpu = true;
  facts.now = {1980, 3200, 100, 40, bench::throttling{}};
  facts.highest_sm_mhz = 1980;
  facts.highest_memory_mhz = 3200;
  facts.power_limit_w = facts.default_power_limit_w = 700;
  facts.other_processes = 0;
  facts.governor = "performance";
  const std::set<std::string> everything = subjects(facts, bench::health::fine);
  CHECK(everything.size() == bench::diagnose(facts).size());

  facts.compute_capability = 75;
  facts.link = bench::pcie_link{5, 4};
  facts.display_watchdog = true;
  facts.persistence_mode = facts.runs_beside_gpu = false;
  facts.now = {900, 800, 300, 88, bench::throttling{.thermal = true}};
  facts.power_limit_w = 300;
  facts.other_processes = 2;
  facts.max_connections = "1";
  facts.governor = "powersave";
  facts.profiler = "CUDA_INJECTION64_PATH";
  CHECK(subjects(facts, bench::health::fine) == std::set<std::string>{"Driver", "NVML"});
}

}  // namespace test
