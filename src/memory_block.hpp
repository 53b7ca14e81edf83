#pragma once

#include <chrono>
#include <cstddef>
#include <memory>
#include <vigil/detail/allocation.hpp>

struct CUstream_st;

namespace vigil::detail {

struct process;

/// Zeroed memory from the back end of `where`. Errands allocate and copy it. Only the reclaimer
/// calls `free`, which may wait for every kernel on the GPU.
struct memory_block {
  device where;
  memory_kind kind;
  std::size_t bytes;
  process* home;
  std::chrono::steady_clock::time_point born = std::chrono::steady_clock::now();
  void* data = nullptr;
  /// Shared by the device blocks of a GPU, because making a stream may wait for a held lease.
  std::shared_ptr<CUstream_st> stream{};

  /// Returns false if there is not enough memory.
  [[nodiscard]] bool try_allocate();
  void free() noexcept;
  /// To or from this block, if it is in device memory.
  void copy(void* target, const void* source, std::size_t count) const;
};

}  // namespace vigil::detail
