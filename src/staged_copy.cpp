#include "staged_copy.hpp"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <mutex>

#include "copy_lane.hpp"
#include "errand.hpp"

namespace vigil::detail {
namespace {

/// The caller's memory, lent to an errand.
class loan {
 public:
  void copy_unless_recalled(void* target, const void* source, std::size_t bytes) {
    const std::scoped_lock lock{in_use_};
    if (!recalled_) std::memcpy(target, source, bytes);
  }

  void recall() {
    recalled_ = true;
    const std::scoped_lock wait_for_copy{in_use_};
  }

  [[nodiscard]] bool recalled() const { return recalled_; }

 private:
  std::mutex in_use_;
  std::atomic<bool> recalled_{false};
};

/// Calls `step(loan, stage, offset, bytes)` for each piece, and keeps the block until then.
template <class Step>
bool copy_in_pieces(const std::shared_ptr<memory_block>& block, std::size_t bytes,
                    std::chrono::nanoseconds timeout, Step step) {
  const auto lent = std::make_shared<loan>();
  const bool in_time = run_errand(block->where, timeout, [=] {
    for (std::size_t at = 0; at < bytes && !lent->recalled(); at += copy_lane::stage_bytes) {
      const std::size_t count = std::min(bytes - at, copy_lane::stage_bytes);
      block->lane->with_stage([&](void* stage) { step(*lent, stage, at, count); });
    }
  });
  lent->recall();
  return in_time;
}

}  // namespace

bool copy_to_block(const std::shared_ptr<memory_block>& block, const void* source,
                   std::size_t bytes, std::chrono::nanoseconds timeout) {
  const auto step = [=](loan& lent, void* stage, std::size_t at, std::size_t count) {
    lent.copy_unless_recalled(stage, static_cast<const std::byte*>(source) + at, count);
    if (!lent.recalled())
      block->lane->copy(static_cast<std::byte*>(block->data) + at, stage, count);
  };
  return copy_in_pieces(block, bytes, timeout, step);
}

bool copy_from_block(const std::shared_ptr<memory_block>& block, void* target, std::size_t bytes,
                     std::chrono::nanoseconds timeout) {
  const auto step = [=](loan& lent, void* stage, std::size_t at, std::size_t count) {
    block->lane->copy(stage, static_cast<const std::byte*>(block->data) + at, count);
    lent.copy_unless_recalled(static_cast<std::byte*>(target) + at, stage, count);
  };
  return copy_in_pieces(block, bytes, timeout, step);
}

}  // namespace vigil::detail
