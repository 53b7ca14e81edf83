#pragma once

#include <cstddef>
#include <vigil/detail/allocation.hpp>

namespace vigil::detail {

struct process;

/// Zeroed memory from the back end of `where`. Only the reclaimer calls `free`, which may wait for
/// every kernel on the GPU.
struct memory_block {
  device where;
  memory_kind kind;
  std::size_t bytes;
  process* home;
  void* data = nullptr;

  /// Returns false if there is not enough memory.
  [[nodiscard]] bool try_allocate();
  void free() const noexcept;
};

}  // namespace vigil::detail
