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

void reclaimer::add_user(const memory_user& user) {
  const std::scoped_lock lock{mutex_};
  users_[&user];
}

void reclaimer::remove_user(const memory_user& user) {
  const std::scoped_lock lock{mutex_};
  users_.erase(&user);
  std::ranges::move(in_handlers_, std::back_inserter(arrived_));
  in_handlers_.clear();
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
  // More than any other job allocates, so that a loop cannot outrun the frees.
  constexpr int most_in_a_turn = 8;
  std::unique_lock lock{mutex_};
  sort_blocks();
  for (int freed = 0; !unused_.empty(); ++freed) {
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

bool reclaimer::is_empty() {
  const std::scoped_lock lock{mutex_};
  return arrived_.empty() && waiting_.empty() && in_handlers_.empty() && unused_.empty();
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
    if (!std::equal(accepted.begin(), accepted.end(), user->served().begin(), std::less_equal{})) {
      return;
    }
  }
  for (memory_block& block : std::exchange(waiting_, {})) {
    if (is_in_a_handler(block)) {
      in_handlers_.push_back(std::move(block));
    } else {
      unused_.insert(block.home.where.is_cuda() ? unused_.end() : unused_.begin(),
                     std::move(block));
    }
  }
}

bool reclaimer::is_in_a_handler(const memory_block& block) const {
  const auto first = reinterpret_cast<std::uintptr_t>(block.data);
  for (const auto& entry : users_) {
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
