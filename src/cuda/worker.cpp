#include "cuda/worker.hpp"

#include <atomic>
#include <condition_variable>
#include <cstdlib>
#include <exception>
#include <map>
#include <memory>
#include <utility>

#include "cuda/holds.hpp"
#include "os/deadline.hpp"
#include "os/fork.hpp"
#include "os/loader.hpp"

namespace vigil::detail::cuda_worker {
namespace {

using namespace std::chrono_literals;

thread_local bool on_worker = false;

class job_queue {
 public:
  std::atomic<bool> exiting{false};
  std::atomic<bool> in_job{false};
  std::atomic<std::size_t> unfinished{0};

  void push(std::function<retry_after()> job) {
    std::unique_lock lock{mutex_};
    thread({});
    ++unfinished;
    jobs_.emplace(steady_clock::now(), std::move(job));
    last_push_ = steady_clock::now();
    lock.unlock();
    pushed_.notify_one();
  }

  void move_to(core_list cores) {
    const std::scoped_lock lock{mutex_};
    move_thread(thread(cores), cores);
  }

 private:
  pthread_t thread(core_list cores) {
    if (!thread_) thread_ = start_thread("vigil-worker", [this] { serve(); }, cores);
    return *thread_;
  }

  [[noreturn]] void serve() {
    on_worker = true;
    for (;;) {
      std::function<retry_after()> job = next();
      in_job = true;
      if (const retry_after delay = job()) {
        const std::scoped_lock lock{mutex_};
        jobs_.emplace(deadline_after(*delay), std::move(job));
      } else {
        job = nullptr;
        --unfinished;
      }
      in_job = false;
    }
  }

  std::function<retry_after()> next() {
    std::unique_lock lock{mutex_};
    while (jobs_.empty() || jobs_.begin()->first > steady_clock::now()) {
      const deadline due = jobs_.empty() ? deadline_after(1h) : jobs_.begin()->first;
      if (const deadline last = last_push_; backoff(last) == 0ns) {
        // Jobs come in runs, and waking up would take longer than a launch.
        lock.unlock();
        poll_until(std::min(due, last + 1ms), [&] { return last_push_.load() != last; });
        lock.lock();
      } else {
        pushed_.wait_until(lock, due);
      }
    }
    return std::move(jobs_.extract(jobs_.begin()).mapped());
  }

  std::mutex mutex_;
  std::condition_variable pushed_;
  std::multimap<deadline, std::function<retry_after()>> jobs_;
  std::atomic<deadline> last_push_{deadline{}};
  std::optional<pthread_t> thread_;
};

/// The worker must be out of CUDA before that shuts down.
void leave_cuda_at_exit() {
  auto& queue = process_local<job_queue>();
  queue.exiting = true;
  poll_until(deadline_after(1s), [&] { return !queue.in_job; });
}

struct awaited_job {
  std::function<void(caller&)> work;
  caller waiting;
  std::exception_ptr thrown;
  std::atomic<bool> ended{false};

  void run(const context& in) {
    try {
      if (waiting.if_waiting([] {})) {
        const context_scope active{in};
        // Exit handlers run last first, so this one runs before CUDA's own.
        static std::once_flag once;
        if (in.where.is_cuda()) std::call_once(once, std::atexit, leave_cuda_at_exit);
        work(waiting);
      }
    } catch (...) {
      thrown = std::current_exception();
    }
    work = nullptr;  // All that it owns is let go before it counts as ended.
    ended = true;
  }
};

}  // namespace

bool run(const context& in, std::chrono::nanoseconds timeout, std::function<void(caller&)> job) {
  const auto shared = std::make_shared<awaited_job>();
  shared->work = std::move(job);
  if (on_worker) {
    shared->run(in);
  } else {
    process_local<job_queue>().push([shared, in] { return shared->run(in), retry_after{}; });
  }

  // After this long, the worker may be behind another thread's call that waits for a held lease.
  const deadline pause_holds_at = deadline_after(5s);
  std::optional<holds_paused> paused;
  if (!poll_until(deadline_after(timeout), [&] {
        if (!paused && steady_clock::now() > pause_holds_at) paused.emplace();
        return shared->ended.load();
      })) {
    shared->waiting.leave();
    return false;
  }
  if (shared->thrown) std::rethrow_exception(std::exchange(shared->thrown, nullptr));
  return true;
}

void post(std::function<retry_after()> job) {
  auto& queue = process_local<job_queue>();
  queue.push([&queue, job = std::move(job)] { return queue.exiting ? retry_after{1h} : job(); });
}

void move_to(core_list cores) { process_local<job_queue>().move_to(cores); }

std::string explain_delay(std::string_view remedy) {
  if (inside_loader()) {
    return "CUDA cannot load its own libraries while this one is loading; move this out of the "
           "library's constructors and static initialisers";
  }
  return "other work keeps the GPU or its driver busy; " + std::string{remedy};
}

bool is_idle() {
  const auto& queue = process_local<job_queue>();
  return queue.unfinished == 0 || queue.exiting;
}

}  // namespace vigil::detail::cuda_worker
