#include "errand.hpp"

#include <algorithm>
#include <exception>
#include <memory>
#include <optional>
#include <utility>

#include "background.hpp"
#include "cuda_calls.hpp"
#include "process.hpp"

namespace vigil::detail {
namespace {

thread_local bool on_errand = false;

/// The process's mutex guards it.
struct errand_report {
  bool ended = false;
  bool overdue = false;
  std::exception_ptr thrown;
};

/// One caller's waits, under one deadline.
class errand_deadline {
 public:
  errand_deadline(process& home, std::chrono::nanoseconds timeout)
      : home_(home), deadline_(deadline_after(timeout)) {}

  /// Returns with the lock held, whether or not the condition is met.
  template <class Condition>
  bool wait(std::unique_lock<std::mutex>& lock, Condition met) {
    if (home_.changed.wait_until(lock, std::min(deadline_, pause_holds_at_), met)) return true;
    if (!paused_ && pause_holds_at_ < deadline_) {
      lock.unlock();
      paused_.emplace();
      lock.lock();
    }
    return home_.changed.wait_until(lock, deadline_, met);
  }

 private:
  process& home_;
  std::chrono::steady_clock::time_point deadline_;
  /// The work may be stuck behind another thread's call that waits for a held lease.
  std::chrono::steady_clock::time_point pause_holds_at_ = deadline_after(std::chrono::seconds{5});
  std::optional<holds_paused> paused_;
};

/// Takes the work by value, so that all it owns is let go before it counts as ended.
// NOLINTNEXTLINE(performance-unnecessary-value-param)
std::exception_ptr attempt(device where, std::function<void()> work) {
  on_errand = true;
  try {
    if (where.is_cuda()) adopt_thread(where);
    work();
  } catch (...) {
    return std::current_exception();
  }
  return nullptr;
}

}  // namespace

bool run_errand(device where, std::chrono::nanoseconds timeout, std::function<void()> work) {
  if (on_errand) {
    work();
    return true;
  }

  process& home = process::current();
  errand_deadline caller{home, timeout};
  std::unique_lock lock{home.mutex};
  if (!caller.wait(lock, [&] { return !home.overdue_errands.contains(where.ordinal()); })) {
    return false;
  }
  lock.unlock();

  const auto shared = std::make_shared<errand_report>();
  std::thread worker =
      start_background("vigil-errand", [&home, where, shared, work = std::move(work)]() mutable {
        std::exception_ptr thrown = attempt(where, std::move(work));
        const std::scoped_lock guard{home.mutex};
        shared->thrown = std::move(thrown);
        shared->ended = true;
        if (shared->overdue) home.overdue_errands.erase(home.overdue_errands.find(where.ordinal()));
        home.changed.notify_all();
      });

  lock.lock();
  if (!caller.wait(lock, [&] { return shared->ended; })) {
    worker.detach();
    home.overdue_errands.insert(where.ordinal());
    shared->overdue = true;
    return false;
  }
  lock.unlock();
  worker.join();
  if (shared->thrown) std::rethrow_exception(shared->thrown);
  return true;
}

}  // namespace vigil::detail
