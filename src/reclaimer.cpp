#include "reclaimer.hpp"

#include <algorithm>
#include <cstring>
#include <iterator>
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

bool contains_address_in(std::span<const std::byte> object, const memory_block& block) {
  const auto first = reinterpret_cast<std::uintptr_t>(block.data);
  for (std::size_t at = 0; at + sizeof first <= object.size(); at += sizeof first) {
    std::uintptr_t word = 0;
    std::memcpy(&word, &object[at], sizeof word);
    if (word - first < block.bytes) return true;
  }
  return false;
}

}  // namespace

void reclaimer::accept(memory_block block) noexcept {
  const std::scoped_lock lock{home_.mutex};
  retired_block& retired = waiting_.emplace_back(retired_block{std::move(block), {}});
  for (const runtime_core* runtime : home_.runtimes) {
    if (runtime->kernel_may_run() && runtime->was_open_at(retired.block.born)) {
      retired.claims.push_back({runtime->id(), runtime->submitted()});
    }
  }
  home_.changed.notify_all();
  if (running_ || home_.exiting) return;
  if (thread_.joinable()) thread_.join();
  try {
    thread_ = start_background("vigil-reclaim", [this] { run(); });
    running_ = true;
  } catch (const error&) {
    running_ = false;  // The next block tries again.
  }
}

void reclaimer::unprotect(const erased_object& handler) {
  std::erase(handlers_, &handler);
  waiting_.insert(waiting_.begin(), std::make_move_iterator(parked_.begin()),
                  std::make_move_iterator(parked_.end()));
  parked_.clear();
  home_.changed.notify_all();
}

void reclaimer::wait_until_caught_up() {
  std::unique_lock lock{home_.mutex};
  home_.changed.wait_for(lock, patience,
                         [&] { return unused_weight_ <= most_unused_weight || cuda_would_wait(); });
}

bool reclaimer::wait_until_empty(std::chrono::nanoseconds timeout) {
  std::unique_lock lock{home_.mutex};
  return home_.changed.wait_until(lock, deadline_after(timeout),
                                  [&] { return !running_ && !home_.has_work_left_behind(); });
}

void reclaimer::finish(std::unique_lock<std::mutex>& lock) {
  if (home_.changed.wait_for(lock, patience, [&] { return !running_; }) && thread_.joinable()) {
    thread_.join();
  }
}

void reclaimer::run() {
  std::unique_lock lock{home_.mutex};
  for (;;) {
    sort_waiting();
    free_unused(lock);
    const bool busy = !waiting_.empty() || !unused_.empty();
    if (home_.exiting || (!busy && parked_.empty())) break;
    // No notification says that a request has been served.
    home_.changed.wait_until(lock, deadline_after(busy ? 1ms : 1h));
  }
  running_ = false;
  home_.changed.notify_all();
}

void reclaimer::sort_waiting() {
  for (; !waiting_.empty(); waiting_.pop_front()) {
    retired_block& oldest = waiting_.front();
    const use current = use_of(oldest);
    if (current == use::until_served) return;
    if (current == use::until_kernel_ends) {
      parked_.push_back(std::move(oldest));
      continue;
    }
    unused_weight_ += weight(oldest.block);
    unused_.insert(oldest.block.where.is_cuda() ? unused_.end() : unused_.begin(),
                   std::move(oldest.block));
  }
}

void reclaimer::free_unused(std::unique_lock<std::mutex>& lock) {
  while (!home_.exiting && !unused_.empty() &&
         !(unused_.front().where.is_cuda() && cuda_would_wait())) {
    memory_block block = std::move(unused_.front());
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
}

reclaimer::use reclaimer::use_of(const retired_block& retired) const {
  for (const erased_object* handler : handlers_) {
    if (contains_address_in(handler->bytes(), retired.block)) return use::until_kernel_ends;
  }
  for (const runtime_core* runtime : home_.runtimes) {
    const auto found = std::ranges::find(retired.claims, runtime->id(), &claim::runtime_id);
    if (found == retired.claims.end() || !runtime->kernel_may_run() ||
        runtime->has_served(found->submitted)) {
      continue;
    }
    return runtime->admission() == status::ok ? use::until_served : use::until_kernel_ends;
  }
  return use::none;
}

bool reclaimer::cuda_would_wait() const {
  // A late launch may not even have begun to use its buffers.
  return home_.late_launches > 0 ||
         std::ranges::any_of(home_.runtimes, &runtime_core::keeps_gpu_indefinitely);
}

}  // namespace vigil::detail
