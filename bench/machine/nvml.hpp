#pragma once

#include <string>
#include <vigil/device.hpp>

#include "facts.hpp"
#include "telemetry.hpp"

struct nvmlDevice_st;

namespace bench {

/// NVIDIA's management library, loaded at run time. Without it every reading is unset.
class nvml {
 public:
  explicit nvml(vigil::device where);
  nvml(const nvml&) = delete;
  nvml& operator=(const nvml&) = delete;
  ~nvml();

  /// Why there are no readings; empty if there are.
  [[nodiscard]] const std::string& absence() const { return absence_; }
  [[nodiscard]] telemetry read() const;
  void describe(machine_facts& facts) const;

 private:
  void* library_ = nullptr;
  nvmlDevice_st* gpu_ = nullptr;
  std::string absence_;
};

/// As in /sys/bus/pci/devices.
std::string pci_address(vigil::device gpu);

}  // namespace bench
