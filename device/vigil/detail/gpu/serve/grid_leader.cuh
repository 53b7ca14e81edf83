#pragma once

#include <vigil/detail/gpu/grid/cluster_link.cuh>
#include <vigil/detail/gpu/grid/l2_link.cuh>
#include <vigil/detail/gpu/serve/block_memory.cuh>

// What the warp that has a request does for a grid team. `jobs` counts that request too.
namespace vigil::detail::gpu {

template <class Traits>
using link_of = std::conditional_t<Traits::in_cluster, cluster_link<Traits>, l2_link<Traits>>;

template <class Traits>
__device__ __forceinline__ link_of<Traits> link_to_team(const server<Traits>& self) {
  return {self.params, self.shared.prefix, self.shared.scratch};
}

/// After writing what the team may read. A post saved_blocks no fence of its own, so that this one
/// can come after a reply, when nobody waits.
__device__ __forceinline__ void publish_to_team() {
  __syncwarp();
  arch::release_to_device();  // The wiped response and earlier effects, to the acquire in serve.
  __syncwarp();
}

/// Posts the request in the leader's scratch.
template <class Request, class Traits>
__device__ __forceinline__ void begin_on_grid(const lease_params& params,
                                              const link_of<Traits>& link, cell_header header,
                                              reply_target reply, std::uint32_t jobs) {
  constexpr std::uint32_t kind = Traits::template kind<Request>;
  const bool has_initial_value = has_initialisers<typename Request::response> &&
                                 !first_block_replies<Request> &&
                                 (params.initialised_kinds >> kind & 1) != 0;
  if (has_initial_value && lane() == 0) {
    initialise<typename Request::response>(link.own_view_of_reply().response);
  }
  if (has_initial_value || !Traits::all_on_grid) publish_to_team();
  link.template send_job<cells_of<Request>>(
      {reply.cells, reply.stamp, cell_header::make(0, kind, header.cells())}, jobs);
}

template <class Link>
__device__ __forceinline__ void await_grid(const Link& link, std::uint32_t jobs) {
  link.await_team(jobs);
  arch::acquire_from_device();  // The response and effects, from the release in run_job.
  __syncwarp();
}

/// Posts the job that runs the handler's `load`, which is the first of all.
template <class Link>
__device__ __forceinline__ void begin_load(const Link& link) {
  link.template send_job<1>({nullptr, 0, {load_bit | 1}}, 1);
}

template <class Link>
__device__ __forceinline__ void finish_load(const Link& link) {
  await_grid(link, 1);
  publish_to_team();
}

/// Waits for the team, and replies unless its first block has.
template <class Request, class Link>
__device__ __forceinline__ void finish_on_grid(const Link& link, reply_target reply,
                                               std::uint32_t jobs) {
  await_grid(link, jobs);
  if constexpr (!first_block_replies<Request>) {
    send_reply<arch, whole_warp, Request>(reply, link.own_view_of_reply());
    publish_to_team();
  }
  link.end_job(jobs);
}

/// Both, for a leader that has a block of its own.
template <class Request, class Traits>
__device__ __forceinline__ void serve_on_grid(const server<Traits>& self, cell_header header,
                                              reply_target reply) {
  const link_of<Traits> link = link_to_team(self);
  const std::uint32_t jobs = self.shared.jobs + 1;
  begin_on_grid<Request, Traits>(self.params, link, header, reply, jobs);
  __syncwarp();
  if (lane() == 0) self.shared.jobs = jobs;
  finish_on_grid<Request>(link, reply, jobs);
}

}  // namespace vigil::detail::gpu
