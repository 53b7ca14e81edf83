#pragma once

#include <atomic>
#include <chrono>
#include <memory>
#include <optional>
#include <utility>

#include "errand.hpp"
#include "fail.hpp"
#include "process.hpp"

namespace vigil::detail {

/// Constructs a `T` that loads kernels, on an errand, because loading waits for those that run.
template <class T, class... Arguments>
std::shared_ptr<T> set_up(device where, std::chrono::nanoseconds timeout,
                          const Arguments&... arguments) {
  struct workshop {
    std::optional<holds_paused> paused;
    std::shared_ptr<T> made;
    /// Whoever comes second owns what was made: destroying it may block, so the caller never does.
    std::atomic_flag settled;
  };
  const auto shared = std::make_shared<workshop>();
  if (where.is_cuda()) shared->paused.emplace();
  const auto make = [=] {
    shared->made = std::make_shared<T>(arguments...);
    if (shared->settled.test_and_set()) shared->made.reset();
  };
  if (!run_errand(where, timeout, make) && !shared->settled.test_and_set()) {
    fail(
        "set-up did not finish within options::setup_timeout, as other work keeps the GPU or its "
        "driver busy; start before that work, or allow more time");
  }
  return std::move(shared->made);
}

}  // namespace vigil::detail
