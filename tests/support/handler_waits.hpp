#pragma once

#include <cstdint>
#include <vigil/handler.hpp>

#include "requests.hpp"

// The ways in which the tests' handlers take their time, on both back ends.
namespace test {

inline VIGIL_HOST_DEVICE std::uint32_t load(const std::uint32_t& shared) {
#ifdef __CUDA_ARCH__
  return *static_cast<const volatile std::uint32_t*>(&shared);
#else
  return __atomic_load_n(&shared, __ATOMIC_ACQUIRE);
#endif
}

inline VIGIL_HOST_DEVICE void raise(std::uint32_t& shared) {
#ifdef __CUDA_ARCH__
  *static_cast<volatile std::uint32_t*>(&shared) = 1;
#else
  __atomic_store_n(&shared, 1, __ATOMIC_RELEASE);
#endif
}

inline VIGIL_HOST_DEVICE void spin_for(std::uint64_t nanoseconds) {
  using arch = vigil::detail::team_arch;
  const std::uint64_t began = arch::nanoseconds();
  while (arch::nanoseconds() - began < nanoseconds) {
  }
}

/// A handler that derives from this can be held up at a `gate`.
struct Waiter {
  static constexpr bool runs_on_host = true;

  VIGIL_HOST_DEVICE void operator()(vigil::solo team, const Wait& wait, bool& stopped) const {
    raise(wait.gate[1]);
    while (load(wait.gate[0]) == 0 && !stopped) stopped = wait.heed_stop && team.stop_requested();
  }
};

}  // namespace test
