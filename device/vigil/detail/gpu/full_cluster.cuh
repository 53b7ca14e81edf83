#pragma once

#include <vigil/detail/gpu/grid_leader.cuh>
#include <vigil/detail/gpu/grid_member.cuh>
#include <vigil/detail/gpu/ring_sweep.cuh>

// A team that fills the largest cluster leaves no block to lead it. So its first warp leads too,
// and polls alone: a second lookout would keep the team waiting for its read.
namespace vigil::detail::gpu {

template <class Traits>
struct full_cluster_memory {
  member_memory<Traits> member;
  // In use in the first block.
  detail::lease<arch> lease;
  typename Traits::main_scratch scratch;
};

/// For the leading warp.
template <class Traits>
class leading_member {
 public:
  __device__ leading_member(const lease_params& params, const cluster_link<Traits>& link,
                            full_cluster_memory<Traits>& shared)
      : params_(params), link_(link), shared_(shared), rings_(params, shared.lease, &shared + 1) {}

  /// Posts the job after the latest, or the end of the lease.
  __device__ __forceinline__ void post_next(std::uint32_t posts) {
    const bool loads = Traits::has_block_data && params_.number == 1;
    if (loads && posts == 0) return begin_load(link_);
    if (posts == (loads ? 1U : 0U)) {
      if (lane() == 0) lease<arch>::await_predecessor(params_, 0);
      rings_.take_over();
    }
    tag_ = rings_.await_request(shared_.scratch);
    if (tag_.bits != 0) {
      __syncwarp();
      return Traits::dispatch(tag_.kind(), [&]<class Request>() {
        begin_on_grid<Request, Traits>(params_, link_, tag_, rings_.reply_slot(), posts + 1);
      });
    }
    link_.post_retirement();
    if (lane() != 0) return;
    rings_.save();
    shared_.lease.hand_over(params_, 0, arch::nanoseconds());
  }

  __device__ __forceinline__ void finish_job(wire_tag job, std::uint32_t posts) {
    if (job.queued()) return finish_load(link_);
    Traits::dispatch(job.kind(), [&]<class Request>() {
      finish_on_grid<Request>(link_, rings_.reply_slot(), tag_.stamp(), posts);
    });
    rings_.note_replied();
  }

 private:
  const lease_params& params_;
  const cluster_link<Traits>& link_;
  full_cluster_memory<Traits>& shared_;
  ring_sweep<Traits> rings_;
  wire_tag tag_{};
};

/// One lease, for every thread.
template <class Traits>
__device__ __forceinline__ void serve_as_full_cluster(const lease_params& params,
                                                      const typename Traits::handler& handler) {
  auto& shared = in_register(after_scratch<full_cluster_memory<Traits>, Traits>());
  if (threadIdx.x == 0) shared.member.header.guard = intact_guard;
  if (blockIdx.x == 0 && threadIdx.x == 0) lease<arch>::announce(params, 0);
  shared.scratch.wipe(threadIdx.x, Traits::threads);
  const cluster_link<Traits> link{params, shared.member.header, shared.scratch};
  link.connect();

  leading_member<Traits> leader{params, link, shared};
  const bool leads = blockIdx.x == 0 && warp_index() == 0;
  grid_member<Traits, cluster_link<Traits>>{params, link, shared.member, 0}.serve(
      handler,
      [&](std::uint32_t posts) {
        if (leads) leader.post_next(posts);
      },
      [&](wire_tag job, std::uint32_t posts) {
        if (leads) leader.finish_job(job, posts);
      });
  sync_cluster();  // No block's memory may go while another still writes to it.
}

}  // namespace vigil::detail::gpu
