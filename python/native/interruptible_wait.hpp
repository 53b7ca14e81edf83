#pragma once

#include <nanobind/nanobind.h>

#include <chrono>
#include <utility>
#include <vigil/detail/client/waiter.hpp>

#include "without_gil.hpp"

namespace vigil::python {

/// A wait that keeps the GIL at first, because getting it back from a busy thread takes 5 ms. Later
/// it lets other threads run, and throws at Ctrl-C.
class interruptible_wait {
 public:
  using clock = std::chrono::steady_clock;
  static constexpr std::chrono::nanoseconds with_gil = std::chrono::microseconds{100};
  static constexpr std::chrono::nanoseconds between_signal_checks = std::chrono::milliseconds{50};

  explicit interruptible_wait(detail::waiter whole) : whole_(whole) {}
  interruptible_wait(const interruptible_wait&) = delete;
  interruptible_wait& operator=(const interruptible_wait&) = delete;
  ~interruptible_wait() {
    if (thread_ != nullptr) restore_gil(thread_);
  }

  template <class Condition>
  [[nodiscard]] bool until(Condition met) {
    return whole_.until([&] { return met() || (count_turn(), false); });
  }

  /// For each turn of a loop.
  void count_turn() {
    if (turns_++ % 64 == 0) look_at_clock();
  }

  void look_at_clock() {
    const clock::time_point now = clock::now();
    if (due_ == clock::time_point{}) due_ = now + with_gil;
    if (now >= due_) {
      if (thread_ != nullptr) restore_gil(std::exchange(thread_, nullptr));
      if (PyErr_CheckSignals() != 0) throw nanobind::python_error{};
      thread_ = PyEval_SaveThread();
      due_ = clock::now() + between_signal_checks;
    }
  }

  [[nodiscard]] bool has_gil() const { return thread_ == nullptr; }
  [[nodiscard]] detail::waiter& whole() { return whole_; }

 private:
  detail::waiter whole_;
  clock::time_point due_;
  PyThreadState* thread_ = nullptr;
  unsigned turns_ = 0;
};

}  // namespace vigil::python
