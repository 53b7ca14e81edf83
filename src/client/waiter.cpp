#include <algorithm>
#include <thread>
#include <vigil/detail/client/waiter.hpp>

namespace vigil::detail {

bool waiter::in_time() {
  const auto now = std::chrono::steady_clock::now();
  if (began_ == std::chrono::steady_clock::time_point{}) began_ = now;
  return now - began_ < timeout_;
}

std::chrono::nanoseconds waiter::time_left() const {
  return std::max(timeout_, {}) - (std::chrono::steady_clock::now() - began_);
}

void waiter::give_way() const {
  if (policy_ == wait_policy::yield) {
    std::this_thread::yield();
  } else {
    for (std::uint64_t i = 0; i < spins_per_look; ++i) arch::pause();
  }
}

}  // namespace vigil::detail
