#pragma once

#include <chrono>
#include <cstddef>
#include <memory>
#include <vigil/detail/allocation.hpp>

namespace vigil::detail {

class copy_lane;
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
  std::shared_ptr<copy_lane> lane{};  ///< Of a block in device memory.

  /// Returns false if there is not enough memory.
  [[nodiscard]] bool try_allocate();
  void free() noexcept;
};

}  // namespace vigil::detail
