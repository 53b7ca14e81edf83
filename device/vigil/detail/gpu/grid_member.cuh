#pragma once

#include <vigil/detail/gpu/block_memory.cuh>

namespace vigil::detail::gpu {

/// The shared memory of a block in a grid team. It takes the place of a `block_memory`.
template <class Traits>
struct member_memory {
  std::uint64_t guard;
  wire_tag job;
  block_carry carry;
  message_scratch<Traits::request_cells, 1, Traits::alignment> scratch;
  block_data<Traits> data;
};

/// One lease of one block in a grid team.
template <class Traits>
class grid_member {
 public:
  __device__ grid_member(const lease_params& params, std::uint32_t index)
      : params_(params), index_(index) {}

  __device__ __forceinline__ void take_over() {
    if constexpr (has_resident<handler_type>) {
      // While the predecessor still serves. It writes there only after a change, and then says so.
      await_block(2);
      own_.data.resident.copy_from(saved().resident, threadIdx.x, Traits::threads);
      __syncthreads();
    }
    await_block(1);
    arch::admit_successor();
    if (threadIdx.x == 0) {
      own_.carry = mailbox_.carries[index_];
      block_counts() = own_.carry.counts;
    }
    if constexpr (Traits::has_block_data) {
      own_.data.state.copy_from(saved().state, threadIdx.x, Traits::threads);
    }
    __syncthreads();
    if (has_resident<handler_type> && own_.carry.resident_changed) {
      own_.data.resident.copy_from(saved().resident, threadIdx.x, Traits::threads);
    }
  }

  /// Runs the request in this block's scratch, or the handler's `load`, and syncs the block.
  template <class Scratch>
  __device__ __forceinline__ void run_job(const typename Traits::handler& handler,
                                          const team_context& me, wire_tag job, Scratch& reply) {
    // The caller's writes, from client::post; and the leader's, from publish_to_team.
    arch::acquire_from_host();

    if (Traits::has_block_data && job.queued()) {
      if constexpr (Traits::has_block_data) load_block(handler, me, own_.data.kept());
      resident_changed_ = true;
    } else {
      Traits::dispatch(job.kind(), [&]<class Request>() {
        if constexpr (Traits::template runs_on<Request> == scope::grid) {
          run_handler<Traits>(handler, me, own_.scratch.template request_as<Request>(), reply,
                              own_.data.kept(), 0);
          resident_changed_ |= overload_traits<handler_type, Request>::changes_resident;
        }
      });
    }
    check_guard<Traits>(params_);
    __syncthreads();
  }

  /// Takes jobs from the mailbox until the leader retires.
  __device__ __forceinline__ void run_posts(const typename Traits::handler& handler) {
    const team_context me =
        grid_context<Traits>(params_.control, params_.grid_memory, index_, gridDim.x - 1);
    for (posts_ = own_.carry.posts;; ++posts_) {
      receive_post(post_stamp(posts_ + 1));
      __syncthreads();
      const wire_tag job = own_.job;
      if (job.bits == retire_bits(params_)) return;
      run_job(handler, me, job, mailbox_.reply);
      if (threadIdx.x == 0) {
        arch::release_to_device();  // The response and effects, to the acquire in run_on_grid.
        atomicAdd(&mailbox_.blocks_finished, 1);
      }
      prepare_block(handler, me, own_.data.kept());
    }
  }

  __device__ __forceinline__ void hand_over_block() {
    if constexpr (Traits::has_block_data) {
      saved().state.copy_from(own_.data.state, threadIdx.x, Traits::threads);
      if (resident_changed_) {
        saved().resident.copy_from(own_.data.resident, threadIdx.x, Traits::threads);
      }
    }
    __syncthreads();
    if (threadIdx.x != 0) return;
    block_carry& carry = mailbox_.carries[index_];
    carry.posts = posts_;
    carry.counts = block_counts();
    carry.resident_changed = resident_changed_;
    arch::release_to_device();  // Those and the block's data, to the acquire in await_block.
    arch::store_word(&carry.retired, params_.number);
  }

 private:
  using handler_type = typename Traits::handler;

  /// So many cells are polled. The rest of a longer request takes a second read.
  static constexpr std::uint32_t polled_cells = least(Traits::request_cells, 128);

  [[nodiscard]] __device__ block_data<Traits>& saved() const {
    return static_cast<block_data<Traits>*>(params_.block_data)[index_];
  }

  /// Waits until this block of an earlier lease has ended.
  __device__ __forceinline__ void await_block(std::uint64_t leases_ago) const {
    if (threadIdx.x == 0) {
      while (arch::load_word(&mailbox_.carries[index_].retired) + leases_ago < params_.number) {
      }
      arch::acquire_from_device();  // Its carry and data, from the release in hand_over_block.
    }
    __syncthreads();
  }

  /// Each thread waits for its own cells, and learns from the first how many there are.
  __device__ __forceinline__ void receive_post(std::uint32_t stamp) const {
    const cell* posted = mailbox_.posted[params_.number % 2];
    if (threadIdx.x >= Traits::request_cells) return;
    const bool polls_own = threadIdx.x < polled_cells;
    wire_tag first{};
    cell own{};
    do {
      if (!polls_own) __nanosleep(100);
      first = arch::load_cell(posted).tag;
      if (polls_own) own = arch::load_cell(posted + threadIdx.x);
    } while (first.stamp() != stamp && first.bits != retire_bits(params_));

    if (threadIdx.x == 0) own_.job = first;
    if (first.stamp() != stamp) return;
    for (std::uint32_t i = threadIdx.x; i < first.cells(); i += Traits::threads) {
      while (own.tag.bits != first.bits) own = arch::load_cell(posted + i);
      own_.scratch.put(i, own);
      own = {};
    }
  }

  const lease_params& params_;
  grid_mailbox<Traits>& mailbox_ = grid_mailbox<Traits>::of(params_.grid_memory);
  member_memory<Traits>& own_ = after_scratch<member_memory<Traits>, Traits>();
  std::uint32_t index_;
  std::uint32_t posts_ = 0;
  bool resident_changed_ = false;
};

}  // namespace vigil::detail::gpu
