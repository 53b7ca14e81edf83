#include "memory/reclaimer.hpp"

#include <algorithm>
#include <cstring>
#include <iterator>
#include <utility>

#include "cuda/holds.hpp"
#include "os/deadline.hpp"
#include "os/thread.hpp"

namespace vigil::detail {

using namespace std::chrono_literals;

namespace {

/// A free may take milliseconds, and other jobs wait meanwhile.
constexpr std::size_t most_in_a_turn = 8;

bool has_faulted(const memory_user* user) { return user->faulted_at() != deadline::max(); }

}  // namespace

void reclaimer::add_user(const memory_user& user) {
  const std::scoped_lock lock{mutex_};
  users_[&user];
}

void reclaimer::remove_user(const memory_user& user) {
  const std::scoped_lock lock{mutex_};
  users_.erase(&user);
  std::ranges::move(until_kernel_ends_, std::back_inserter(arrived_));
  until_kernel_ends_.clear();
  if (!arrived_.empty()) schedule();
}

void reclaimer::note_allocated(const memory_block& block) {
  const std::scoped_lock lock{mutex_};
  if (block.home.where.is_cuda()) ++blocks_in_context_[block.home.id];
}

void reclaimer::retire(memory_block block) noexcept {
  std::unique_lock lock{mutex_};
  const bool was_last = block.home.where.is_cuda() && --blocks_in_context_[block.home.id] == 0;
  if (was_last) blocks_in_context_.erase(block.home.id);
  arrived_.push_back(std::move(block));
  schedule();
  lock.unlock();
  if (!was_last || on_library_thread()) return;
  poll_until(deadline_after(1s), [&] {
    const std::scoped_lock guard{mutex_};
    return cuda_worker::is_idle() || gpu_may_be_stuck() || holds_paused::any_held();
  });
}

cuda_worker::retry_after reclaimer::free_some() {
  std::unique_lock lock{mutex_};
  sort_blocks();
  for (std::size_t freed = 0; !unused_.empty(); ++freed) {
    if (freed == most_in_a_turn) return 0ns;
    // A hold that began now would keep the free waiting, and the keeper behind it.
    std::optional<holds_paused> paused;
    const bool on_gpu = unused_.front().home.where.is_cuda();
    if (on_gpu && (gpu_may_be_stuck() || !holds_paused::unless_held(paused))) return 1ms;
    memory_block block = std::move(unused_.front());
    unused_.pop_front();
    lock.unlock();
    block.free();
    lock.lock();
  }
  if (!waiting_.empty()) return 1ms;
  return arrived_.empty() ? cuda_worker::retry_after{} : 0ns;
}

void reclaimer::catch_up() {
  std::unique_lock lock{mutex_};
  const bool behind = arrived_.size() + unused_.size() > most_in_a_turn;
  lock.unlock();
  if (behind) free_some();
}

bool reclaimer::is_empty() {
  const std::scoped_lock lock{mutex_};
  return arrived_.empty() && waiting_.empty() && until_kernel_ends_.empty() && unused_.empty() &&
         std::ranges::none_of(users_, [](const auto& entry) { return has_faulted(entry.first); });
}

void reclaimer::schedule() {
  if (std::exchange(scheduled_, true)) return;
  cuda_worker::post([this] {
    const cuda_worker::retry_after more = free_some();
    const std::scoped_lock lock{mutex_};
    scheduled_ = more || !arrived_.empty();
    return scheduled_ ? more.value_or(0ns) : more;
  });
}

void reclaimer::sort_blocks() {
  if (waiting_.empty()) {
    waiting_.swap(arrived_);
    for (auto& [user, accepted] : users_) accepted = user->accepted();
  }
  for (const auto& [user, accepted] : users_) {
    if (!has_faulted(user) &&
        !std::equal(accepted.begin(), accepted.end(), user->served().begin(), std::less_equal{})) {
      return;
    }
  }
  for (memory_block& block : std::exchange(waiting_, {})) {
    if (is_kept_by_a_kernel(block)) {
      until_kernel_ends_.push_back(std::move(block));
    } else {
      unused_.insert(block.home.where.is_cuda() ? unused_.end() : unused_.begin(),
                     std::move(block));
    }
  }
}

bool reclaimer::is_kept_by_a_kernel(const memory_block& block) const {
  const auto first = reinterpret_cast<std::uintptr_t>(block.memory.data);
  for (const auto& entry : users_) {
    if (has_faulted(entry.first) && block.born <= entry.first->faulted_at()) return true;
    const std::span<const std::byte> object = entry.first->handler_object();
    for (std::size_t at = 0; at + sizeof first <= object.size(); at += sizeof first) {
      std::uintptr_t word = 0;
      std::memcpy(&word, &object[at], sizeof word);
      if (word - first < block.bytes) return true;
    }
  }
  return false;
}

bool reclaimer::gpu_may_be_stuck() const {
  return std::ranges::any_of(users_, [](const auto& entry) { return entry.first->may_be_stuck(); });
}

}  // namespace vigil::detail
