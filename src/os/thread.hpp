#pragma once

#include <pthread.h>

#include <functional>
#include <span>

namespace vigil::detail {

using core_list = std::span<const unsigned>;

/// Starts one of the library's threads, to be joined or detached. It takes no signals. Without
/// `cores` it stays within those that the process started with, and if the caller is pinned to one,
/// where it presumably spins, on the others.
[[nodiscard]] pthread_t start_thread(const char* name, std::function<void()> work,
                                     core_list cores = {});
void move_thread(pthread_t thread, core_list cores);

/// Whether such a thread would get no time while the caller spins.
[[nodiscard]] bool would_starve(core_list cores);

[[nodiscard]] bool on_library_thread();

}  // namespace vigil::detail
