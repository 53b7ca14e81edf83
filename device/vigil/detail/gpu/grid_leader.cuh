#pragma once

#include <vigil/detail/gpu/block_memory.cuh>

namespace vigil::detail::gpu {

/// For one thread. Only a cooperative launch, which cannot overlap or give up, would promise this.
template <class Traits>
__device__ __forceinline__ bool team_becomes_resident(const lease_params& params,
                                                      std::uint64_t within_ns) {
  std::uint32_t& started = grid_mailbox<Traits>::of(params.grid_memory).blocks_started;
  const std::uint32_t all = static_cast<std::uint32_t>(params.number) * (gridDim.x - 1);
  for (const std::uint64_t began = arch::nanoseconds();;) {
    const std::uint32_t missing = all - load_relaxed<cuda::thread_scope_device>(started);
    if (static_cast<std::int32_t>(missing) <= 0) return true;
    if (arch::nanoseconds() - began > within_ns) return false;
  }
}

/// For one thread.
template <class Traits>
__device__ __forceinline__ void post_retirement(const lease_params& params) {
  cell* posted = grid_mailbox<Traits>::of(params.grid_memory).posted[params.number % 2];
  arch::store_cell_if(true, posted, {{}, {retire_bits(params)}});
}

/// For one warp: posts the request in the block's scratch, and returns when the team has run it.
/// `tag` needs no stamp.
template <class Traits>
__device__ __forceinline__ void run_on_grid(const server<Traits>& self, wire_tag tag) {
  auto& mailbox = grid_mailbox<Traits>::of(self.params.grid_memory);
  const std::uint32_t posts = self.shared.posts + 1;
  tag = tag.with_stamp(post_stamp(posts));
  for (std::uint32_t i = lane(); i < tag.cells(); i += warp_size) {
    arch::store_cell_if(true, mailbox.posted[self.params.number % 2] + i,
                        self.shared.scratch.request_cell(i, tag));
  }
  const std::uint32_t all = posts * (gridDim.x - 1);
  while (load_relaxed<cuda::thread_scope_device>(mailbox.blocks_finished) != all) {
  }
  arch::acquire_from_device();  // The response and effects, from the release in run_posts.
  __syncwarp();
  if (lane() == 0) self.shared.posts = posts;

  if (wipe_is_due(tag.stamp())) {
    for (auto& row : mailbox.posted) {
      for (std::uint32_t i = lane(); i < Traits::request_cells; i += warp_size) row[i] = {};
    }
  }
}

/// For the warp that has the turn, after it has written what the team may read. A post carries no
/// fence of its own, so that this one can come after a reply, when nobody waits.
__device__ __forceinline__ void publish_to_team() {
  __syncwarp();
  arch::release_to_device();  // The wiped response and earlier effects, to the acquire in run_job.
  __syncwarp();
}

/// For the warp that has claimed the request in the block's scratch.
template <class Request, class Traits>
__device__ __forceinline__ void serve_on_grid(const server<Traits>& self, wire_tag tag,
                                              cell* slot) {
  auto& reply = grid_mailbox<Traits>::of(self.params.grid_memory).reply;
  constexpr std::uint32_t kind = Traits::template kind<Request>;
  const bool has_initial_value = (self.params.initialised_kinds >> kind & 1) != 0;
  if (has_initial_value && lane() == 0) initialise<typename Request::response>(reply.response);
  if (has_initial_value || !Traits::all_on_grid) publish_to_team();

  run_on_grid(self, wire_tag::make(0, kind, tag.cells()));
  send_reply<arch, whole_warp, Request>(slot, tag.stamp(), reply);
  publish_to_team();
}

}  // namespace vigil::detail::gpu
