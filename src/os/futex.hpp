#pragma once

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <chrono>
#include <cstdint>

// Unlike the standard's waits, these have a timeout, and tell who was woken.
namespace vigil::detail {

/// Sleeps unless the word differs from `seen`. Returns whether `futex_wake` ended that.
template <class Word>
bool futex_wait(const std::atomic<Word>& word, Word seen, std::chrono::nanoseconds timeout) {
  const std::int64_t ns = std::max<std::int64_t>(timeout.count(), 0);
  const timespec limit{ns / 1'000'000'000, ns % 1'000'000'000};
  return syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, std::bit_cast<std::uint32_t>(seen),
                 &limit) == 0;
}

/// Wakes the thread that has slept longest, of those with the highest real-time priority. Returns
/// whether there was one.
template <class Word>
bool futex_wake(const std::atomic<Word>& word) {
  return syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, 1) > 0;
}

}  // namespace vigil::detail
