#include "runtime/keeper.hpp"

#include <algorithm>
#include <thread>

#include "cuda/trace_range.hpp"
#include "os/fail.hpp"

namespace vigil::detail {

using namespace std::chrono_literals;

void keeper::run() {
  const auto interval = std::min<std::chrono::microseconds>(core_.settings().lease / 8, 1ms);
  while (!process_is_exiting()) {
    if (core_.control().load() == control_finish &&
        std::ranges::all_of(core_.pool().clients(), &client::all_answered)) {
      core_.control().end(control_stop);
    }
    const bool running = core_.control().load() != control_stop;
    if (running && needs_successor()) {
      launch_successor();
      continue;
    }
    if ((!running || is_overdue()) && kernel_has_ended()) return core_.note_keeper_left();
    std::this_thread::sleep_for(interval);
  }

  // The process is exiting around a kernel that will not end. Keep its memory until then.
  core_.note_keeper_left();
  for (;;) std::this_thread::sleep_for(1h);
}

bool keeper::needs_successor() {
  const runtime_memory& memory = core_.memory();
  const std::uint64_t word = core_.control().load();
  if (!control_hold::is_hold(word)) {
    return launched_ - memory.least_reported(&server_report::retired) < 2;
  }

  // The newest lease is the one held, so that nothing sits queued behind it, in the way of other
  // streams. If a server has already left that lease, it takes another.
  const bool too_late = memory.most_reported(&server_report::retired) == launched_;
  core_.control().replace(word, control_hold::on_lease(word, launched_ + (too_late ? 1 : 0)));
  return too_late;
}

void keeper::launch_successor() {
  lease_params params = core_.memory().params();
  params.number = ++launched_;
  try {
    const trace_range range{"vigil handover"};
    core_.leases().launch(params);
  } catch (const error& thrown) {
    core_.declare_fault(std::string_view{thrown.what()}.substr(error_prefix.size()));
  }
}

bool keeper::is_overdue() {
  const auto now = steady_clock::now();
  const std::uint64_t heartbeat = core_.memory().least_reported(&server_report::heartbeat);
  if (heartbeat != heartbeat_) {
    heartbeat_ = heartbeat;
    heartbeat_seen_at_ = now;
  }
  // Also true while starting, where some drivers launch nothing until they are asked.
  return now - heartbeat_seen_at_ > 5ms;
}

bool keeper::kernel_has_ended() {
  // Only a query that began after the stop can tell that no lease will follow.
  const bool was_stopping = core_.control().load() == control_stop;
  const activity now = core_.leases().query();
  if (!now.fault.empty()) core_.declare_fault(now.fault);
  const bool ended = !now.running && (was_stopping || !now.fault.empty());
  if (ended) core_.note_kernel_ended();
  return ended;
}

}  // namespace vigil::detail
