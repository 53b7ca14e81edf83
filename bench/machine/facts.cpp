#include "facts.hpp"

#include <cuda_runtime_api.h>
#include <fmt/format.h>
#include <sched.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <thread>
#include <vigil/error.hpp>

#include "nvml.hpp"

namespace bench {
namespace {

/// The rest of the first line that begins with `key`, less the colon between.
std::optional<std::string> read_line(const std::string& path, std::string_view key = {}) {
  std::ifstream file{path};
  for (std::string line; std::getline(file, line);) {
    const std::size_t value = line.find_first_not_of(" \t:", key.size());
    if (line.starts_with(key) && value != std::string::npos) return line.substr(value);
  }
  return std::nullopt;
}

bool may_only_run_on_node(const std::string& node) {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return false;
  for (int core = 0; core < CPU_SETSIZE; ++core) {
    if (CPU_ISSET(core, &allowed) && !std::filesystem::exists(fmt::format(
                                         "/sys/devices/system/node/node{}/cpu{}", node, core))) {
      return false;
    }
  }
  return true;
}

void describe_gpu(vigil::device gpu, machine_facts& facts) {
  const auto attribute = [&](cudaDeviceAttr which) {
    int value = 0;
    static_cast<void>(cudaDeviceGetAttribute(&value, which, gpu.ordinal()));
    return value;
  };
  facts.gpu = gpu.name();
  facts.compute_capability = 10 * attribute(cudaDevAttrComputeCapabilityMajor) +
                             attribute(cudaDevAttrComputeCapabilityMinor);
  facts.display_watchdog = attribute(cudaDevAttrKernelExecTimeout) != 0;
  if (const char* given = std::getenv("CUDA_DEVICE_MAX_CONNECTIONS")) facts.max_connections = given;

  const std::string folder = "/sys/bus/pci/devices/" + pci_address(gpu);
  const std::optional<std::string> node = read_line(folder + "/numa_node");
  if (node && *node != "-1") {
    facts.gpu_local_cores = read_line(folder + "/local_cpulist");
    facts.runs_beside_gpu = may_only_run_on_node(*node);
  }
}

}  // namespace

machine_facts gather_facts(vigil::device where) {
  machine_facts facts;
  facts.cpu = read_line("/proc/cpuinfo", "model name").value_or("unknown");
  facts.cores = std::thread::hardware_concurrency();
  facts.allowed_cores = read_line("/proc/self/status", "Cpus_allowed_list").value_or("unknown");
  facts.governor = read_line(
      fmt::format("/sys/devices/system/cpu/cpu{}/cpufreq/scaling_governor", sched_getcpu()));
  for (const char* variable : {"CUDA_INJECTION64_PATH", "NV_NSIGHT_INJECTION_PORT_BASE",
                               "NV_SANITIZER_INJECTION_PORT_BASE", "NSYS_PROFILING_SESSION_ID"}) {
    if (std::getenv(variable) != nullptr) facts.profiler = variable;
  }

  if (where.is_cuda()) {
    describe_gpu(where, facts);
  } else {
    try {
      facts.why_no_gpu = vigil::device::cuda().name() + " is there, but was not chosen";
    } catch (const vigil::error& cause) {
      facts.why_no_gpu = cause.what();
    }
  }
  nvml{where}.describe(facts);
  return facts;
}

}  // namespace bench
