#include "reclaimer.hpp"

#include <algorithm>
#include <chrono>
#include <vigil/error.hpp>

#include "background.hpp"
#include "process.hpp"
#include "runtime_core.hpp"

namespace vigil::detail {
namespace {

using namespace std::chrono_literals;

constexpr auto patience = 1s;
constexpr std::size_t most_unused_weight = std::size_t{64} << 20;

/// A free takes as long for a small block as for a large one.
std::size_t weight(const memory_block& block) {
  return std::max(block.bytes, most_unused_weight / 32);
}

}  // namespace

void reclaimer::accept(const memory_block& block) noexcept {
  const std::scoped_lock lock{home_.mutex};
  retired_block& retired = waiting_.emplace_back(retired_block{block, {}});
  for (const runtime_core* runtime : home_.runtimes) {
    if (runtime->kernel_may_run()) retired.claims.push_back({runtime->id(), runtime->submitted()});
  }
  if (running_ || home_.exiting) return;
  if (thread_.joinable()) thread_.join();
  try {
    thread_ = start_background("vigil-reclaim", [this] { run(); });
    running_ = true;
  } catch (const error&) {
    running_ = false;  // The next block tries again.
  }
}

void reclaimer::wait_until_caught_up() {
  std::unique_lock lock{home_.mutex};
  home_.changed.wait_for(lock, patience,
                         [&] { return unused_weight_ <= most_unused_weight || cuda_would_wait(); });
}

void reclaimer::wait_until_empty() {
  std::unique_lock lock{home_.mutex};
  home_.changed.wait_for(lock, patience, [&] { return !running_; });
}

void reclaimer::finish(std::unique_lock<std::mutex>& lock) {
  if (home_.changed.wait_for(lock, patience, [&] { return !running_; }) && thread_.joinable()) {
    thread_.join();
  }
}

void reclaimer::run() {
  std::unique_lock lock{home_.mutex};
  while (!home_.exiting && !(waiting_.empty() && unused_.empty())) {
    std::erase_if(waiting_, [&](const retired_block& retired) {
      if (in_use(retired)) return false;
      if (retired.block.where.is_cuda()) {
        unused_.push_back(retired.block);
      } else {
        unused_.push_front(retired.block);
      }
      unused_weight_ += weight(retired.block);
      return true;
    });

    while (!home_.exiting && !unused_.empty() &&
           !(unused_.front().where.is_cuda() && cuda_would_wait())) {
      const memory_block block = unused_.front();
      unused_.pop_front();
      // A hold that began now would keep the free waiting, and the keeper behind it.
      const int pause = block.where.is_cuda() ? 1 : 0;
      home_.hold_pauses += pause;
      lock.unlock();
      block.free();
      lock.lock();
      home_.hold_pauses -= pause;
      unused_weight_ -= weight(block);
      home_.changed.notify_all();
    }
    if (!waiting_.empty() || !unused_.empty()) home_.changed.wait_for(lock, 1ms);
  }
  running_ = false;
  home_.changed.notify_all();
}

bool reclaimer::in_use(const retired_block& retired) const {
  return std::ranges::any_of(home_.runtimes, [&](const runtime_core* runtime) {
    if (!runtime->kernel_may_run()) return false;
    const auto found = std::ranges::find(retired.claims, runtime->id(), &claim::runtime_id);
    return found != retired.claims.end() &&
           (!runtime->has_served(found->submitted) || runtime->handler_refers_to(retired.block));
  });
}

bool reclaimer::cuda_would_wait() const {
  return std::ranges::any_of(home_.runtimes, &runtime_core::keeps_gpu_indefinitely);
}

}  // namespace vigil::detail
