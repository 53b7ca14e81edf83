#include "background.hpp"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <system_error>
#include <utility>

#include "fail.hpp"

namespace vigil::detail {
namespace {

/// A new thread inherits the mask, so no signal can reach it even for a moment.
class signals_blocked {
 public:
  signals_blocked() {
    sigset_t blocked;
    sigfillset(&blocked);
    for (const int own_fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS}) {
      sigdelset(&blocked, own_fault);
    }
    pthread_sigmask(SIG_BLOCK, &blocked, &before_);
  }
  signals_blocked(const signals_blocked&) = delete;
  signals_blocked& operator=(const signals_blocked&) = delete;
  ~signals_blocked() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_{};
};

/// On the host, nvcc turns a `__device__` function into a silent call of `exit`, and nothing
/// reveals that at compile time. Thread-local destructors are the first thing that `exit` runs.
struct exit_witness {
  bool at_work = false;

  ~exit_witness() {
    if (!at_work) return;
    static_cast<void>(std::fputs(
        "vigil: a handler ended the process. With runs_on_host, mark it and all that it calls "
        "VIGIL_HOST_DEVICE, not __device__.\n",
        stderr));
  }
};

thread_local exit_witness witness;

}  // namespace

std::thread start_background(const char* name, std::function<void()> work) {
  const signals_blocked blocked;
  cpu_set_t cores;
  const bool pinned =
      !witness.at_work && sched_getaffinity(0, sizeof cores, &cores) == 0 && CPU_COUNT(&cores) == 1;
  for (int core = 0; pinned && core < CPU_SETSIZE; ++core) {
    if (CPU_ISSET(core, &cores)) {
      CPU_CLR(core, &cores);
    } else {
      CPU_SET(core, &cores);
    }
  }
  try {
    return std::thread{[=, work = std::move(work)] {
      pthread_setname_np(pthread_self(), name);
      // Fails, and changes nothing, if the process may use no other core.
      if (pinned) sched_setaffinity(0, sizeof cores, &cores);
      witness.at_work = true;
      work();
      witness.at_work = false;
    }};
  } catch (const std::system_error& refusal) {
    fail("cannot start a thread ({}); raise the process's limit on threads", refusal.what());
  }
}

std::chrono::steady_clock::time_point deadline_after(std::chrono::nanoseconds timeout) {
  return std::chrono::steady_clock::now() +
         std::clamp<std::chrono::nanoseconds>(timeout, {}, std::chrono::years{100});
}

}  // namespace vigil::detail
