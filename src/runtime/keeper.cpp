#include "runtime/keeper.hpp"

#include <algorithm>
#include <thread>
#include <utility>

#include "cuda/trace_range.hpp"
#include "os/fail.hpp"
#include "os/futex.hpp"

namespace vigil::detail {

using namespace std::chrono_literals;

void keeper::run() {
  const auto interval = std::min<std::chrono::microseconds>(core_.settings().lease / 8, 1ms);
  while (!process_is_exiting()) {
    if (core_.control().load() == control_finish &&
        std::ranges::all_of(core_.pool().clients(), &client::all_answered)) {
      core_.control().end(control_stop);
    }
    count_gaps();
    core_.check_matrices();
    if (has_been_idle()) {
      park();
      continue;
    }
    const bool running = core_.control().load() != control_stop;
    if (running && needs_successor()) {
      launch_successor();
      continue;
    }
    if ((!running || is_overdue()) && kernel_has_ended()) return core_.note_keeper_left();
    const auto fell_asleep = steady_clock::now();
    std::this_thread::sleep_for(interval);
    slept_ = steady_clock::now() - fell_asleep;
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
  lease_params params = core_.memory().next_params();
  params.number = ++launched_;
  params.after_parking = std::exchange(was_parked_, false);
  const runtime_memory& memory = core_.memory();
  try {
    const trace_range range{"vigil handover"};
    if (core_.is_on_gpu() && !watch_) {
      // The stuck lease too, because a blocking launch waits for its own kernel.
      watch_.emplace([this] { core_.leases().query_pointer(); },
                     [&memory](std::uint64_t lease) { memory.allow_end(lease); });
    }
    if (watch_) watch_->note_launching(launched_);
    const auto began = steady_clock::now();
    const queued_as how = core_.leases().launch(params);
    // A launch after a long absence is slow too, so the longer of the two gets the blame.
    const bool was_stuck = steady_clock::now() - began >
                           std::max<steady_clock::duration>(std::exchange(slept_, {}), 100us);

    const bool was_late = memory.most_reported(&server_report::retired) + 1 >= launched_;
    gap_cause& cause = causes_[launched_ % causes_.size()];
    cause = gap_cause::room;
    if (was_late && how != queued_as::after_others) {
      cause = was_stuck ? gap_cause::driver : gap_cause::keeper;
    }
    if (!core_.settings().await_successor || how != queued_as::overlapping) {
      memory.allow_end(launched_ - 1);
    }
  } catch (const error& thrown) {
    core_.declare_fault(reason_of(thrown));
  }
  if (watch_) watch_->note_launched();
}

void keeper::count_gaps() {
  const std::uint64_t gaps = core_.memory().most_reported(&server_report::gaps);
  if (gaps == gaps_) return;
  const std::uint64_t lease = core_.memory().most_reported(&server_report::after_gap);
  core_.count_gaps(causes_[lease % causes_.size()], gaps - gaps_);
  gaps_ = gaps;
}

bool keeper::has_been_idle() {
  const auto& limit = core_.settings().park_after;
  if (!limit) return false;
  // By the servers' counts, because reading the callers' would slow them down.
  std::uint64_t served = 0;
  for (const client& end : core_.pool().clients()) served += arch::load_word(end.wire().served);
  const auto now = steady_clock::now();
  const bool has_started = core_.memory().least_reported(&server_report::heartbeat) != 0;
  if (std::exchange(served_, served) != served || !has_started) active_at_ = now;
  return now - active_at_ >= *limit && !has_work();
}

bool keeper::has_work() const {
  return core_.control().load() != control_run || core_.has_remote_clients() ||
         std::ranges::any_of(core_.pool().clients(), [](const client& end) {
           return end.accepted() != arch::load_word(end.wire().served);
         });
}

void keeper::park() {
  std::atomic<phase>& now = core_.current_phase();
  if (phase expected = phase::running; !now.compare_exchange_strong(expected, phase::parked))
    return;
  core_.memory().allow_end(launched_);
  core_.heartbeat().set_parked(true);
  // A caller that saw the runtime just before this sends its request without waking it. Looking
  // for that here costs the callers nothing.
  for (std::chrono::nanoseconds nap = 50us; now == phase::parked && !has_work();
       nap = std::min<std::chrono::nanoseconds>(2 * nap, 100ms)) {
    futex_wait(now, phase::parked, nap);
  }
  unpark(now);
  core_.heartbeat().set_parked(false);
  was_parked_ = true;
  active_at_ = steady_clock::now();
}

bool keeper::is_overdue() {
  // Also true while starting, where some drivers launch nothing until they are asked.
  return core_.heartbeat().age() > 5ms;
}

bool keeper::kernel_has_ended() {
  // Only a query that began after the stop can tell that no lease will follow.
  const bool was_stopping = core_.control().load() == control_stop;
  const activity now = core_.leases().query();
  if (!now.fault.empty()) core_.declare_fault(now.fault);
  const bool ended = !now.running && (was_stopping || !now.fault.empty());
  if (!ended) return false;
  watch_.reset();
  core_.note_kernel_ended();
  return true;
}

}  // namespace vigil::detail
