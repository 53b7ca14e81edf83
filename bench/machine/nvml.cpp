#include "nvml.hpp"

#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <nvml.h>

#include <algorithm>
#include <array>
#include <cctype>

// True if the loaded library has the function and it succeeds.
#define NVML_CALL(function, ...) succeeds<decltype(function)>(library_, #function, __VA_ARGS__)
// The value that the function puts in its last parameter, if it does.
#define NVML_READ(function, ...)                                                            \
  [&]() -> std::optional<double> {                                                          \
    unsigned value = 0;                                                                     \
    if (!NVML_CALL(function, gpu_ __VA_OPT__(, ) __VA_ARGS__, &value)) return std::nullopt; \
    return value;                                                                           \
  }()

namespace bench {
namespace {

template <class Function, class... Arguments>
bool succeeds(void* library, const char* name, Arguments... arguments) {
  auto* function = reinterpret_cast<Function*>(dlsym(library, name));
  return function != nullptr && function(arguments...) == NVML_SUCCESS;
}

std::optional<double> watts(std::optional<double> milliwatts) {
  return milliwatts ? std::optional{*milliwatts / 1000} : std::nullopt;
}

std::optional<pcie_link> link_of(std::optional<double> generation, std::optional<double> lanes) {
  if (!generation || !lanes) return std::nullopt;
  return pcie_link{static_cast<unsigned>(*generation), static_cast<unsigned>(*lanes)};
}

}  // namespace

std::string pci_address(vigil::device gpu) {
  std::array<char, 32> text{};
  static_cast<void>(cudaDeviceGetPCIBusId(text.data(), text.size(), gpu.ordinal()));
  std::ranges::transform(text, text.begin(), [](char c) { return std::tolower(c); });
  return text.data();
}

nvml::nvml(vigil::device where) {
  if (!where.is_cuda()) {
    absence_ = "there is no GPU in use";
    return;
  }
  library_ = dlopen("libnvidia-ml.so.1", RTLD_NOW);
  if (library_ == nullptr) {
    absence_ = dlerror();
  } else if (!NVML_CALL(nvmlInitWithFlags, 0U) ||
             !NVML_CALL(nvmlDeviceGetHandleByPciBusId_v2, pci_address(where).c_str(), &gpu_)) {
    absence_ = "NVML cannot reach this GPU";
  }
}

nvml::~nvml() {
  if (library_ != nullptr) succeeds<decltype(nvmlShutdown)>(library_, "nvmlShutdown");
}

telemetry nvml::read() const {
  if (!absence_.empty()) return {};
  telemetry now{.sm_mhz = NVML_READ(nvmlDeviceGetClockInfo, NVML_CLOCK_SM),
                .memory_mhz = NVML_READ(nvmlDeviceGetClockInfo, NVML_CLOCK_MEM),
                .power_w = watts(NVML_READ(nvmlDeviceGetPowerUsage))};
  nvmlTemperature_t heat{nvmlTemperature_v1, NVML_TEMPERATURE_GPU, 0};
  if (NVML_CALL(nvmlDeviceGetTemperatureV, gpu_, &heat)) now.temperature_c = heat.temperature;

  unsigned long long reasons = 0;
  if (NVML_CALL(nvmlDeviceGetCurrentClocksEventReasons, gpu_, &reasons)) {
    constexpr auto power =
        nvmlClocksEventReasonSwPowerCap | nvmlClocksThrottleReasonHwPowerBrakeSlowdown;
    constexpr auto thermal =
        nvmlClocksEventReasonSwThermalSlowdown | nvmlClocksThrottleReasonHwThermalSlowdown;
    now.throttled = {(reasons & power) != 0, (reasons & thermal) != 0,
                     (reasons & ~(power | thermal | nvmlClocksEventReasonGpuIdle)) != 0};
  }
  return now;
}

void nvml::describe(machine_facts& facts) const {
  facts.why_no_nvml = absence_;
  if (!absence_.empty()) return;
  facts.now = read();

  std::array<char, NVML_SYSTEM_DRIVER_VERSION_BUFFER_SIZE> version{};
  if (NVML_CALL(nvmlSystemGetDriverVersion, version.data(),
                static_cast<unsigned>(version.size()))) {
    facts.driver = version.data();
  }
  facts.link = link_of(NVML_READ(nvmlDeviceGetCurrPcieLinkGeneration),
                       NVML_READ(nvmlDeviceGetCurrPcieLinkWidth));
  facts.best_link = link_of(NVML_READ(nvmlDeviceGetGpuMaxPcieLinkGeneration),
                            NVML_READ(nvmlDeviceGetMaxPcieLinkWidth));
  facts.highest_sm_mhz = NVML_READ(nvmlDeviceGetMaxClockInfo, NVML_CLOCK_SM);
  facts.highest_memory_mhz = NVML_READ(nvmlDeviceGetMaxClockInfo, NVML_CLOCK_MEM);
  facts.power_limit_w = watts(NVML_READ(nvmlDeviceGetEnforcedPowerLimit));
  facts.default_power_limit_w = watts(NVML_READ(nvmlDeviceGetPowerManagementDefaultLimit));

  nvmlEnableState_t persistence{};
  if (NVML_CALL(nvmlDeviceGetPersistenceMode, gpu_, &persistence)) {
    facts.persistence_mode = persistence == NVML_FEATURE_ENABLED;
  }
  // This process is one of them, though a container shows it under another number.
  std::array<nvmlProcessInfo_t, 256> processes{};
  unsigned count = processes.size();
  if (NVML_CALL(nvmlDeviceGetComputeRunningProcesses_v3, gpu_, &count, processes.data())) {
    facts.other_processes = std::max(count, 1U) - 1;
  }
}

}  // namespace bench
