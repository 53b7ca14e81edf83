#pragma once

#include <cstddef>
#include <functional>
#include <memory>

#include "cuda/calls.hpp"
#include "cuda/context.hpp"
#include "memory/pool.hpp"

namespace vigil::detail {

/// The stream and the pinned memory through which the worker reaches device memory, so that CUDA
/// never sees a caller's. A context's blocks share one, because making a stream may wait for a held
/// lease. For the worker alone, with that context current.
class copy_stage {
 public:
  /// Copies a piece between the stage and the caller's memory. Returns false if the caller has
  /// left.
  using piece_copy = std::function<bool(std::byte* staged, std::size_t offset, std::size_t bytes)>;

  static std::shared_ptr<copy_stage> of(const context& home);

  explicit copy_stage(const context& home);
  copy_stage(const copy_stage&) = delete;
  copy_stage& operator=(const copy_stage&) = delete;
  ~copy_stage();

  [[nodiscard]] cudaStream_t stream() const { return stream_.get(); }

  // All return when they are done. One piece crosses the bus while the CPU copies another.
  void upload(std::byte* target, std::size_t bytes, const piece_copy& fill);
  void download(const std::byte* source, std::size_t bytes, const piece_copy& empty);
  void zero(void* target, std::size_t bytes) const;

 private:
  /// Two stay in a core's cache.
  static constexpr std::size_t piece_bytes = std::size_t{512} << 10;

  [[nodiscard]] std::byte* room_for(std::size_t offset);
  void begin_copy(void* target, const void* source, std::size_t bytes) const;
  void await_copy() const;

  context home_;
  stream_handle stream_;  ///< Null on the host back end.
  pooled_memory pieces_;
};

}  // namespace vigil::detail
