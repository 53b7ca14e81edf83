#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "runtime/launch_watch.hpp"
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
  void count_gaps();
  [[nodiscard]] bool has_been_idle();
  [[nodiscard]] bool has_work() const;
  void park();
  [[nodiscard]] bool is_overdue();
  [[nodiscard]] bool kernel_has_ended();

  runtime_core& core_;
  std::optional<launch_watch> watch_;
  std::uint64_t launched_ = 0;
  bool was_parked_ = false;
  /// The length of the last sleep, if no launch has come since.
  steady_clock::duration slept_{};

  /// For each of the last leases: why there was a gap before it, if there was one.
  std::array<gap_cause, 4> causes_{};
  std::uint64_t gaps_ = 0;

  std::uint64_t served_ = 0;
  steady_clock::time_point active_at_ = steady_clock::now();
};

}  // namespace vigil::detail
