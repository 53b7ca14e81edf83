#pragma once

#include <optional>
#include <string>
#include <vigil/device.hpp>

#include "telemetry.hpp"

namespace bench {

struct pcie_link {
  unsigned generation;
  unsigned lanes;
};

/// What bears on latency in this machine. Whatever could not be found out is unset.
struct machine_facts {
  std::string cpu;
  unsigned cores = 0;
  std::optional<std::string> governor;
  std::optional<std::string> profiler;  ///< The variable through which one is attached.
  std::string allowed_cores;

  std::optional<std::string> gpu;
  std::string why_no_gpu;
  int compute_capability = 0;
  bool display_watchdog = false;
  std::optional<std::string> max_connections;  ///< CUDA_DEVICE_MAX_CONNECTIONS, if that is set.
  std::optional<std::string> gpu_local_cores;
  std::optional<bool> runs_beside_gpu;

  std::string why_no_nvml;  ///< Empty if NVML works.
  std::optional<std::string> driver;
  std::optional<pcie_link> link;
  std::optional<pcie_link> best_link;
  std::optional<bool> persistence_mode;
  std::optional<double> highest_sm_mhz;
  std::optional<double> highest_memory_mhz;
  std::optional<double> power_limit_w;
  std::optional<double> default_power_limit_w;
  std::optional<unsigned> other_processes;
  telemetry now;
};

/// Only reads. The GPU should be busy meanwhile, or its clocks and link show as they idle.
machine_facts gather_facts(vigil::device where);

}  // namespace bench
