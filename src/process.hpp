#pragma once

#include <condition_variable>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <vector>

#include "reclaimer.hpp"

namespace vigil::detail {

class copy_lane;
class runtime_core;

/// What the runtimes of a process share. It is never destroyed, so it serves static destructors
/// too; a child of fork gets a new one.
struct process {
  static process& current();
  /// Registers an exit handler that stops every runtime and thread.
  static void stop_at_exit();

  /// Whether a thread of the library may be inside CUDA for a caller that has stopped waiting.
  [[nodiscard]] bool has_work_left_behind() const {
    return !overdue_errands.empty() || late_launches > 0;
  }

  /// Guards this and the lifecycle of every runtime. Never held during a CUDA call or a request.
  std::mutex mutex;
  std::condition_variable changed;

  std::vector<runtime_core*> runtimes;
  std::uint64_t next_runtime_id = 0;
  int hold_pauses = 0;
  /// The device of each errand that its caller has stopped waiting for.
  std::multiset<int> overdue_errands;
  /// Launchers' calls, and their threads, that nobody waits for any more.
  int late_launches = 0;
  bool exiting = false;
  reclaimer retired_memory{*this};
  std::map<int, std::weak_ptr<copy_lane>> copy_lanes;
  /// Kept, so that a child of fork never calls CUDA to destroy them.
  std::vector<std::shared_ptr<copy_lane>> inherited_lanes;
  process* parent = nullptr;  ///< Only so that leak checkers still see it.
};

/// Lets held leases lapse while the library makes a CUDA call that may wait for their kernels.
class holds_paused {
 public:
  holds_paused();
  holds_paused(const holds_paused&) = delete;
  holds_paused& operator=(const holds_paused&) = delete;
  ~holds_paused();

 private:
  process& home_ = process::current();
};

}  // namespace vigil::detail
