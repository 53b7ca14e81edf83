#pragma once

#include <vigil/detail/gpu/grid/grid_member.cuh>
#include <vigil/detail/gpu/serve/lookout.cuh>
#include <vigil/detail/gpu/serve/ring_sweep.cuh>

// A team that fills the largest cluster leaves no block to lead it. So its first block polls too,
// and whichever warp finds a request leads the team through that.
namespace vigil::detail::gpu {

template <class Traits>
struct full_cluster_memory {
  member_memory<Traits> member;
  block_memory<Traits> server;  ///< In use in the first block.
};

/// For every thread of the first block.
template <class Traits>
class leading_block {
 public:
  __device__ leading_block(const server<Traits>& self, const cluster_link<Traits>& link)
      : self_(self), link_(link), rings_(self.params, self.shared.lease, &self.shared + 1) {}

  /// Posts the job after the latest, or the end of the lease. Returns whether this warp has.
  __device__ __forceinline__ bool post_next(std::uint32_t jobs) {
    const bool loads = Traits::has_block_data && self_.params.number == 1;
    leads_ = warp_index() == 0;
    if (loads && jobs == 0) {
      if (leads_) begin_load(link_);
      return leads_;
    }
    if (leads_ && jobs == (loads ? 1U : 0U)) take_over();
    const cell_header header = self_.has_several_rings() ? sweep_rings() : poll_one_ring();
    if (!leads_) return false;

    if (header.bits == job_retire) {
      link_.send_retirement();
    } else {
      Traits::dispatch(header.kind(), [&]<class Request>() {
        begin_on_grid<Request, Traits>(self_.params, link_, header, reply_, jobs + 1);
      });
    }
    return true;
  }

  __device__ __forceinline__ void finish_job(cell_header job, std::uint32_t jobs) {
    if (!leads_) return;
    if (job.queued()) return finish_load(link_);
    Traits::dispatch(job.kind(),
                     [&]<class Request>() { finish_on_grid<Request>(link_, reply_, jobs); });
    if (self_.has_several_rings()) return rings_.note_replied();
    if (lane() == 0) self_.shared.turn = make_turn(cursor_of(self_.shared.turn) + 1, turn_open);
  }

  __device__ __forceinline__ void hand_over() const {
    if (threadIdx.x != 0) return;
    if (self_.has_several_rings()) rings_.save();
    // Without state, a lookout has done this already.
    if (Traits::has_state || self_.has_several_rings()) self_.hand_over();
  }

 private:
  __device__ __forceinline__ void take_over() {
    if (lane() == 0) lease<arch>::await_predecessor(self_.params, 0);
    if (self_.has_several_rings()) return rings_.take_over();
    if (lane() == 0) take_over_ring(self_);
  }

  __device__ __forceinline__ cell_header sweep_rings() {
    if (!leads_) return {};
    const cell_header header = rings_.await_request(self_.shared.scratch);
    reply_ = rings_.reply();
    __syncwarp();
    return header.bits != 0 ? header : cell_header{job_retire};
  }

  __device__ __forceinline__ cell_header poll_one_ring() {
    block_memory<Traits>& shared = self_.shared;
    if (Traits::watches_during_reads) last_read_.discard(shared.discarded);
    __syncthreads();  // The turn is open.
    const server<Traits> placed = self_.with_placed_copies();
    last_read_ = {};
    leads_ = warp_index() < Traits::lookouts && poll_until_summoned(placed, last_read_);
    if (!leads_) return {};
    __syncwarp();
    const cell_header header{shared.job};
    reply_ = placed.wire.reply_to(cursor_of(shared.turn), header.lone());
    return header;
  }

  const server<Traits>& self_;
  const cluster_link<Traits>& link_;
  ring_sweep<Traits> rings_;
  polled_cells<Traits> last_read_{};
  reply_target reply_{};
  bool leads_ = false;
};

/// One lease, for every thread.
template <class Traits>
__device__ __forceinline__ void serve_as_full_cluster(const lease_params& params,
                                                      const typename Traits::handler& handler) {
  auto& shared = in_register(after_scratch<full_cluster_memory<Traits>, Traits>());
  if (threadIdx.x == 0) shared.member.prefix.guard = intact_guard;
  if (blockIdx.x == 0 && threadIdx.x == 0) lease<arch>::announce(params, 0);
  shared.server.scratch.wipe(threadIdx.x, Traits::threads);
  const cluster_link<Traits> link{params, shared.member.prefix, shared.server.scratch};
  link.connect();

  const server<Traits> self{params, handler, params.rings[0], shared.server};
  leading_block<Traits> leader{self, link};
  grid_member<Traits, cluster_link<Traits>>{params, link, shared.member, 0}.serve(
      handler, [&](std::uint32_t jobs) { return blockIdx.x != 0 || leader.post_next(jobs); },
      [&](cell_header job, std::uint32_t jobs) { leader.finish_job(job, jobs); });
  if (blockIdx.x == 0) leader.hand_over();
  sync_cluster();  // No block's memory may go while another still writes to it.
}

}  // namespace vigil::detail::gpu
