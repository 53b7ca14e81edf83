#pragma once

#include <chrono>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>

#include "cuda/context.hpp"
#include "os/thread.hpp"

/// The one thread that makes the CUDA calls which may block, in the order in which they are asked
/// for. No such call can be cancelled, so a job must own all that it touches.
namespace vigil::detail::cuda_worker {

/// The thread that waits for a job, until its time is up.
class caller {
 public:
  /// Runs `touch` unless the caller has left, and keeps it from leaving meanwhile: the one way in
  /// which a job may reach the caller's memory.
  template <class Touch>
  bool if_waiting(Touch touch) {
    const std::scoped_lock lock{mutex_};
    if (waiting_) touch();
    return waiting_;
  }

  void leave() {
    const std::scoped_lock lock{mutex_};
    waiting_ = false;
  }

 private:
  std::mutex mutex_;
  bool waiting_ = true;
};

/// Runs `job` in that context, and rethrows what it throws. Returns false if the time is up first:
/// a job that has not begun by then never does.
[[nodiscard]] bool run(const context& in, std::chrono::nanoseconds timeout,
                       std::function<void(caller&)> job);

/// When to run a job again; unset if it is finished.
using retry_after = std::optional<std::chrono::nanoseconds>;

/// Queues a job that nobody waits for. It must not throw, and does not run once the process exits.
/// Exported for tests.
VIGIL_DETAIL_API void post(std::function<retry_after()> job);

void move_to(core_list cores);

/// Why a job may not have ended in time, and what to do; `remedy` is for a busy GPU.
[[nodiscard]] std::string explain_delay(std::string_view remedy);

/// Whether no job is queued or running, or none ever will be.
[[nodiscard]] bool is_idle();

}  // namespace vigil::detail::cuda_worker
