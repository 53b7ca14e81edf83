#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <mutex>
#include <thread>
#include <vector>

#include "memory_block.hpp"

namespace vigil::detail {

/// Frees memory on a thread of its own, once no handler can touch it and no held lease or stuck
/// kernel would make CUDA's free wait for ever. The process's mutex guards it.
class reclaimer {
 public:
  explicit reclaimer(process& home) : home_(home) {}

  void accept(const memory_block& block) noexcept;

  /// Keeps a loop that allocates and destroys from outrunning the frees. Gives up after a while.
  void wait_until_caught_up();
  void wait_until_empty();

  /// At exit: waits a little for the thread to leave CUDA.
  void finish(std::unique_lock<std::mutex>& lock);

 private:
  /// The requests that one runtime had accepted when a block was retired.
  struct claim {
    std::uint64_t runtime_id;
    std::vector<std::uint64_t> submitted;
  };
  struct retired_block {
    memory_block block;
    std::vector<claim> claims;
  };

  void run();
  [[nodiscard]] bool in_use(const retired_block& retired) const;
  [[nodiscard]] bool cuda_would_wait() const;

  process& home_;
  std::vector<retired_block> waiting_;
  std::deque<memory_block> unused_;
  std::size_t unused_weight_ = 0;
  bool running_ = false;
  std::thread thread_;
};

}  // namespace vigil::detail
