#pragma once

#include <cstddef>
#include <memory>

#include "cuda/calls.hpp"
#include "cuda/context.hpp"

namespace vigil::detail {

/// The stream and the pinned memory through which the worker reaches device memory, so that CUDA
/// never sees a caller's. A context's blocks share one, because making a stream and freeing pinned
/// memory may wait for a held lease. For the worker alone, with that context current.
class copy_stage {
 public:
  /// Small enough to stay in a core's cache.
  static constexpr std::size_t capacity = std::size_t{1} << 20;

  static std::shared_ptr<copy_stage> of(const context& home);

  explicit copy_stage(const context& home);
  copy_stage(const copy_stage&) = delete;
  copy_stage& operator=(const copy_stage&) = delete;
  ~copy_stage();

  [[nodiscard]] void* data();

  // Both return when they are done.
  void copy(void* target, const void* source, std::size_t bytes) const;
  void zero(void* target, std::size_t bytes) const;

 private:
  context home_;
  stream_handle stream_;  ///< Null on the host back end.
  void* data_ = nullptr;
};

}  // namespace vigil::detail
