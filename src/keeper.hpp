#pragma once

#include <chrono>
#include <cstdint>
#include <mutex>

namespace vigil::detail {

class runtime_core;

/// The one thread that launches a runtime's leases and watches for their end or death.
class keeper {
 public:
  explicit keeper(runtime_core& core);

  /// Returns once no kernel of the runtime is left.
  void run();

 private:
  [[nodiscard]] bool needs_successor();
  void launch_successor();
  [[nodiscard]] bool is_overdue();
  [[nodiscard]] bool kernel_has_ended();

  runtime_core& core_;
  std::unique_lock<std::mutex> lock_;
  std::uint64_t launched_ = 0;
  std::uint64_t heartbeat_ = 0;
  std::chrono::steady_clock::time_point heartbeat_seen_at_{};
};

}  // namespace vigil::detail
