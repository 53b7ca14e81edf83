#pragma once

// All that a handler uses, and the kernels that run it. NVRTC compiles this as it is.

#include <vigil/batch.hpp>
#include <vigil/list.hpp>
#include <vigil/request.hpp>
#include <vigil/state_access.hpp>
#include <vigil/stream_id.hpp>
#include <vigil/team.hpp>
#include <vigil/view.hpp>
#ifdef __CUDACC__
#include <vigil/detail/gpu/launch/one_shot_kernel.cuh>
#include <vigil/detail/gpu/serve/resident_kernel.cuh>
#endif
