#pragma once

#include <vigil/detail/gpu/grid/grid_mailbox.cuh>

namespace vigil::detail::gpu {

/// What `l2_link` is for any other grid. The leader is in the first block, and writes each job
/// straight into every block of the team. `jobs` counts the jobs of this lease.
template <class Traits>
class cluster_link {
 public:
  using scratch = typename Traits::main_scratch;

  /// `leaders` is where this block would have the leader's scratch.
  __device__ cluster_link(const lease_params& /*params*/, block_prefix& prefix, scratch& leaders)
      : prefix_(prefix), leaders_(leaders) {}

  /// For every thread of the cluster, first of all.
  __device__ __forceinline__ void connect() const {
    if (threadIdx.x == 0) {
      prefix_.job_arrived.initialise(1);
      prefix_.answered.initialise(blocks);
      prefix_.finished.initialise(blocks);
      cluster_inbox::of_this_block().initialise();
    }
    sync_cluster();
  }

  [[nodiscard]] __device__ scratch& shared_reply() const { return in_first_block(leaders_); }
  [[nodiscard]] __device__ scratch& own_view_of_reply() const { return leaders_; }

  // For the leading warp.

  template <std::uint32_t Cells>
  __device__ __forceinline__ void send_job(grid_job job, std::uint32_t /*jobs*/) const {
    constexpr std::uint32_t chunks = (Cells * cell_payload_bytes + 15) / 16;
    auto* to = reinterpret_cast<uint4*>(member().scratch.request);
    if constexpr (chunks > warp_size) {
      const auto bytes =
          static_cast<std::uint32_t>(round_up(job.header.cells() * cell_payload_bytes, 16));
      if (lane() < blocks)
        prefix_.job_arrived.send(first_rank + lane(), to, leaders_.request, bytes);
      send_header(job, bytes);
    } else {
      // The copy engine is slower to start. One instruction sends several blocks' copies.
      constexpr std::uint32_t side_by_side = warp_size / chunks;
      const std::uint32_t copy = lane() / chunks;
      const std::uint32_t i = lane() % chunks;
      send_header(job, chunks * 16);
      const uint4 chunk = reinterpret_cast<const uint4*>(leaders_.request)[i];
#pragma unroll
      for (std::uint32_t base = 0; base < blocks; base += side_by_side) {
        if (copy < side_by_side && base + copy < blocks)
          prefix_.job_arrived.send(first_rank + base + copy, to + i, chunk);
      }
    }
  }

  __device__ __forceinline__ void send_retirement() const {
    send_header({nullptr, job_kind::retire, 0, {}}, 0);
  }
  __device__ __forceinline__ void await_team(std::uint32_t jobs) const {
    prefix_.answered.await(jobs - 1);
  }
  __device__ __forceinline__ void end_job(std::uint32_t /*jobs*/) const {}

  // For a block of the team.

  __device__ __forceinline__ void await_others(std::uint32_t jobs) const {
    // Before the first job this returns at once, so a count that has wrapped needs no special case.
    prefix_.finished.await(jobs - 1);
  }
  template <class Member>
  __device__ __forceinline__ void await_job(std::uint32_t jobs, Member& /*own*/) const {
    prefix_.job_arrived.await(jobs);
  }

  /// A leader that runs no handlers and sends no reply need not wait for the effects.
  __device__ __forceinline__ void report_returned(bool early) const {
    if (Traits::all_on_grid && early && lane() == 0) prefix_.answered.arrive(0);
  }
  __device__ __forceinline__ void report_finished(bool early) const {
    if (!(Traits::all_on_grid && early) && lane() == 0) prefix_.answered.arrive(0);
    if (Traits::has_early_replies && lane() < blocks) prefix_.finished.arrive(first_rank + lane());
  }

 private:
  static constexpr std::uint32_t blocks = grid_blocks_of<typename Traits::handler>;
  static constexpr std::uint32_t first_rank = 1;

  [[nodiscard]] __device__ member_memory<Traits>& member() const {
    return reinterpret_cast<member_memory<Traits>&>(prefix_);
  }

  __device__ __forceinline__ void send_header(const grid_job& job,
                                              std::uint32_t request_bytes) const {
    if (lane() >= blocks) return;
    const auto [words, header] = job.as_cell();
    prefix_.job_arrived.send(first_rank + lane(), member().jobs,
                             uint4{words[0], words[1], words[2], header.bits});
    prefix_.job_arrived.expect(first_rank + lane(), request_bytes + sizeof job);
  }

  block_prefix& prefix_;
  scratch& leaders_;
};

}  // namespace vigil::detail::gpu
