#pragma once

#include <cstdint>
#include <vigil/detail/gpu_grid.cuh>
#include <vigil/detail/launch_program.hpp>

namespace vigil::detail::gpu {

/// Serves one request and ends. The state stays in device memory.
template <class Blueprint, class Request>
__global__ void __launch_bounds__(Blueprint::threads, 1)
    one_shot_kernel(const __grid_constant__ launch_plan plan,
                    const __grid_constant__ typename Blueprint::handler handler,
                    const __grid_constant__ Request request) {
  constexpr scope runs_on = Blueprint::template runs_on<Request>;
  auto* hall = static_cast<grid_hall<Blueprint>*>(plan.grid_memory);
  auto* state = static_cast<typename Blueprint::state*>(plan.state);
  const vigil::block members{seat{}};

  // The end of the kernel releases what the handler wrote, so the replies need no fence.
  if constexpr (runs_on == scope::grid) {
    const seat me{nullptr, plan.control, &hall->meeting, 0};
    if (threadIdx.x == 0) membership() = {blockIdx.x, gridDim.x, 0};
    __syncthreads();
    run_handler(handler, me, request, hall->desk, state);
    vigil::grid{me}.sync();
    if (blockIdx.x == 0)
      send_reply<Request, false>(members, plan.reply, wire_tag::first_stamp, hall->desk);
  } else {
    __shared__ desk<1, cells_of<typename Request::response>, Blueprint::alignment> shared;
    shared.wipe(threadIdx.x, blockDim.x);
    __syncthreads();
    if (runs_on != scope::solo || threadIdx.x == 0) {
      run_handler(handler, {nullptr, plan.control, nullptr, 0}, request, shared, state);
    }
    send_reply<Request, false>(members, plan.reply, wire_tag::first_stamp, shared);
  }
}

}  // namespace vigil::detail::gpu
