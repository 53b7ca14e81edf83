#include "runtime_core.hpp"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "background.hpp"
#include "cuda_calls.hpp"
#include "fail.hpp"
#include "in_flight_report.hpp"
#include "keeper.hpp"
#include "trace_range.hpp"

namespace vigil::detail {
namespace {

using clock = std::chrono::steady_clock;

/// For what a kernel writes, which no notification announces.
template <class Condition>
bool poll_until(process& home, std::unique_lock<std::mutex>& lock, clock::time_point deadline,
                Condition met) {
  while (!met()) {
    if (clock::now() >= deadline) return false;
    home.changed.wait_for(lock, std::chrono::microseconds{50});
  }
  return true;
}

}  // namespace

runtime_core::runtime_core(device where, program code, const options& settings,
                           const overrides& fakes)
    : where_(where),
      code_(std::move(code)),
      settings_(settings),
      backend_(where.is_cuda() ? make_cuda_backend(where, code_, settings)
                               : make_host_backend(code_, settings.channels.value_or(1))),
      memory_(where, code_, settings, fakes.first_sequence),
      pool_(memory_.plan(), {{},
                             fakes.first_sequence,
                             code_.batched_kinds,
                             &phase_,
                             settings.timeout,
                             settings.wait}),
      display_watchdog_(fakes.display_watchdog ||
                        (where.is_cuda() && attribute(where, cudaDevAttrKernelExecTimeout) != 0)) {
  const std::scoped_lock lock{home_.mutex};
  id_ = home_.next_runtime_id++;
  home_.runtimes.push_back(this);
}

runtime_core::~runtime_core() {
  // The keeper's own thread gets here if it outlives everyone else.
  const std::scoped_lock lock{home_.mutex};
  detach_keeper();
  std::erase(home_.runtimes, this);
}

void runtime_core::begin_serving(clock::time_point deadline) {
  std::unique_lock lock{home_.mutex};
  if (home_.exiting) fail("cannot start a runtime while the process exits; start it earlier");
  keeper_ = start_background("vigil-keeper", [self = shared_from_this()] { keeper{*self}.run(); });
  has_keeper_ = kernel_may_run_ = true;
  home_.retired_memory.protect(code_.handler);

  const bool in_time = poll_until(home_, lock, deadline, [&] {
    return phase_ != phase::running || memory_.least_reported(&channel_report::heartbeat) != 0;
  });
  if (!in_time) {
    declare_fault(
        "the kernel did not start within options::setup_timeout, as other work fills the "
        "GPU; start before that work, ask for fewer blocks, or allow more time");
  }
  if (phase_ == phase::faulted) throw error{fault_};
}

status runtime_core::stop(std::chrono::nanoseconds timeout) {
  if (phase_ == phase::forked) return status::ok;
  const trace_range range{"vigil stop"};
  std::unique_lock lock{home_.mutex};
  request_stop();
  if (!home_.changed.wait_until(lock, deadline_after(home_.exiting ? timeout * 0 : timeout),
                                [&] { return !kernel_may_run_; })) {
    declare_fault(
        "the kernel had not ended when stop timed out, so its memory stays allocated "
        "until it does; let long handlers return when team.stop_requested()");
    stop_timed_out_ = true;
    return status::timed_out;
  }
  const status ending = phase_ == phase::stopped ? status::ok : status::faulted;
  std::thread ended = std::move(keeper_);
  lock.unlock();
  if (ended.joinable()) ended.join();
  return ending;
}

void runtime_core::begin_hold() {
  if (display_watchdog_) {
    fail(
        "cannot hold the lease: a display watchdog would kill the kernel on this GPU; do without "
        "the hold, or use a GPU that drives no display");
  }
  const char* blocking = std::getenv("CUDA_LAUNCH_BLOCKING");
  if (where_.is_cuda() && blocking != nullptr && std::string_view{blocking} == "1") {
    fail(
        "cannot hold the lease: with CUDA_LAUNCH_BLOCKING=1 the held launch would block every "
        "CUDA call of the process; unset it, or do without the hold");
  }
  if (admission() != status::ok) fail("cannot hold the lease: the runtime is not running");
  std::unique_lock lock{home_.mutex};
  ++holds_;
  home_.changed.notify_all();
  const bool in_time = poll_until(home_, lock, deadline_after(settings_.setup_timeout), [&] {
    return phase_ != phase::running ||
           (memory_.control() != control_run &&
            memory_.least_reported(&channel_report::held) == memory_.control());
  });
  if (in_time && phase_ == phase::running) return;
  lock.unlock();
  end_hold();
  fail("cannot hold the lease: {}",
       in_time ? "the runtime is not running"
               : "a handler or a driver call outlasted options::setup_timeout; allow more time");
}

void runtime_core::end_hold() {
  if (phase_ == phase::forked) return;
  const std::scoped_lock lock{home_.mutex};
  if (--holds_ == 0) let_lease_lapse();
}

vigil::stats runtime_core::stats() const {
  vigil::stats total;
  for (const client& end : pool_.clients()) {
    total.requests += end.submitted() - memory_.plan().first_sequence;
    total.timeouts += end.timeouts();
  }
  if (phase_ == phase::forked) return total;
  total.handovers = memory_.least_reported(&channel_report::retired);
  total.gaps = memory_.most_reported(&channel_report::gaps);
  total.longest_gap =
      std::chrono::nanoseconds{memory_.most_reported(&channel_report::longest_gap_ns)};
  total.sm_clock_mhz = static_cast<double>(memory_.reported(0, &channel_report::clock_khz)) / 1e3;
  return total;
}

std::string runtime_core::fault() const {
  const std::scoped_lock lock{home_.mutex};
  return fault_;
}

bool runtime_core::keeps_gpu_indefinitely() const {
  return where_.is_cuda() && kernel_may_run_ && (holds_ > 0 || phase_ == phase::faulted);
}

std::vector<std::uint64_t> runtime_core::submitted() const {
  std::vector<std::uint64_t> counts;
  for (const client& end : pool_.clients()) counts.push_back(end.submitted());
  return counts;
}

bool runtime_core::has_served(const std::vector<std::uint64_t>& submitted) const {
  for (std::uint32_t channel = 0; channel < submitted.size(); ++channel) {
    if (memory_.reported(channel, &channel_report::served) < submitted[channel]) return false;
  }
  return true;
}

void runtime_core::detach_keeper() {
  if (keeper_.joinable()) keeper_.detach();
}

void runtime_core::disown() {
  phase_ = phase::forked;
  // The child has no such thread, and may give its handle to another.
  std::construct_at(&keeper_);
}

void runtime_core::request_stop() {
  if (phase_ != phase::running) return;
  memory_.set_control(control_stop);
  enter(phase::stopping);
}

void runtime_core::let_lease_lapse() {
  if (phase_ != phase::running || memory_.control() == control_run) return;
  // Not left to the keeper, which may be stuck behind the very call that waits for this.
  memory_.set_control(control_run);
  home_.changed.notify_all();
}

void runtime_core::note_kernel_ended() {
  kernel_may_run_ = false;
  home_.retired_memory.unprotect(code_.handler);
  if (phase_ == phase::stopping) enter(phase::stopped);
}

void runtime_core::enter(phase next) {
  closed_at_ = std::min(closed_at_, clock::now());
  // Releases the replies of an ended kernel: pairs with the load in client::current_phase.
  phase_.store(next, std::memory_order_release);
  home_.changed.notify_all();
}

void runtime_core::declare_fault(std::string_view cause) {
  if (phase_ >= phase::stopped) return;
  memory_.set_control(control_stop);
  fault_ = fmt::format("{}{}. {}", error_prefix, cause,
                       report_in_flight(pool_, code_, memory_.plan().first_sequence));
  enter(phase::faulted);
}

}  // namespace vigil::detail
