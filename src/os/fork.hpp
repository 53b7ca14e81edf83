#pragma once

#include <pthread.h>

#include <atomic>

namespace vigil::detail {

/// Differs between a process and its children, which must leave what they inherit alone.
inline unsigned fork_generation() {
  static unsigned generation = 0;
  [[maybe_unused]] static const int once = pthread_atfork(nullptr, nullptr, [] { ++generation; });
  return generation;
}

/// The process's one `T`. It is never destroyed, so it serves static destructors too. A child of
/// fork gets a new one, because the old one's threads are gone and its locks may be taken.
template <class T>
T& process_local() {
  struct instance {
    unsigned generation;
    instance* inherited;  ///< Only so that leak checkers still see it.
    T value{};
  };
  static std::atomic<instance*> newest{nullptr};
  instance* found = newest;
  if (found == nullptr || found->generation != fork_generation()) {
    auto* made = new instance{fork_generation(), found};
    if (newest.compare_exchange_strong(found, made)) return made->value;
    delete made;
  }
  return found->value;
}

}  // namespace vigil::detail
