#include "keeper.hpp"

#include <algorithm>
#include <string>
#include <thread>
#include <vigil/error.hpp>

#include "fail.hpp"
#include "runtime_core.hpp"
#include "trace_range.hpp"

namespace vigil::detail {

using namespace std::chrono_literals;

keeper::keeper(runtime_core& core) : core_(core), lock_(core.home_.mutex) {}

void keeper::run() {
  process& home = core_.home_;
  const auto interval = std::min<std::chrono::microseconds>(core_.settings_.lease / 8, 1ms);

  while (!home.exiting) {
    const bool running = core_.phase_ == phase::running;
    if (running && needs_successor()) {
      launch_successor();
      continue;
    }
    if ((!running || is_overdue()) && kernel_has_ended()) break;
    home.changed.wait_for(lock_, interval);
  }

  core_.has_keeper_ = false;
  home.changed.notify_all();
  if (core_.kernel_may_run_) {
    // The process is exiting around a kernel that will not end. Keep its memory until then.
    lock_.unlock();
    for (;;) std::this_thread::sleep_for(1h);
  }
}

bool keeper::needs_successor() {
  runtime_memory& memory = core_.memory_;
  if (!core_.wants_hold()) return launched_ - memory.least_reported(&channel_report::retired) < 2;

  // The newest lease is the one held, so that nothing sits queued behind it, in the way of other
  // streams. If a channel has already left that lease, it takes another.
  const bool too_late = memory.most_reported(&channel_report::retired) == launched_;
  memory.set_control(launched_ + (too_late ? 1 : 0));
  return too_late;
}

void keeper::launch_successor() {
  lease_plan plan = core_.memory_.plan();
  plan.number = ++launched_;
  std::string refusal;
  lock_.unlock();
  try {
    const trace_range range{"vigil handover"};
    core_.backend_->launch(plan);
  } catch (const error& thrown) {
    refusal = std::string_view{thrown.what()}.substr(error_prefix.size());
  }
  lock_.lock();
  if (!refusal.empty()) core_.declare_fault(refusal);
}

bool keeper::is_overdue() {
  const auto now = std::chrono::steady_clock::now();
  const std::uint64_t heartbeat = core_.memory_.least_reported(&channel_report::heartbeat);
  if (heartbeat != heartbeat_) {
    heartbeat_ = heartbeat;
    heartbeat_seen_at_ = now;
  }
  // Also true while starting, where some drivers launch nothing until they are asked.
  return now - heartbeat_seen_at_ > 5ms;
}

bool keeper::kernel_has_ended() {
  // Only a query that began after the stop can tell that no lease will follow.
  const bool was_stopping = core_.phase_ != phase::running;
  lock_.unlock();
  const activity now = core_.backend_->query();
  const bool ended = !now.running && (was_stopping || !now.fault.empty());
  if (ended) core_.backend_.reset();
  lock_.lock();

  if (!now.fault.empty()) core_.declare_fault(now.fault);
  if (ended) core_.note_kernel_ended();
  return ended;
}

}  // namespace vigil::detail
