#pragma once

#include <vigil/detail/gpu/cluster_memory.cuh>
#include <vigil/detail/gpu/grid_leader.cuh>
#include <vigil/detail/gpu/grid_member.cuh>
#include <vigil/detail/gpu/ring_sweep.cuh>

// A small grid as one cluster. Every block is in the team, and the first warp of the first also
// leads: it polls the rings alone, writes each request into every block, and sends the response,
// which lies in its own shared memory.
namespace vigil::detail::gpu {

template <class Traits>
struct cluster_block_memory {
  member_memory<Traits> member;
  mbarrier posted;
  cluster_inbox inbox;
  // In use in the first block.
  mbarrier finished;
  detail::lease<arch> lease;
  typename Traits::main_scratch scratch;
};

/// For the leading warp.
template <class Traits>
class cluster_leader {
 public:
  __device__ cluster_leader(const lease_params& params, cluster_block_memory<Traits>& shared)
      : params_(params), shared_(shared), rings_(params, shared.lease, &shared + 1) {}

  /// Posts the next request, or the end of the lease.
  __device__ __forceinline__ void post_next() {
    if (Traits::has_block_data && params_.number == 1 && !loaded_)
      return post({wire_tag::first_stamp | load_bit});
    if (!serving_) {
      if (lane() == 0) lease<arch>::await_predecessor(params_, 0);
      rings_.take_over();
      serving_ = true;
    }
    const wire_tag tag = rings_.await_request(shared_.scratch);
    if (tag.bits != 0) return post_request(tag);
    post({retire_bits(params_)});
    if (lane() != 0) return;
    rings_.save();
    shared_.lease.hand_over(params_, 0, arch::nanoseconds());
  }

  /// Waits for every block, and replies.
  __device__ __forceinline__ void finish_job(wire_tag job, std::uint32_t phase) {
    shared_.finished.await(phase);
    arch::acquire_from_device();  // The response and effects, from the release in cluster_kernel.
    loaded_ = true;
    if (job.queued()) return;
    Traits::dispatch(job.kind(), [&]<class Request>() {
      send_reply<arch, whole_warp, Request>(rings_.reply_slot(), job.stamp(), shared_.scratch);
    });
    rings_.note_replied();
    publish_to_team();
  }

 private:
  static constexpr std::uint32_t blocks = grid_blocks_of<typename Traits::handler>;

  __device__ __forceinline__ void post_request(wire_tag tag) const {
    if ((params_.initialised_kinds >> tag.kind() & 1) != 0) {
      Traits::dispatch(tag.kind(), [&]<class Request>() {
        if (lane() == 0) initialise<typename Request::response>(shared_.scratch.response);
      });
      publish_to_team();
    }
    post(tag);
  }

  __device__ __forceinline__ void post(wire_tag job) const {
    const std::uint32_t chunks =
        job.stamp() >= wire_tag::first_stamp ? (job.cells() * cell_payload_bytes + 15) / 16 : 0;
    const auto* from = reinterpret_cast<const uint4*>(shared_.scratch.request);
    auto* to = reinterpret_cast<uint4*>(shared_.member.scratch.request);
    __syncwarp();
    if (lane() < blocks) {
      shared_.posted.expect(lane(), chunks * 16 + sizeof job);
      shared_.posted.send(lane(), &shared_.member.job, job.bits);
    }
    for (std::uint32_t i = lane(); i < chunks; i += warp_size) {
      const uint4 chunk = from[i];
#pragma unroll
      for (std::uint32_t block = 0; block < blocks; ++block)
        shared_.posted.send(block, to + i, chunk);
    }
  }

  const lease_params& params_;
  cluster_block_memory<Traits>& shared_;
  ring_sweep<Traits> rings_;
  bool loaded_ = false;
  bool serving_ = false;
};

/// One lease.
template <class Traits>
__global__ void __launch_bounds__(Traits::threads, 1)
    cluster_kernel(const __grid_constant__ lease_params params,
                   const __grid_constant__ typename Traits::handler handler) {
  if (params.number == 0) return;
  auto& shared = after_scratch<cluster_block_memory<Traits>, Traits>();
  team_context me = grid_context<Traits>(params.control, params.grid_memory, blockIdx.x, gridDim.x);
  me.inbox = &shared.inbox;
  me.in_cluster = true;
  if (threadIdx.x == 0) {
    shared.member.guard = intact_guard;
    shared.posted.initialise(1);
    shared.finished.initialise(me.blocks);
    for (mbarrier& arrived : shared.inbox.arrived) arrived.initialise(1);
    shared.inbox.exchanges = 0;
  }
  shared.scratch.wipe(threadIdx.x, Traits::threads);
  sync_cluster();

  grid_member<Traits> member{params, blockIdx.x};
  member.take_over();
  __syncthreads();
  cluster_leader<Traits> leader{params, shared};
  const bool leads = blockIdx.x == 0 && warp_index() == 0;
  for (std::uint32_t phase = 0;; ++phase) {
    if (leads) leader.post_next();
    shared.posted.await(phase);
    const wire_tag job = shared.member.job;
    if (job.bits == retire_bits(params)) break;

    member.run_job(handler, me, job, in_first_block(shared.scratch));
    if (threadIdx.x == 0) {
      arch::release_to_device();  // The response and effects, to the acquire in finish_job.
      shared.finished.arrive(0);
    }
    if (leads) leader.finish_job(job, phase);
    prepare_block(handler, me, shared.member.data.kept());
  }
  member.hand_over_block();
  sync_cluster();  // No block's memory may go while another still writes to it.
  arch::await_predecessor_grid();
}

}  // namespace vigil::detail::gpu
