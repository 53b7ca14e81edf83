#pragma once

#include <emmintrin.h>

#include <chrono>
#include <cstdint>
#include <vigil/options.hpp>

namespace vigil::detail {

/// Paces a polling loop and ends it after a timeout. A short wait never reads the clock.
class waiter {
 public:
  waiter(std::chrono::nanoseconds timeout, wait_policy policy)
      : timeout_(timeout), policy_(policy) {}

  /// Returns false once the time is up.
  [[nodiscard]] bool pause() {
    _mm_pause();
    return ++spins_ < free_spins || check_clock();
  }

 private:
  static constexpr std::uint64_t free_spins = 128;

  bool check_clock();

  std::chrono::nanoseconds timeout_;
  std::chrono::steady_clock::time_point began_{};
  std::uint64_t spins_ = 0;
  wait_policy policy_;
};

}  // namespace vigil::detail
