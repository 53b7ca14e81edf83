#pragma once

#include <atomic>
#include <cstdint>
#include <vigil/detail/client/waiter.hpp>

#include "os/deadline.hpp"
#include "os/futex.hpp"

namespace vigil::detail {

/// Threads reach its front one at a time, in the order in which they came, and sleep until then.
class waiting_line {
 public:
  /// Returns false if the time is up first.
  [[nodiscard]] bool reach_front(waiter& wait) {
    ++behind_;
    bool reached = false;
    for (bool woken = false; !reached;) {
      front seen = front_;
      if (seen == front::free || (seen == front::passed_on && woken)) {
        reached = front_.compare_exchange_strong(seen, front::taken);
      } else if (wait.in_time()) {
        woken = futex_wait(front_, seen, wait.time_left());
      } else {
        break;
      }
    }
    --behind_;
    return reached;
  }

  void leave_front() {
    passed_on_at_.store(steady_clock::now(), std::memory_order_relaxed);
    front_ = front::passed_on;
    if (behind_ != 0 && futex_wake(front_)) return;
    front expected = front::passed_on;
    // A thread may have fallen asleep since.
    if (front_.compare_exchange_strong(expected, front::free) && behind_ != 0) futex_wake(front_);
  }

  /// Whether the thread that was woken last is taking long, probably because it has no core.
  [[nodiscard]] bool is_stuck() const {
    return front_.load(std::memory_order_relaxed) == front::passed_on &&
           steady_clock::now() - passed_on_at_.load(std::memory_order_relaxed) >
               std::chrono::microseconds{60};
  }

  [[nodiscard]] std::uint32_t length() const { return behind_; }

 private:
  enum class front : std::uint32_t {  // NOLINT(performance-enum-size): a futex.
    free,
    taken,
    passed_on,  ///< To the thread that is waking up, and not to a newcomer.
  };

  std::atomic<front> front_{front::free};
  std::atomic<std::uint32_t> behind_{0};
  std::atomic<deadline> passed_on_at_;
};

}  // namespace vigil::detail
