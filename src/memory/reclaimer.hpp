#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <mutex>
#include <span>
#include <vector>

#include "cuda/worker.hpp"
#include "memory/memory_block.hpp"

namespace vigil::detail {

/// A runtime or a launcher, whose kernel may touch any block. Its answers take no lock.
class memory_user {
 public:
  using counts = std::vector<std::uint64_t>;

  /// Every block that this holds an address in is kept.
  [[nodiscard]] virtual std::span<const std::byte> handler_object() const = 0;
  /// Requests so far, in each of its rings.
  [[nodiscard]] virtual counts accepted() const = 0;
  [[nodiscard]] virtual counts served() const = 0;
  /// After a fault its requests may never be served, but none refers to a later block.
  [[nodiscard]] virtual deadline faulted_at() const { return deadline::max(); }
  /// Whether CUDA's free might wait for its kernel for ever.
  [[nodiscard]] virtual bool may_be_stuck() const = 0;

 protected:
  ~memory_user() = default;
};

/// Has the worker free blocks, once no handler can touch them and no held lease or stuck kernel
/// would keep the free waiting.
class reclaimer {
 public:
  static reclaimer& instance() { return process_local<reclaimer>(); }

  /// For as long as its kernel may run.
  void add_user(const memory_user& user);
  void remove_user(const memory_user& user);

  void note_allocated(const memory_block& block);
  /// Returns at once, unless this was the last block of its CUDA context. Then it waits a little
  /// for the frees, because the application may go on to reset or destroy that context.
  void retire(memory_block block) noexcept;

  /// For the worker: frees what it can, and says when there may be more.
  cuda_worker::retry_after free_some();
  /// For the worker, before it allocates, so that no number of threads can outrun the frees.
  void catch_up();
  [[nodiscard]] bool is_empty();

 private:
  // These need the lock.
  void schedule();
  void sort_blocks();
  [[nodiscard]] bool is_kept_by_a_kernel(const memory_block& block) const;
  [[nodiscard]] bool gpu_may_be_stuck() const;

  std::mutex mutex_;
  /// With the requests that each had accepted when the blocks in `waiting_` were taken up.
  std::map<const memory_user*, memory_user::counts> users_;
  std::map<unsigned long long, std::size_t> blocks_in_context_;
  // A block moves down this list.
  std::vector<memory_block> arrived_;
  std::vector<memory_block> waiting_;
  std::vector<memory_block> until_kernel_ends_;
  /// The host back end's come first, because nothing keeps them waiting.
  std::deque<memory_block> unused_;
  bool scheduled_ = false;
};

}  // namespace vigil::detail
