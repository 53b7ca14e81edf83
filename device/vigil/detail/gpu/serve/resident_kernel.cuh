#pragma once

#include <vigil/detail/gpu/grid/grid_member.cuh>
#include <vigil/detail/gpu/serve/batch.cuh>
#include <vigil/detail/gpu/serve/block_memory.cuh>
#include <vigil/detail/gpu/serve/full_cluster.cuh>
#include <vigil/detail/gpu/serve/lookout.cuh>
#include <vigil/detail/gpu/serve/shared_server.cuh>

namespace vigil::detail::gpu {

template <class Traits>
__device__ __forceinline__ auto& saved_state(const lease_params& params) {
  return *static_cast<chunked<typename Traits::state>*>(params.saved_state);
}

/// For one thread. Only a cluster promises this, or a cooperative launch, which cannot overlap or
/// give up.
template <class Traits>
__device__ __forceinline__ bool team_becomes_resident(const lease_params& params,
                                                      std::uint64_t within_ns) {
  if (Traits::in_cluster) return true;
  std::uint32_t& started = grid_mailbox<Traits>::of(params.grid_memory).blocks_started;
  const std::uint32_t all = static_cast<std::uint32_t>(params.number) * (gridDim.x - 1);
  for (const std::uint64_t began = arch::nanoseconds();;) {
    const std::uint32_t missing = all - load_from_device(started);
    if (static_cast<std::int32_t>(missing) <= 0) return true;
    if (arch::nanoseconds() - began > within_ns) return false;
  }
}

/// For every thread of the leader. Returns false, having ended the lease, if some blocks of the
/// team find no room: they may be waiting for another kernel, which waits for the rest.
template <class Traits>
__device__ __forceinline__ bool assemble_team(const server<Traits>& self) {
  auto& mailbox = grid_mailbox<Traits>::of(self.params.grid_memory);
  const link_of<Traits> link = link_to_team(self);
  bool whole = true;
  if (threadIdx.x == 0) {
    whole = team_becomes_resident<Traits>(self.params, 20'000);
    lease<arch>::await_predecessor(self.params, 0);
    whole = whole || team_becomes_resident<Traits>(self.params, 100'000'000);
    self.shared.jobs = Traits::in_cluster ? 0 : mailbox.jobs;
    if (!whole) {
      link.send_retirement();
      lease<arch>::skip(self.params, 0, arch::nanoseconds());
    }
  }
  if (!__syncthreads_and(whole)) return false;
  if (Traits::has_block_data && warp_index() == 0 && self.shared.jobs == 0 &&
      (Traits::in_cluster ? self.params.number == 1 : !mailbox.loaded)) {
    begin_load(link);
    finish_load(link);
    self.shared.jobs = 1;
    mailbox.loaded = true;
  }
  return true;
}

template <class Traits>
__device__ __forceinline__ void begin_lease(const server<Traits>& self) {
  block_memory<Traits>& shared = self.shared;
  if (threadIdx.x < batch_memory<Traits>::capacity) shared.batch.scratches[threadIdx.x].wipe(0, 1);

  if (threadIdx.x == 0 && !Traits::has_grid)
    lease<arch>::await_predecessor(self.params, blockIdx.x);
  if (threadIdx.x == 0 && !self.has_several_rings()) take_over_ring(self);
  __syncthreads();
  // Only now, so that at most two leases are resident.
  arch::admit_successor();
  if constexpr (Traits::has_state) {
    shared.state.copy_from(saved_state<Traits>(self.params), threadIdx.x, Traits::threads);
    __syncthreads();
  }
}

template <class Traits>
__device__ __forceinline__ void end_lease(const server<Traits>& self) {
  if constexpr (Traits::has_grid) {
    if (warp_index() == 0) link_to_team(self).send_retirement();
  }
  if constexpr (Traits::has_state) {
    saved_state<Traits>(self.params).copy_from(self.shared.state, threadIdx.x, Traits::threads);
    __syncthreads();
  }
  // Without state, a lookout has done this already.
  if (threadIdx.x == 0 && (Traits::has_state || self.has_several_rings())) self.hand_over();
}

/// Does what the block was summoned for. Returns the new cursor.
template <class Traits>
__device__ __forceinline__ std::uint32_t do_job(const server<Traits>& self, std::uint32_t job,
                                                std::uint32_t cursor) {
  if constexpr (Traits::batched_kinds != 0) {
    if (job == job_batches) return serve_batches(self, cursor);
  }
  const cell_header header{job};
  Traits::dispatch(header.kind(), [&]<class Request>() {
    if constexpr (Traits::template runs_on<Request> == scope::block) {
      reply_target reply = self.wire.reply_to(cursor, header.lone());
      compute_now(reply.cells);
      self.template run<Request>(self.shared.scratch);
      if constexpr (cells_of<typename Request::response> > warp_cells) {
        self.template reply<whole_block, Request>(reply);
      } else {
        __syncthreads();
        if (uniform(warp_index() == 0)) self.template reply<whole_warp, Request>(reply);
      }
    }
  });
  return cursor + 1;
}

template <class Traits>
__device__ __forceinline__ void serve_one_ring(const server<Traits>& self) {
  block_memory<Traits>& shared = self.shared;
  for (;;) {
    polled_cells<Traits> last_read{};
    if (uniform(warp_index() < Traits::lookouts)) poll_until_summoned(self, last_read);
    __syncthreads();
    const std::uint32_t job = __shfl_sync(all_lanes, shared.job, 0);
    if (job == job_retire) break;

    const std::uint32_t cursor = do_job(self, job, cursor_of(shared.turn));
    if (Traits::watches_during_reads) last_read.discard(shared.discarded);
    __syncthreads();
    if (threadIdx.x == 0) shared.turn = make_turn(cursor, turn_open);
    __syncthreads();
  }
}

template <class Traits>
__device__ __forceinline__ void serve_lease(const server<Traits>& self) {
  begin_lease(self);
  if (!self.has_several_rings()) {
    serve_one_ring(self.with_placed_copies());
  } else if constexpr (Traits::has_one_server) {
    serve_several_rings(self);
  }
  end_lease(self);
}

/// For a block of a grid team.
template <class Traits>
__device__ __forceinline__ void follow_leader(const server<Traits>& self) {
  if (!Traits::in_cluster && threadIdx.x == 0) {
    atomicAdd(&grid_mailbox<Traits>::of(self.params.grid_memory).blocks_started, 1);
  }
  const link_of<Traits> link = link_to_team(self);
  grid_member<Traits, link_of<Traits>>{self.params, link,
                                       reinterpret_cast<member_memory<Traits>&>(self.shared), 1}
      .serve(self.handler, [](std::uint32_t) { return true; }, [](cell_header, std::uint32_t) {});
}

/// Each block is a server; a grid team's blocks come after those.
template <class Traits>
__device__ __forceinline__ void serve_or_follow(const lease_params& params,
                                                const typename Traits::handler& handler) {
  auto& shared = in_register(after_scratch<block_memory<Traits>, Traits>());
  const bool is_server = !Traits::has_grid || blockIdx.x == 0;
  if (threadIdx.x == 0) shared.prefix.guard = intact_guard;
  if (is_server && threadIdx.x == 0) lease<arch>::announce(params, blockIdx.x);
  if (is_server) shared.scratch.wipe(threadIdx.x, Traits::threads);
  const server<Traits> self{params, handler, params.rings[blockIdx.x], shared};
  if constexpr (Traits::in_cluster) link_to_team(self).connect();

  if constexpr (!Traits::has_grid) {  // NOLINT(bugprone-branch-clone): the others need a grid.
    serve_lease(self);
  } else if (!is_server) {
    follow_leader(self);
  } else if (assemble_team(self)) {
    serve_lease(self);
  }
  // No block's memory may go while another still writes to it.
  if constexpr (Traits::in_cluster) sync_cluster();
}

template <class Traits>
__device__ __forceinline__ void run_lease(const lease_params& params,
                                          const typename Traits::handler& handler) {
  if (params.number == 0) return;
  if constexpr (Traits::leads_itself) {
    serve_as_full_cluster<Traits>(params, handler);
  } else {
    serve_or_follow<Traits>(params, handler);
  }
  arch::await_predecessor_grid();
}

template <class Traits>
__global__ void __launch_bounds__(Traits::threads, 1)
    resident_kernel(const __grid_constant__ lease_params params,
                    const __grid_constant__ typename Traits::handler handler) {
  run_lease<Traits>(params, handler);
}

}  // namespace vigil::detail::gpu
