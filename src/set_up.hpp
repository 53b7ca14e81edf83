#pragma once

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
std::shared_ptr<T> set_up(device where, std::chrono::nanoseconds timeout, Arguments... arguments) {
  struct workshop {
    std::optional<holds_paused> paused;
    std::shared_ptr<T> made;
  };
  const auto shared = std::make_shared<workshop>();
  if (where.is_cuda()) shared->paused.emplace();
  if (!run_errand(where, timeout, [=] { shared->made = std::make_shared<T>(arguments...); })) {
    fail(
        "set-up did not finish within options::setup_timeout, as other work keeps the GPU or its "
        "driver busy; start before that work, or allow more time");
  }
  return std::move(shared->made);
}

}  // namespace vigil::detail
