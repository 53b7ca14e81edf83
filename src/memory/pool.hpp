#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <vigil/detail/allocation.hpp>

namespace vigil::detail {

/// A back end's memory, aligned to 256 bytes. On a GPU it comes from a stream-ordered pool if it
/// can, because CUDA's plain calls hold up every launch: pinning for as long as it takes, and a
/// free until every kernel has ended. For the worker alone, with the context current.
struct pooled_memory {
  void* data = nullptr;
  bool is_from_pool = false;

  /// `data` is null if there is not enough memory.
  static pooled_memory allocate(device where, memory_kind kind, std::size_t bytes,
                                cudaStream_t stream);
  void free(device where, memory_kind kind, cudaStream_t stream) const noexcept;
  /// In place of `free`, once the context is gone. Only a pool's memory outlasts that.
  void free_without_context(device where) const noexcept;
};

}  // namespace vigil::detail
