#pragma once

#include <cuda.h>

#include <vigil/device.hpp>

namespace vigil::detail {

/// Where memory and kernels live: a CUDA context, or the host back end.
struct context {
  device where;
  CUcontext handle = nullptr;  ///< On a GPU, null stands for the primary context.
  unsigned long long id = 0;   ///< Unlike the handle, it changes at a reset.

  /// The calling thread's context if that is on `where`, and otherwise the primary one.
  static context of_caller(device where);
};

/// Makes a context current, and allows CUDA calls while another thread captures a graph. Both are
/// undone at its end. Throws if the context has been destroyed or reset. It blocks only if it has
/// to create the primary context.
class context_scope {
 public:
  explicit context_scope(const context& wanted);
  context_scope(const context_scope&) = delete;
  context_scope& operator=(const context_scope&) = delete;
  ~context_scope() { restore(); }

 private:
  void activate(const context& wanted);
  void restore() noexcept;

  bool on_gpu_;
  bool switched_ = false;
  CUcontext previous_ = nullptr;
  CUstreamCaptureMode capture_mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
};

}  // namespace vigil::detail
