#pragma once

#include <vigil/detail/gpu/launch/one_shot_grid.cuh>

namespace vigil::detail::gpu {

/// Serves one request and ends. The state stays in device memory.
template <class Traits, class Request>
__global__ void __launch_bounds__(Traits::threads, 1)
    one_shot_kernel(const __grid_constant__ launch_params params,
                    const __grid_constant__ typename Traits::handler handler,
                    const __grid_constant__ Request request) {
  constexpr scope runs_on = Traits::template runs_on<Request>;

  if constexpr (runs_on == scope::grid) {
    one_shot_grid<Traits, Request>{params}.serve(handler, request);
  } else {
    auto* state = static_cast<typename Traits::state*>(params.state);
    __shared__ message_scratch<1, cells_of<typename Request::response>, Traits::alignment> shared;
    shared.wipe(threadIdx.x, blockDim.x);
    __syncthreads();
    if (runs_on != scope::solo || threadIdx.x == 0) {
      run_handler<Traits>(handler, {nullptr, params.control, nullptr, 0}, request, shared, {state},
                          params.initialised_kinds, params.streams);
    }
    // The end of the kernel releases what the handler wrote, so the reply needs no fence.
    send_reply<arch, whole_block, Request, false>({params.reply, cell_header::first_stamp}, shared);
  }
}

}  // namespace vigil::detail::gpu
