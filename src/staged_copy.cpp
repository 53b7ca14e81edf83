#include "staged_copy.hpp"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <mutex>
#include <vector>

#include "errand.hpp"

namespace vigil::detail {
namespace {

/// The stage stays in the core's cache.
constexpr std::size_t stage_bytes = std::size_t{1} << 20;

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

/// Calls `step(loan, stage, offset, bytes)` for each piece.
template <class Step>
bool copy_in_pieces(device where, std::size_t bytes, std::chrono::nanoseconds timeout, Step step) {
  const auto lent = std::make_shared<loan>();
  const bool in_time = run_errand(where, timeout, [=] {
    std::vector<std::byte> stage(std::min(bytes, stage_bytes));
    for (std::size_t at = 0; at < bytes && !lent->recalled(); at += stage_bytes) {
      step(*lent, stage.data(), at, std::min(bytes - at, stage_bytes));
    }
  });
  lent->recall();
  return in_time;
}

}  // namespace

bool copy_to_block(const std::shared_ptr<memory_block>& block, const void* source,
                   std::size_t bytes, std::chrono::nanoseconds timeout) {
  return copy_in_pieces(block->where, bytes, timeout,
                        [=](loan& lent, std::byte* stage, std::size_t at, std::size_t count) {
                          lent.copy_unless_recalled(
                              stage, static_cast<const std::byte*>(source) + at, count);
                          if (!lent.recalled())
                            block->copy(static_cast<std::byte*>(block->data) + at, stage, count);
                        });
}

bool copy_from_block(const std::shared_ptr<memory_block>& block, void* target, std::size_t bytes,
                     std::chrono::nanoseconds timeout) {
  return copy_in_pieces(
      block->where, bytes, timeout,
      [=](loan& lent, std::byte* stage, std::size_t at, std::size_t count) {
        block->copy(stage, static_cast<const std::byte*>(block->data) + at, count);
        lent.copy_unless_recalled(static_cast<std::byte*>(target) + at, stage, count);
      });
}

}  // namespace vigil::detail
