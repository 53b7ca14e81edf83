#pragma once

#include <vigil/detail/gpu/grid/grid_mailbox.cuh>
#include <vigil/detail/gpu/grid/saved_registers.cuh>

namespace vigil::detail::gpu {

/// One lease of one block in a grid team.
template <class Traits, class Link>
class grid_member {
 public:
  __device__ grid_member(const lease_params& params, const Link& link, member_memory<Traits>& own)
      : params_(params), link_(link), own_(own) {}

  /// Serves until the leader retires.
  __device__ __forceinline__ void serve(const typename Traits::handler& handler) {
    thread_registers registers;
    take_over(registers);
    std::uint32_t exchanges = 0;
    const team_context me =
        grid_context<Traits>(params_.control, params_.grid_memory, 1, exchanges);
    for (;;) {
      // Unless the leader replied, it has not passed these on.
      if constexpr (Traits::has_early_replies) {
        link_.await_others(jobs_);
        arch::acquire_from_device();  // The other blocks' effects, from the release in run_job.
      }
      link_.await_job(jobs_, own_);
      // The caller's writes, from client::send; and the leader's, from publish_to_team.
      arch::acquire_from_host();
      const grid_job job = own_.job;
      if (job.kind == job_kind::retire) break;
      ++jobs_;
      run_job(handler, me, job, registers);
      prepare_block(handler, me, own_.data.kept(&registers));
    }
    hand_over_block(registers);
  }

 private:
  using handler_type = typename Traits::handler;
  using thread_registers = typename Traits::registers;

  __device__ __forceinline__ void take_over(thread_registers& registers) {
    own_.scratch.wipe(threadIdx.x, Traits::threads);
    if constexpr (has_resident<handler_type>) {
      // While the predecessor still serves. It writes there only after a change, and then says so.
      await_block(2);
      load_resident(registers);
    }
    await_block(1);
    arch::admit_successor();
    if (threadIdx.x == 0) {
      own_.saved = mailbox_.saved_blocks[index_];
      block_counts() = own_.saved.counts;
    }
    if constexpr (Traits::has_block_data) {
      own_.data.state.copy_from(saved().state, threadIdx.x, Traits::threads);
    }
    __syncthreads();
    if (has_resident<handler_type> && own_.saved.resident_changed) {
      load_resident(registers);
    }
    if (!Traits::in_cluster) jobs_ = own_.saved.jobs;
  }

  /// Runs the request in this block's scratch, or the handler's `load`. The last warp answers.
  __device__ __forceinline__ void run_job(const handler_type& handler, const team_context& me,
                                          const grid_job& job, thread_registers& registers) {
    const bool answers = warp_index() + 1 == Traits::threads / warp_size;
    const auto end_job = [&] {
      check_guard(own_.prefix, params_);
      __syncthreads();
    };
    bool early = false;
    if (Traits::has_block_data && job.kind == job_kind::load) {
      if constexpr (Traits::has_block_data) load_block(handler, me, own_.data.kept(&registers));
      resident_changed_ = true;
      end_job();
    } else {
      Traits::dispatch(job.header.kind(), [&]<class Request>() {
        if constexpr (Traits::template runs_on<Request> == scope::grid) {
          if (Traits::template may_be_long<Request> && job.kind == job_kind::long_request) {
            using bytes = chunked<Request>;
            reinterpret_cast<bytes&>(own_.scratch.request)
                .copy_from(reinterpret_cast<const bytes&>(mailbox_.messages.request), threadIdx.x,
                           Traits::threads);
            __syncthreads();
          }
          const auto run = [&](auto& reply, std::uint64_t initialised_kinds) {
            run_handler<Traits>(handler, me, own_.scratch.template request_as<Request>(), reply,
                                own_.data.kept(&registers), initialised_kinds);
            end_job();
          };
          if constexpr (first_block_replies<Request>) {
            run(own_.scratch, params_.initialised_kinds);
            if constexpr (cells_of<typename Request::response> > 2 * warp_cells) {
              reply_if_first<whole_block, Request>(job);
              __syncthreads();
            } else if (answers) {
              reply_if_first<whole_warp, Request>(job);
            }
            early = true;
          } else {
            run(link_.shared_reply(), 0);
          }
          resident_changed_ |= overload_traits<handler_type, Request>::changes_resident;
        }
      });
    }
    if (!answers) return;
    __syncwarp();
    link_.report_returned(early);
    // The response and effects, to the acquires in await_grid and in serve.
    arch::release_to_device();
    link_.report_finished(early);
  }

  template <class Threads, class Request>
  __device__ __forceinline__ void reply_if_first(const grid_job& job) const {
    if (index_ == 0) {
      send_reply<arch, Threads, Request>(job.reply(), own_.scratch);
    } else {
      own_.scratch.wipe(Threads::rank(), Threads::size(), sizeof(typename Request::response));
    }
  }

  __device__ __forceinline__ void hand_over_block(const thread_registers& registers) {
    if constexpr (Traits::has_block_data) {
      saved().state.copy_from(own_.data.state, threadIdx.x, Traits::threads);
      if (resident_changed_) {
        saved().resident.copy_from(own_.data.resident, threadIdx.x, Traits::threads);
        saved_registers<Traits>{params_.block_data, index_}.save(registers);
      }
    }
    __syncthreads();
    if (threadIdx.x != 0) return;
    saved_block& left = mailbox_.saved_blocks[index_];
    left.jobs = jobs_;
    left.counts = block_counts();
    left.resident_changed = resident_changed_;
    arch::release_to_device();  // Those and the block's data, to the acquire in await_block.
    arch::store_word(&left.retired, params_.number);
  }

  [[nodiscard]] __device__ block_data<Traits>& saved() const {
    return static_cast<block_data<Traits>*>(params_.block_data)[index_];
  }

  __device__ __forceinline__ void load_resident(thread_registers& registers) const {
    own_.data.resident.copy_from(saved().resident, threadIdx.x, Traits::threads);
    saved_registers<Traits>{params_.block_data, index_}.load(registers);
    __syncthreads();
  }

  /// Waits until this block of an earlier lease has ended.
  __device__ __forceinline__ void await_block(std::uint64_t leases_ago) const {
    if (threadIdx.x == 0) {
      while (arch::load_word(&mailbox_.saved_blocks[index_].retired) + leases_ago <
             params_.number) {
      }
      arch::acquire_from_device();  // Its counts and data, from the release in hand_over_block.
    }
    __syncthreads();
  }

  const lease_params& params_;
  const Link& link_;
  member_memory<Traits>& own_;
  grid_mailbox<Traits>& mailbox_ = grid_mailbox<Traits>::of(params_.grid_memory);
  std::uint32_t index_ = blockIdx.x - 1;
  std::uint32_t jobs_ = 0;
  bool resident_changed_ = false;
};

}  // namespace vigil::detail::gpu
