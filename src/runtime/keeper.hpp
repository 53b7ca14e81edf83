#pragma once

#include <cstdint>

#include "runtime/runtime_core.hpp"

namespace vigil::detail {

/// The one thread that launches a runtime's leases and watches for their end or death. While the
/// runtime serves, it takes no lock, so no other thread of the process can hold it up.
class keeper {
 public:
  explicit keeper(runtime_core& core) : core_(core) {}

  /// Returns once no kernel of the runtime is left.
  void run();

 private:
  [[nodiscard]] bool needs_successor();
  void launch_successor();
  [[nodiscard]] bool is_overdue();
  [[nodiscard]] bool kernel_has_ended();

  runtime_core& core_;
  std::uint64_t launched_ = 0;
  std::uint64_t heartbeat_ = 0;
  steady_clock::time_point heartbeat_seen_at_{};
};

}  // namespace vigil::detail
