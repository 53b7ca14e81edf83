#pragma once

#include <vigil/detail/gpu/serve/grid_leader.cuh>
#include <vigil/detail/gpu/serve/ring_sweep.cuh>

namespace vigil::detail::gpu {

/// For every thread of a server that has several rings, after `lease::await_predecessor`. Its
/// first warp finds the requests and sends the replies.
template <class Traits>
__device__ __forceinline__ void serve_several_rings(const server<Traits>& self) {
  block_memory<Traits>& shared = self.shared;
  ring_sweep<Traits> rings{self.params, shared.lease, &shared + 1};
  if (warp_index() == 0) rings.take_over();
  for (;;) {
    if (warp_index() == 0) {
      const cell_header next = rings.await_request(shared.scratch);
      if (lane() == 0) shared.job = next.bits;
    }
    __syncthreads();
    const cell_header header{shared.job};
    if (header.bits == 0) break;

    arch::acquire_from_host();  // The caller's writes, from the release in client::send.
    Traits::dispatch(header.kind(), [&]<class Request>() {
      constexpr scope runs_on = Traits::template runs_on<Request>;
      if constexpr (runs_on == scope::grid) {
        if (warp_index() == 0) serve_on_grid<Request>(self, header, rings.reply());
      } else {
        if (runs_on == scope::block || warp_index() == 0)
          self.template run<Request>(shared.scratch);
        if constexpr (runs_on == scope::block) __syncthreads();
        if (warp_index() == 0) self.template reply<whole_warp, Request>(rings.reply());
      }
    });
    if (warp_index() == 0) rings.note_replied();
    __syncthreads();
  }
  if (threadIdx.x == 0) rings.save();
}

}  // namespace vigil::detail::gpu
