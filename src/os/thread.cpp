#include "os/thread.hpp"

#include <fmt/ranges.h>
#include <sched.h>
#include <unistd.h>

#include <csignal>
#include <memory>
#include <system_error>
#include <tuple>
#include <utility>

#include "os/fail.hpp"
#include "os/locked_memory.hpp"

namespace vigil::detail {
namespace {

thread_local bool is_library_thread = false;

/// What `taskset` or a service manager has allowed, before the program pins any thread.
const cpu_set_t& cores_at_load() {
  static const cpu_set_t allowed = [] {
    cpu_set_t cores{};
    sched_getaffinity(getpid(), sizeof cores, &cores);
    return cores;
  }();
  return allowed;
}
[[gnu::constructor]] void note_cores_at_load() { cores_at_load(); }

cpu_set_t own_cores() {
  cpu_set_t own{};
  sched_getaffinity(0, sizeof own, &own);
  return own;
}

cpu_set_t choose_cores(core_list given) {
  cpu_set_t cores{};
  for (const unsigned core : given) CPU_SET(core, &cores);
  if (!given.empty()) return cores;
  const cpu_set_t own = own_cores();
  if (is_library_thread) return own;
  CPU_AND(&cores, &own, &cores_at_load());
  if (CPU_COUNT(&own) == 1) CPU_XOR(&cores, &cores, &cores_at_load());
  return CPU_COUNT(&cores) > 0 ? cores : cores_at_load();
}

/// All but those that a thread's own faults raise.
sigset_t blocked_signals() {
  sigset_t blocked;
  sigfillset(&blocked);
  for (const int own_fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS}) {
    sigdelset(&blocked, own_fault);
  }
  return blocked;
}

struct thread_start {
  const char* name;
  std::function<void()> work;

  static void* run(void* address) {
    const std::unique_ptr<thread_start> self{static_cast<thread_start*>(address)};
    pthread_setname_np(pthread_self(), self->name);
    is_library_thread = true;
    self->work();
    return nullptr;
  }
};

/// Placed from here, because it might never get to run on its creator's core.
int create_on(const cpu_set_t* cores, pthread_t& thread, thread_start& start) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  if (cores != nullptr) pthread_attr_setaffinity_np(&attributes, sizeof *cores, cores);
  // A new thread inherits the mask, so no signal can reach it even for a moment.
  const sigset_t blocked = blocked_signals();
  sigset_t before;
  pthread_sigmask(SIG_BLOCK, &blocked, &before);
  const int refusal = pthread_create(&thread, &attributes, thread_start::run, &start);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  pthread_attr_destroy(&attributes);
  return refusal;
}

[[noreturn]] void refuse_cores(core_list cores) {
  fail("options::cores is {}, and this process may use none of those; see its cpuset", cores);
}

}  // namespace

pthread_t start_thread(const char* name, std::function<void()> work, core_list cores) {
  auto start = std::make_unique<thread_start>(thread_start{name, std::move(work)});
  const cpu_set_t chosen = choose_cores(cores);
  pthread_t thread{};
  int refusal = create_on(&chosen, thread, *start);
  if (refusal == EINVAL && !cores.empty()) refuse_cores(cores);
  // The process may have lost those cores since it started.
  if (refusal == EINVAL) refusal = create_on(nullptr, thread, *start);
  if (refusal != 0 && sched_getscheduler(0) == SCHED_DEADLINE) {
    fail(
        "a SCHED_DEADLINE thread cannot start threads; set Vigil up on another thread, or set "
        "SCHED_FLAG_RESET_ON_FORK");
  }
  if (refusal != 0) {
    fail("cannot start a thread ({}); {}", std::generic_category().message(refusal),
         locked_memory_remedy().value_or("raise the process's limit on threads"));
  }
  std::ignore = start.release();
  return thread;
}

void move_thread(pthread_t thread, core_list cores) {
  const cpu_set_t chosen = choose_cores(cores);
  if (pthread_setaffinity_np(thread, sizeof chosen, &chosen) != 0) refuse_cores(cores);
}

bool would_starve(core_list cores) {
  const int policy = sched_getscheduler(0) & ~SCHED_RESET_ON_FORK;
  const cpu_set_t own = own_cores();
  const cpu_set_t chosen = choose_cores(cores);
  return (policy == SCHED_FIFO || policy == SCHED_RR) && CPU_COUNT(&own) == 1 &&
         CPU_EQUAL(&own, &chosen);
}

bool on_library_thread() { return is_library_thread; }

}  // namespace vigil::detail
