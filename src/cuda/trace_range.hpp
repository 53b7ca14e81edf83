#pragma once

#include <nvtx3/nvToolsExt.h>

namespace vigil::detail {

/// Shows as a range in NVIDIA's profilers, and costs next to nothing without one. CUDA 12.8 lacks
/// the C++ header of NVTX.
class trace_range {
 public:
  explicit trace_range(const char* name) { nvtxRangePushA(name); }
  trace_range(const trace_range&) = delete;
  trace_range& operator=(const trace_range&) = delete;
  ~trace_range() { nvtxRangePop(); }
};

}  // namespace vigil::detail
