#pragma once

#include <vigil/detail/gpu/block_memory.cuh>

namespace vigil::detail::gpu {

/// For every thread of a grid. What is resident stays in device memory.
template <class Traits, class Request>
__device__ __forceinline__ void serve_once_on_grid(const launch_params& params,
                                                   const typename Traits::handler& handler,
                                                   const Request& request) {
  auto& mailbox = grid_mailbox<Traits>::of(params.grid_memory);
  const team_context me =
      grid_context<Traits>(params.control, params.grid_memory, blockIdx.x, gridDim.x);
  collective_counts& counts = mailbox.carries[blockIdx.x].counts;
  if (threadIdx.x == 0) block_counts() = counts;

  auto* saved = static_cast<block_data<Traits>*>(params.block_data) + blockIdx.x;
  auto& state = after_scratch<decltype(saved->state), Traits>();
  kept_by<typename Traits::handler> kept;
  if constexpr (Traits::has_block_data) {
    kept = {nullptr, saved->resident.get(), state.get()};
    state.copy_from(saved->state, threadIdx.x, Traits::threads);
  }
  __syncthreads();
  if constexpr (Traits::has_block_data) {
    if (!params.loaded) {
      load_block(handler, me, kept);
      prepare_block(handler, me, kept);
    }
  }

  run_handler<Traits>(handler, me, request, mailbox.reply, kept, params.initialised_kinds);
  collectives<scope::grid>::sync(me);
  if (blockIdx.x == 0) {
    send_reply<arch, whole_block, Request, false>(params.reply, wire_tag::first_stamp,
                                                  mailbox.reply);
  }
  prepare_block(handler, me, kept);
  if constexpr (Traits::has_block_data) saved->state.copy_from(state, threadIdx.x, Traits::threads);
  if (threadIdx.x == 0) counts = block_counts();
}

/// Serves one request and ends. The state stays in device memory.
template <class Traits, class Request>
__global__ void __launch_bounds__(Traits::threads, 1)
    one_shot_kernel(const __grid_constant__ launch_params params,
                    const __grid_constant__ typename Traits::handler handler,
                    const __grid_constant__ Request request) {
  constexpr scope runs_on = Traits::template runs_on<Request>;

  // The end of the kernel releases what the handler wrote, so the replies need no fence.
  if constexpr (runs_on == scope::grid) {
    serve_once_on_grid<Traits>(params, handler, request);
  } else {
    auto* state = static_cast<typename Traits::state*>(params.state);
    __shared__ message_scratch<1, cells_of<typename Request::response>, Traits::alignment> shared;
    shared.wipe(threadIdx.x, blockDim.x);
    __syncthreads();
    if (runs_on != scope::solo || threadIdx.x == 0) {
      run_handler<Traits>(handler, {nullptr, params.control, nullptr, 0}, request, shared, {state},
                          params.initialised_kinds);
    }
    send_reply<arch, whole_block, Request, false>(params.reply, wire_tag::first_stamp, shared);
  }
}

}  // namespace vigil::detail::gpu
