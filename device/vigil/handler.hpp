#pragma once

// All that a handler uses, and the kernels that run it. NVRTC compiles this as it is.

#include <vigil/list.hpp>
#include <vigil/request.hpp>
#include <vigil/state_access.hpp>
#include <vigil/team.hpp>
#include <vigil/view.hpp>
#ifdef __CUDACC__
#include <vigil/detail/gpu/one_shot_kernel.cuh>
#include <vigil/detail/gpu/resident_kernel.cuh>
#endif
