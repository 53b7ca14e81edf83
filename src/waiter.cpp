#include <thread>
#include <vigil/detail/waiter.hpp>

namespace vigil::detail {

bool waiter::check_clock() {
  const auto now = std::chrono::steady_clock::now();
  if (spins_ == free_spins) began_ = now;
  if (now - began_ >= timeout_) return false;
  if (policy_ == wait_policy::yield) std::this_thread::yield();
  return true;
}

}  // namespace vigil::detail
