#pragma once

#include <algorithm>
#include <chrono>
#include <thread>

// How set-up waits. Nothing notifies, so no waiter holds a lock that another thread needs.
namespace vigil::detail {

using steady_clock = std::chrono::steady_clock;
using deadline = steady_clock::time_point;

/// `timeout` from now, short of overflowing the clock.
inline deadline deadline_after(std::chrono::nanoseconds timeout) {
  return steady_clock::now() +
         std::clamp<std::chrono::nanoseconds>(timeout, {}, std::chrono::years{100});
}

/// How long a wait that began then may sleep: not at first, and then too little to matter.
inline std::chrono::nanoseconds backoff(steady_clock::time_point began) {
  using namespace std::chrono_literals;
  const auto waited = steady_clock::now() - began;
  return waited < 1ms ? 0ns : std::min<std::chrono::nanoseconds>(waited / 32, 1ms);
}

/// Returns whether the condition was met. It is asked once more when the time is up.
template <class Condition>
bool poll_until(deadline end, Condition met) {
  for (const auto began = steady_clock::now(); !met();) {
    if (steady_clock::now() >= end) return met();
    std::this_thread::yield();
    std::this_thread::sleep_for(backoff(began));
  }
  return true;
}

}  // namespace vigil::detail
