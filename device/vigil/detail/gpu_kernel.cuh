#pragma once

#include <cstdint>
#include <vigil/detail/gpu_burst.cuh>
#include <vigil/detail/gpu_grid.cuh>
#include <vigil/detail/gpu_lookout.cuh>
#include <vigil/detail/gpu_station.cuh>

namespace vigil::detail::gpu {

template <class Blueprint>
__device__ __forceinline__ auto& saved_state(const lease_plan& plan) {
  return *static_cast<state_image<typename Blueprint::state>*>(plan.saved_state);
}

template <class Blueprint>
__device__ __forceinline__ void begin_lease(const server<Blueprint>& self) {
  station<Blueprint>& shared = self.shared;
  shared.desk.wipe(threadIdx.x, Blueprint::threads);
  if (threadIdx.x < batch_room<Blueprint>::capacity) shared.batch.desks[threadIdx.x].wipe(0, 1);

  if (threadIdx.x == 0) {
    lease::await_predecessor(self.plan, blockIdx.x);
    shared.term.take_over(self.plan, blockIdx.x);
    const lease_legacy& legacy = shared.term.legacy();
    shared.turn = make_turn(shared.term.first_cursor(self.plan), turn_open);
    shared.dozing_turn = blockIdx.x != 0 && legacy.served == 0 ? shared.turn : turn_claimed;
    shared.grid_orders = 0;
    // A lookout that is still busy when its slot comes round loses a whole period. On an H200 that
    // is 8% of slots with a period of 1.5 reads, and 1% with this.
    shared.poll_period_cycles = legacy.read_cycles * 7 / 4;
    shared.first_poll_cycles = short_cycles();
  }
  __syncthreads();
  // Only now, so that at most two leases are resident.
  invite_successor();
  if constexpr (Blueprint::has_state) {
    shared.state.copy_from(saved_state<Blueprint>(self.plan), threadIdx.x, Blueprint::threads);
    __syncthreads();
  }
}

template <class Blueprint>
__device__ __forceinline__ void end_lease(const server<Blueprint>& self) {
  if constexpr (Blueprint::has_grid) {
    if (threadIdx.x == 0) give_order(self, job_retire);
  }
  if constexpr (Blueprint::has_state) {
    saved_state<Blueprint>(self.plan).copy_from(self.shared.state, threadIdx.x, Blueprint::threads);
    __syncthreads();
    if (threadIdx.x == 0) self.shared.term.hand_over(self.plan, blockIdx.x);
  }
}

/// Does what the block was summoned for. Returns the new cursor.
template <class Blueprint>
__device__ __forceinline__ std::uint32_t do_job(const server<Blueprint>& self, std::uint32_t job,
                                                std::uint32_t cursor) {
  if constexpr (Blueprint::batched_kinds != 0) {
    if (job == job_burst) return serve_burst(self, cursor);
  }
  Blueprint::dispatch(job, [&]<class Request>() {
    if constexpr (Blueprint::template runs_on<Request> == scope::block) {
      self.template run<Request>(self.shared.desk);
      send_reply<Request>(vigil::block{self.my_seat()}, self.wire.reply(cursor),
                          self.wire.stamp(cursor), self.shared.desk);
    }
  });
  return cursor + 1;
}

/// One lease. Each block serves a channel; a grid team's blocks come after those.
template <class Blueprint>
__global__ void __launch_bounds__(Blueprint::threads, 1)
    resident_kernel(const __grid_constant__ lease_plan plan,
                    const __grid_constant__ typename Blueprint::handler handler) {
  if constexpr (Blueprint::has_grid) {
    if (blockIdx.x != 0) return follow_orders<Blueprint>(plan, handler);
  }
  auto& shared = dynamic_shared<station<Blueprint>>();
  const server<Blueprint> self{plan, handler, plan.ring_of(blockIdx.x), shared};

  begin_lease(self);
  for (;;) {
    if (warp_index() < Blueprint::lookouts) keep_watch(self);
    __syncthreads();
    if (shared.job == job_retire) break;

    const std::uint32_t cursor = do_job(self, shared.job, cursor_of(shared.turn));
    __syncthreads();
    if (threadIdx.x == 0) shared.turn = make_turn(cursor, turn_open);
    __syncthreads();
  }
  end_lease(self);
}

}  // namespace vigil::detail::gpu
