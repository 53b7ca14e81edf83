#pragma once

#include <vigil/detail/cpu_port.hpp>
#ifdef __CUDACC__
#include <vigil/detail/gpu_port.cuh>
#endif

namespace vigil::detail {

// Code that both back ends share reaches the hardware through this name.
#ifdef __CUDA_ARCH__
namespace port = gpu;
#else
namespace port = cpu;
#endif

}  // namespace vigil::detail
