#pragma once

#include <pthread.h>

#include <functional>

namespace vigil::detail {

/// Starts one of the library's threads, to be joined or detached. It takes no signals, and if the
/// caller is pinned to one core, where it presumably spins, the thread runs on the others.
[[nodiscard]] pthread_t start_thread(const char* name, std::function<void()> work);

[[nodiscard]] bool on_library_thread();

}  // namespace vigil::detail
