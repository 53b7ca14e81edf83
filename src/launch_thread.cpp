#include "launch_thread.hpp"

#include <atomic>
#include <cstdint>
#include <exception>
#include <utility>
#include <vigil/error.hpp>

#include "background.hpp"
#include "cuda_calls.hpp"
#include "process.hpp"

namespace vigil::detail {
namespace {

constexpr std::chrono::milliseconds spin_time{100};

}  // namespace

/// The caller makes it `posted`, and `late` if it stops waiting. The thread makes it `idle`.
enum class launch_state {  // NOLINT(performance-enum-size): a futex waits on four bytes.
  idle,
  posted,
  late
};

struct launch_thread::mailbox {
  std::atomic<launch_state> state{launch_state::idle};
  std::atomic<bool> closing{false};
  std::exception_ptr thrown;
  // The process's mutex guards these.
  bool ended = false;
  bool left_behind = false;

  /// Returns false once there will be no more.
  [[nodiscard]] bool await_post(wait_policy policy) const {
    for (waiter spinning{spin_time, policy}; state == launch_state::idle;) {
      if (closing) return false;
      if (!spinning.pause()) state.wait(launch_state::idle);
    }
    return !closing;
  }

  void serve(process& home, device where, wait_policy policy, const std::function<void()>& launch) {
    try {
      if (where.is_cuda()) adopt_thread(where);
    } catch (const error&) {  // NOLINT(bugprone-empty-catch): each launch reports the dead context.
    }
    state.wait(launch_state::idle);  // A launcher may never need it, so it does not spin yet.
    while (await_post(policy)) {
      try {
        launch();
      } catch (...) {
        thrown = std::current_exception();
      }
      finish(home);
    }
    finish(home);
  }

  void finish(process& home) {
    if (state.exchange(launch_state::idle) != launch_state::late) return;
    const std::scoped_lock lock{home.mutex};
    --home.late_launches;
    home.changed.notify_all();
  }
};

launch_thread::launch_thread(device where, const options& settings, std::function<void()> launch)
    : home_(process::current()),
      closing_timeout_(settings.setup_timeout),
      mailbox_(std::make_shared<mailbox>()),
      thread_(start_background("vigil-launch",
                               [&home = home_, box = mailbox_, where, policy = settings.wait,
                                launch = std::move(launch)]() mutable {
                                 box->serve(home, where, policy, launch);
                                 launch = nullptr;
                                 const std::scoped_lock lock{home.mutex};
                                 box->ended = true;
                                 if (box->left_behind) --home.late_launches;
                                 home.changed.notify_all();
                               })) {}

launch_thread::~launch_thread() {
  if (is_inherited()) {
    std::construct_at(&thread_);
    return;
  }
  mailbox_->closing = true;
  launch_state idle = launch_state::idle;
  // A post wakes the thread, which then sees that it is closing.
  const bool was_idle = mailbox_->state.compare_exchange_strong(idle, launch_state::posted);
  mailbox_->state.notify_one();

  std::unique_lock lock{home_.mutex};
  const bool ended = was_idle && home_.changed.wait_until(lock, deadline_after(closing_timeout_),
                                                          [&] { return mailbox_->ended; });
  mailbox_->left_behind = !mailbox_->ended;
  if (mailbox_->left_behind) ++home_.late_launches;
  lock.unlock();
  ended ? thread_.join() : thread_.detach();
}

bool launch_thread::wait_until_idle(waiter& wait) const {
  while (mailbox_->state != launch_state::idle) {
    if (!wait.pause()) return false;
  }
  return true;
}

bool launch_thread::run(waiter& wait) {
  mailbox_->thrown = nullptr;
  mailbox_->state = launch_state::posted;
  mailbox_->state.notify_one();
  if (!wait_until_idle(wait)) {
    const std::scoped_lock lock{home_.mutex};
    launch_state posted = launch_state::posted;
    if (mailbox_->state.compare_exchange_strong(posted, launch_state::late)) {
      ++home_.late_launches;
      return false;
    }
  }
  if (mailbox_->thrown) std::rethrow_exception(mailbox_->thrown);
  return true;
}

bool launch_thread::is_inherited() const { return &home_ != &process::current(); }

}  // namespace vigil::detail
