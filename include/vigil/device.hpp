#pragma once

#include <string>
#include <vigil/detail/protocol/portability.hpp>

namespace vigil {

/// Where handlers run. Vigil never falls back from one device to another.
class VIGIL_DETAIL_API device {
 public:
  /// Throws `vigil::error` without a driver or such a GPU.
  [[nodiscard]] static device cuda(int ordinal = 0);
  /// Runs the same protocol on CPU threads, for tests and debugging.
  [[nodiscard]] static device host() noexcept { return device{host_ordinal}; }
  /// 0 without a usable driver.
  [[nodiscard]] static int cuda_count() noexcept;

  [[nodiscard]] bool is_cuda() const noexcept { return ordinal_ != host_ordinal; }
  /// The CUDA device number; -1 for the host.
  [[nodiscard]] int ordinal() const noexcept { return ordinal_; }
  [[nodiscard]] std::string name() const;

  friend bool operator==(device, device) = default;

 private:
  static constexpr int host_ordinal = -1;

  explicit device(int ordinal) noexcept : ordinal_(ordinal) {}

  int ordinal_;
};

}  // namespace vigil
