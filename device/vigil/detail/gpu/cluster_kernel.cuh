#pragma once

#include <vigil/detail/gpu/cluster_memory.cuh>
#include <vigil/detail/gpu/grid_leader.cuh>
#include <vigil/detail/gpu/grid_member.cuh>
#include <vigil/detail/gpu/request_head.cuh>

// A small grid as one cluster. Every block is in the team, and the first warp of the first also
// leads: it polls the ring alone, writes each request into every block, and sends the response,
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
  ring_progress<arch> progress;
  typename Traits::main_scratch scratch;
};

/// For the leading warp.
template <class Traits>
class cluster_leader {
 public:
  __device__ cluster_leader(const lease_params& params, cluster_block_memory<Traits>& shared)
      : params_(params), wire_(params.rings[0]), shared_(shared) {}

  /// Posts the next request, or the end of the lease.
  __device__ __forceinline__ void post_next() {
    if (Traits::has_block_data && params_.number == 1 && !loaded_)
      return post({wire_tag::first_stamp | load_bit});
    if (!serving_) take_over();
    while (!lease_is_over()) {
      if (poll()) return;
    }
    post({retire_bits(params_)});
    if (lane() != 0) return;
    shared_.progress.save(params_.rings, 0);
    shared_.lease.hand_over(params_, 0, arch::nanoseconds());
  }

  /// Waits for every block, and replies.
  __device__ __forceinline__ void finish_job(wire_tag job, std::uint32_t phase) {
    shared_.finished.await(phase);
    arch::acquire_from_device();  // The response and effects, from the release in cluster_kernel.
    loaded_ = true;
    if (job.queued()) return;
    Traits::dispatch(job.kind(), [&]<class Request>() {
      send_reply<arch, whole_warp, Request>(wire_.reply(cursor_), wire_.stamp(cursor_),
                                            shared_.scratch);
    });
    cursor_ = (cursor_ + 1) & cursor_mask;
    publish_to_team();
  }

 private:
  static constexpr std::uint32_t blocks = grid_blocks_of<typename Traits::handler>;

  __device__ __forceinline__ void take_over() {
    if (lane() == 0) {
      lease<arch>::await_predecessor(params_, 0);
      const auto progress = ring_progress<arch>::load(params_.rings, 0);
      shared_.lease.take_over(params_, 0, arch::now());
      shared_.progress = progress;
    }
    __syncwarp();
    cursor_ = shared_.progress.cursor(params_.rings);
    serving_ = true;
  }

  __device__ __forceinline__ bool lease_is_over() {
    if (!__any_sync(all_lanes, shared_.lease.due(arch::nanoseconds()))) return false;
    bool over = false;
    if (lane() == 0) {
      shared_.progress.report(params_.rings, wire_, cursor_);
      over = shared_.lease.review(params_, 0, arch::now());
    }
    __syncwarp();
    return __any_sync(all_lanes, over);
  }

  __device__ __forceinline__ bool poll() {
    const cell* slot = wire_.request(cursor_);
    const request_head<Traits> head{request_head<Traits>::own_cell(slot)};
    const wire_tag tag = head.tag();
    bool whole = head.is_whole(tag, wire_.stamp(cursor_));
    if (!whole) return false;
    Traits::dispatch(tag.kind(), [&]<class Request>() {
      whole = head.template unpack<Request>(tag, slot, shared_.scratch);
      if (whole && (params_.initialised_kinds >> Traits::template kind<Request> & 1) != 0) {
        if (lane() == 0) initialise<typename Request::response>(shared_.scratch.response);
        publish_to_team();
      }
    });
    if (whole) post(tag);
    return whole;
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
  ring wire_;
  cluster_block_memory<Traits>& shared_;
  std::uint32_t cursor_ = 0;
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
