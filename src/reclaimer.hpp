#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <mutex>
#include <thread>
#include <vector>
#include <vigil/detail/program.hpp>

#include "memory_block.hpp"

namespace vigil::detail {

/// Frees memory on a thread of its own, once no handler can touch it and no held lease or stuck
/// kernel would make CUDA's free wait for ever. The process's mutex guards it.
class reclaimer {
 public:
  explicit reclaimer(process& home) : home_(home) {}

  void accept(memory_block block) noexcept;

  /// Keeps a loop that allocates and destroys from outrunning the frees. Gives up after a while.
  void wait_until_caught_up();
  bool wait_until_empty(std::chrono::nanoseconds timeout);

  // These need the mutex held.
  /// Keeps every block that the handler holds an address in, for as long as it may run.
  void protect(const erased_object& handler) { handlers_.push_back(&handler); }
  void unprotect(const erased_object& handler);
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
  enum class use : std::uint8_t { none, until_served, until_kernel_ends };

  void run();
  void sort_waiting();
  void free_unused(std::unique_lock<std::mutex>& lock);
  [[nodiscard]] use use_of(const retired_block& retired) const;
  [[nodiscard]] bool cuda_would_wait() const;

  process& home_;
  std::vector<const erased_object*> handlers_;
  /// Oldest first, which is the order in which their claims are served.
  std::deque<retired_block> waiting_;
  /// Looked at again only when a kernel ends.
  std::vector<retired_block> parked_;
  /// The host back end's come first, because nothing keeps them waiting.
  std::deque<memory_block> unused_;
  std::size_t unused_weight_ = 0;
  bool running_ = false;
  std::thread thread_;
};

}  // namespace vigil::detail
