#pragma once

#include <chrono>
#include <functional>
#include <thread>

namespace vigil::detail {

/// Starts one of the library's threads. It takes no signals, and if the caller is pinned to one
/// core, where it presumably spins, the thread runs on the others.
std::thread start_background(const char* name, std::function<void()> work);

/// `timeout` from now, short of overflowing the clock.
std::chrono::steady_clock::time_point deadline_after(std::chrono::nanoseconds timeout);

}  // namespace vigil::detail
