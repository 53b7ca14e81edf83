#pragma once

#include <vigil/detail/gpu/grid/grid_member.cuh>
#include <vigil/detail/gpu/serve/bulk.cuh>
#include <vigil/detail/gpu/serve/copy_placement.cuh>
#include <vigil/detail/gpu/serve/lookout.cuh>
#include <vigil/detail/gpu/serve/serve_queue.cuh>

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
  whole = __syncthreads_and(whole) != 0;
  if (uniform(warp_index() != 0)) return whole;
  const bool must_load = Traits::has_block_data && whole && self.shared.jobs == 0 &&
                         (Traits::in_cluster ? self.params.number == 1 : !mailbox.loaded);
  if (must_load) {
    load_on_grid(link);
    self.shared.jobs = 1;
    mailbox.loaded = true;
  }
  if constexpr (Traits::has_batches) {
    prepare_queue(self, must_load);
    if (!whole) retire_replicas(self);
  }
  return whole;
}

/// For the first warp, once its first lane has awaited the predecessor.
template <class Traits>
__device__ __forceinline__ void take_over(const server<Traits>& self) {
  block_memory<Traits>& shared = self.shared;
  __syncwarp();
  // This read is on its way together with the lease's.
  const saved_ring own = self.params.rings.saved[blockIdx.x + min(lane(), self.rings() - 1)];
  if (lane() == 0) shared.lease.take_over(self.params, blockIdx.x, arch::now());
  if (lane() < self.rings()) shared.list.take_over_ring(self.params.rings, lane(), own);
  __syncwarp();
  const bool must_choose = self.rings() > 1 && shared.lease.saved().ran_few_jobs;
  const ring_scan<Traits> all{self, must_choose ? all_lanes : 0};
  const std::uint32_t waiting = Traits::has_one_server ? all.waiting(all.read()) : 0;
  if (lane() != 0) return;
  shared.list.take_over(shared.lease.saved(), blockIdx.x);
  shared.list.choose_first(shared.lease.saved(), waiting);
  place_copies(self);
  shared.call = Traits::has_batches && shared.lease.saved().uses_queue ? call_to_queue : no_call;
  shared.is_ending = shared.front_awaits_check = 0;
  // Time for a read and the work around it, even on a page that is not the nearest.
  shared.poll_period_cycles = shared.lease.saved().read_cycles * 11 / 8;
  shared.first_poll_cycles = arch::short_cycles();
}

template <class Traits>
__device__ __forceinline__ void begin_lease(const server<Traits>& self) {
  block_memory<Traits>& shared = self.shared;
  if (threadIdx.x < bulk_memory<Traits>::capacity) shared.bulk.scratches[threadIdx.x].wipe(0, 1);

  if (threadIdx.x == 0 && !Traits::has_grid)
    lease<arch>::await_predecessor(self.params, blockIdx.x);
  if (uniform(warp_index() == 0)) take_over(self);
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
  if constexpr (Traits::has_batches) {
    if (warp_index() == 0) retire_replicas(self);
  }
  if constexpr (Traits::has_state) {
    saved_state<Traits>(self.params).copy_from(self.shared.state, threadIdx.x, Traits::threads);
    __syncthreads();
  }
  // Without state, this has been done already.
  if (Traits::has_state && uniform(warp_index() == 0)) self.hand_over();
}

/// For every thread. Returns false if the rest of a long request has not been written yet.
template <class Request, class Traits>
__device__ __forceinline__ bool serve_from_block(const server<Traits>& self, const job& claimed,
                                                 bool has_called) {
  constexpr scope runs_on = Traits::template runs_on<Request>;
  if (self.template is_long<Request>(claimed.header)) {
    constexpr std::uint32_t in_flight = least((cells_of<Request> - 1) / Traits::threads + 1, 6U);
    const cell* slot = self.wire(claimed.ring).request(claimed.cursor);
    auto& scratch = runs_on == scope::grid
                        ? grid_mailbox<Traits>::of(self.params.grid_memory).messages
                        : self.shared.scratch;
    const auto target =
        renumbered<Traits>(scratch, self.params, claimed.ring, Traits::template kind<Request>);
    if (!__syncthreads_and(receive<arch, whole_block, in_flight>(slot, claimed.header, target)))
      return false;
    if constexpr (runs_on != scope::block) {
      if (has_called) serve_from_warp<Request>(self, claimed, job_kind::long_request);
    }
  }
  if constexpr (runs_on == scope::block) {
    self.template run<Request>(self.shared.scratch);
    if constexpr (cells_of<typename Request::response> > warp_cells) {
      self.template reply<whole_block, Request>(claimed.reply);
    } else {
      __syncthreads();
      if (has_called) self.template reply<whole_warp, Request>(claimed.reply);
    }
  }
  return true;
}

/// The server's one loop. Its lookouts serve what a warp can, and call the block for the rest.
template <class Traits>
__device__ __forceinline__ void serve_lease(const server<Traits>& self) {
  block_memory<Traits>& shared = self.shared;
  begin_lease(self);
  lookout<Traits> own{self};
  do {
    // The warp that has called has no read on its way, which a fence would wait for.
    const bool has_called =
        uniform(warp_index() < Traits::lookouts_for(self.rings())) && own.serve();
    __syncthreads();
    const job claimed = shared.called_for;
    const std::uint32_t call = of_first_lane(shared.call);
    const std::uint32_t kind = Traits::kinds > 1 ? of_first_lane(claimed.header.kind()) : 0;
    if (call == call_to_retire) break;
    if constexpr (Traits::has_batches) {
      if (call == call_to_queue) {
        own.forget_claim();
        if (!serve_through_queue(self)) continue;
        if (!Traits::has_state && uniform(warp_index() == 0)) self.hand_over();
        break;
      }
    }

    std::uint32_t next = claimed.cursor + 1;
    if (call == call_to_run) {
      Traits::dispatch(kind, [&]<class Request>() {
        if (!serve_from_block<Request>(self, claimed, has_called)) next = claimed.cursor;
      });
    } else if constexpr (Traits::bulk_kinds != 0) {
      next = serve_in_bulk(self, claimed.ring, next);
    }
    __syncthreads();
    if (has_called && lane() == 0) {
      shared.list.finish(
          claimed.ring, next,
          call == call_to_run ? ring_gate::after(claimed.header) : ring_gate::in_copies);
      shared.call = no_call;
    }
    __syncthreads();
  } while (opaque_true());
  end_lease(self);
}

/// For a block of a grid team.
template <class Traits>
__device__ __forceinline__ void follow_leader(const server<Traits>& self) {
  if (!Traits::in_cluster && threadIdx.x == 0) {
    atomicAdd(&grid_mailbox<Traits>::of(self.params.grid_memory).blocks_started, 1);
  }
  const auto place = team_place::of_this_block<Traits>(1);
  if (Traits::has_batches && place.index == ~0U) return arch::admit_successor();
  const link_of<Traits> link = link_to_team(self);
  auto& own = reinterpret_cast<member_memory<Traits>&>(self.shared);
  grid_member<Traits, link_of<Traits>>{self.params, place, link, own}.serve(self.handler);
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
  const server<Traits> self{params, handler, shared};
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
  serve_or_follow<Traits>(params, handler);
  arch::await_predecessor_grid();
}

template <class Traits>
__global__ void __launch_bounds__(Traits::threads, 1)
    resident_kernel(const __grid_constant__ lease_params params,
                    const __grid_constant__ typename Traits::handler handler) {
  run_lease<Traits>(params, handler);
}

}  // namespace vigil::detail::gpu
