#pragma once

#include <chrono>
#include <functional>
#include <vigil/device.hpp>

namespace vigil::detail {

/// Runs `work` on a thread of its own, because any CUDA call may block and none can be cancelled.
/// The caller's current device, capture mode and last error stay as they are.
///
/// Rethrows what `work` throws, and returns false if the time is up first. The work may then go on,
/// so it must own all that it touches; later errands on the device begin only once it has ended.
[[nodiscard]] bool run_errand(device where, std::chrono::nanoseconds timeout,
                              std::function<void()> work);

}  // namespace vigil::detail
