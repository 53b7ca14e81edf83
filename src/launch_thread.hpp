#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <thread>
#include <vigil/detail/waiter.hpp>
#include <vigil/device.hpp>
#include <vigil/options.hpp>

namespace vigil::detail {

struct process;

/// Makes a launcher's launches, so that its caller can stop waiting for one. Unlike an errand's,
/// this thread stays and spins, because a launcher's time is compared with a runtime's.
class launch_thread {
 public:
  /// `launch` must own all that it touches. It is destroyed on the thread.
  launch_thread(device where, const options& settings, std::function<void()> launch);
  launch_thread(const launch_thread&) = delete;
  launch_thread& operator=(const launch_thread&) = delete;
  /// Does not wait for a launch that has timed out.
  ~launch_thread();

  /// Whether the last launch has ended in time.
  [[nodiscard]] bool wait_until_idle(waiter& wait) const;
  /// For an idle thread. Rethrows what `launch` throws, and returns false if the time is up first.
  [[nodiscard]] bool run(waiter& wait);
  /// Whether this process is a child of fork, which lacks the thread.
  [[nodiscard]] bool is_inherited() const;

 private:
  struct mailbox;

  process& home_;
  std::chrono::nanoseconds closing_timeout_;
  std::shared_ptr<mailbox> mailbox_;
  std::thread thread_;
};

}  // namespace vigil::detail
