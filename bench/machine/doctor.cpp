#include "doctor.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>
#include <cstdlib>

#include "../report/printable.hpp"

namespace bench {
namespace {

struct reading {
  health state = health::unknown;
  std::string value = "not reported";
};

reading judged(bool fine, std::string value) {
  return {fine ? health::fine : health::concern, std::move(value)};
}

reading against(std::optional<double> now, std::optional<double> best, std::string_view unit) {
  if (!now || !best) return {};
  return judged(*now >= 0.95 * *best, fmt::format("{:.0f} of {:.0f} {}", *now, *best, unit));
}

reading link(const machine_facts& facts) {
  if (!facts.link || !facts.best_link) return {};
  const auto [generation, lanes] = *facts.link;
  return judged(generation >= facts.best_link->generation && lanes >= facts.best_link->lanes,
                fmt::format("generation {} x{}; the GPU can do generation {} x{}", generation,
                            lanes, facts.best_link->generation, facts.best_link->lanes));
}

reading throttle(const telemetry& now) {
  if (!now.throttled) return {};
  const std::vector<std::string> reasons = reason_names(*now.throttled);
  return judged(reasons.empty(),
                reasons.empty() ? "none" : fmt::format("{}", fmt::join(reasons, ", ")));
}

reading placement(const machine_facts& facts) {
  if (!facts.runs_beside_gpu) return {};
  return judged(*facts.runs_beside_gpu,
                fmt::format("this process may run on cores {}; the GPU is beside {}",
                            facts.allowed_cores, facts.gpu_local_cores.value_or("others")));
}

reading connections(const machine_facts& facts) {
  if (!facts.max_connections) return judged(true, "unset, which means 8");
  return judged(std::strtol(facts.max_connections->c_str(), nullptr, 10) >= 8,
                printable(*facts.max_connections));
}

template <class Add>
void diagnose_gpu(const machine_facts& facts, Add add) {
  add("NVML",
      judged(facts.why_no_nvml.empty(), facts.why_no_nvml.empty() ? "loaded" : facts.why_no_nvml),
      "None, but without it the driver, link, clocks, power and other processes are unknown.",
      "Install the driver's libnvidia-ml; in a container, add the `utility` capability.");
  add("Driver", facts.driver ? judged(true, *facts.driver) : reading{},
      "It sets the cost of a launch, and hardly that of a resident round trip.",
      "Compare only results from the same driver.");
  add("PCIe link", link(facts), "Every request crosses it three times; a slower link adds to each.",
      "Use a full-width slot wired to the CPU, and turn off PCIe power saving (ASPM).");
  add("Display watchdog", judged(!facts.display_watchdog, facts.display_watchdog ? "on" : "off"),
      "Drawing a display takes the GPU for milliseconds, and rules out hold_lease.",
      "Use a GPU that drives no display.");
  add("Persistence mode",
      facts.persistence_mode
          ? judged(*facts.persistence_mode, *facts.persistence_mode ? "on" : "off")
          : reading{},
      "Off, it can add seconds to the first start, and nothing to a request.",
      "Run nvidia-persistenced.");
  add("SM clock", against(facts.now.sm_mhz, facts.highest_sm_mhz, "MHz"),
      "Handlers and the GPU's part of each round trip slow down with it.",
      "Look at throttling below; an administrator can undo a lock with nvidia-smi -rgc.");
  add("Memory clock", against(facts.now.memory_mhz, facts.highest_memory_mhz, "MHz"),
      "Handlers that read device memory slow down with it.",
      "An administrator can undo a lock with nvidia-smi -rmc.");
  add("Power limit", against(facts.power_limit_w, facts.default_power_limit_w, "W by default"),
      "Under load, a lower limit pulls the clocks down sooner.",
      "An administrator can raise it with nvidia-smi -pl.");
  add("Throttling", throttle(facts.now), "It lowers the clocks, so latency drifts with the load.",
      "Lighten the load or improve the cooling; vigil-bench drift shows when it begins.");
  add("Other processes",
      facts.other_processes
          ? judged(*facts.other_processes == 0, std::to_string(*facts.other_processes))
          : reading{},
      "The GPU takes turns between processes, and requests wait milliseconds for theirs.",
      "Give this process the GPU, or a MIG instance, to itself.");
  add("CUDA_DEVICE_MAX_CONNECTIONS", connections(facts),
      "With that many busy streams or more, the next lease may be queued behind their work.",
      "Set it to 32, or see options::await_successor.");
  add("NUMA placement", placement(facts),
      "From another socket, every poll and reply also crosses the link between sockets.",
      "Run under numactl --cpunodebind and --membind with the GPU's node.");
}

}  // namespace

std::vector<finding> diagnose(const machine_facts& facts) {
  std::vector<finding> findings;
  const auto add = [&](const char* subject, reading seen, const char* effect, const char* remedy) {
    findings.push_back({subject, seen.state, std::move(seen.value), effect, remedy});
  };
  if (facts.gpu) {
    add("GPU",
        judged(facts.compute_capability >= 90,
               fmt::format("{} (sm_{})", *facts.gpu, facts.compute_capability)),
        "Before sm_90, every request pays for a full fence and leases cannot overlap.",
        "Use sm_90 or newer for the lowest latency.");
    diagnose_gpu(facts, add);
  } else {
    add("GPU", judged(false, "none: " + facts.why_no_gpu),
        "The host back end runs instead, and its figures say nothing of a GPU.",
        "Run on a machine with an NVIDIA GPU and driver.");
  }
  add("CPU governor",
      facts.governor ? judged(*facts.governor == "performance", *facts.governor) : reading{},
      "Any but `performance` may leave a core slow after it has idled.",
      "An administrator can run cpupower frequency-set -g performance.");
  add("Profiler", judged(!facts.profiler, facts.profiler ? *facts.profiler + " is set" : "none"),
      "One slows every launch, may serialise kernels, and may lower the clocks.",
      "Time without it, and profile handlers through vigil::make_launcher.");
  return findings;
}

std::string to_string(const finding& found) {
  constexpr std::array marks{"ok", "!!", "??"};
  const char* mark = marks.at(static_cast<std::size_t>(found.state));
  return fmt::format("{} {}: {}\n     Effect: {}\n     {}: {}\n", mark, found.subject, found.value,
                     found.effect, found.state == health::concern ? "Remedy" : "If need be",
                     found.remedy);
}

}  // namespace bench
