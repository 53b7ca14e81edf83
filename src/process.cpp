#include "process.hpp"

#include <pthread.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>

#include "runtime_core.hpp"

namespace vigil::detail {
namespace {

using namespace std::chrono_literals;

process* this_process = nullptr;

void stop_everything() {
  process& home = process::current();
  std::unique_lock lock{home.mutex};
  if (home.exiting) return;
  const auto all_ended = [&] {
    return std::ranges::none_of(home.runtimes, &runtime_core::has_keeper) &&
           !home.has_work_left_behind();
  };
  for (runtime_core* runtime : home.runtimes) runtime->request_stop();
  home.changed.wait_for(lock, 500ms, all_ended);

  // Whatever is still running must at least be out of CUDA before that shuts down.
  home.exiting = true;
  home.changed.notify_all();
  home.changed.wait_for(lock, 100ms, all_ended);
  for (runtime_core* runtime : home.runtimes) runtime->detach_keeper();
  home.retired_memory.finish(lock);
}

void disown_inheritance() {
  process* parent = this_process;
  for (runtime_core* runtime : parent->runtimes) runtime->disown();
  this_process = new process;
  for (const auto& [ordinal, lane] : parent->copy_lanes) {
    this_process->inherited_lanes.push_back(lane.lock());
  }
  parent->mutex.unlock();
  this_process->parent = parent;
}

}  // namespace

process& process::current() {
  static std::once_flag once;
  std::call_once(once, [] {
    this_process = new process;
    pthread_atfork([] { this_process->mutex.lock(); }, [] { this_process->mutex.unlock(); },
                   disown_inheritance);
    stop_at_exit();
  });
  return *this_process;
}

void process::stop_at_exit() { static_cast<void>(std::atexit(stop_everything)); }

holds_paused::holds_paused() {
  const std::scoped_lock lock{home_.mutex};
  ++home_.hold_pauses;
  for (runtime_core* runtime : home_.runtimes) runtime->let_lease_lapse();
}

holds_paused::~holds_paused() {
  const std::scoped_lock lock{home_.mutex};
  --home_.hold_pauses;
}

}  // namespace vigil::detail
