#pragma once

#include <vigil/detail/gpu/grid/block_handover.cuh>
#include <vigil/detail/gpu/grid/queue_link.cuh>
#include <vigil/detail/gpu/grid/team_batch.cuh>

namespace vigil::detail::gpu {

/// One lease of one block in a grid team. The first replica gets jobs by its `Link`, until one says
/// to join the batch queue. The others get nothing but batches from that queue.
template <class Traits, class Link>
class grid_member {
 public:
  __device__ grid_member(const lease_params& params, team_place place, const Link& link,
                         member_memory<Traits>& own)
      : params_(params), place_(place), link_(link), own_(own) {}

  /// Serves until the leader retires.
  __device__ __forceinline__ void serve(const typename Traits::handler& handler) {
    thread_registers registers;
    own_.scratch.wipe(threadIdx.x, Traits::threads);
    if constexpr (Traits::has_batches) own_.responses.wipe(threadIdx.x, Traits::threads);
    handover().take_over(registers);
    if (!Traits::in_cluster) jobs_ = own_.saved.jobs;
    if (Traits::has_batches && place_.index == 0 && threadIdx.x == 0) queue().report_ready();
    std::uint32_t exchanges = 0;
    const team_context me =
        grid_context<Traits>(params_.control, params_.grid_memory, place_, exchanges);
    do {
      batch_order order{.count = 1};
      grid_job job{};
      if (is_in_queue()) {
        order = queue().await_order(orders_ + 1, joins_, own_);
        if (order.count == 0) [[unlikely]] {
          if (place_.replica != 0) break;
          is_in_queue_ = false;
          continue;
        }
        ++orders_;
        if (has_resident<handler_type> && order.reloads) [[unlikely]] {
          handover().load_resident(registers);
        }
        job.header = cell_header::make(0, order.kind, 0);
      } else {
        // Unless the leader replied, it has not passed these on.
        if constexpr (Traits::has_early_replies) {
          link_.await_others(jobs_);
          // The other blocks' effects, from the release in run_job.
          arch::acquire_from_device_poll();
        }
        link_.await_job(jobs_, own_);
        // The caller's writes, from client::send; and the leader's, from publish_to_team.
        arch::acquire_from_host_poll();
        job = own_.jobs[0];
        if (job.kind == job_kind::retire) break;
        ++jobs_;
      }
      run_job(handler, me, job, order, registers);
      prepare_block(handler, me, own_.data.kept(&registers));
    } while (opaque_true());
    if (Traits::has_block_data && resident_changed_) handover().save_resident(registers);
    handover().hand_over(jobs_, resident_changed_);
  }

 private:
  using handler_type = typename Traits::handler;
  using thread_registers = typename Traits::registers;

  [[nodiscard]] __device__ block_handover<Traits> handover() const {
    return {params_, place_, own_};
  }
  [[nodiscard]] __device__ queue_link<Traits> queue() const { return {params_, place_.replica}; }
  [[nodiscard]] __device__ auto& mailbox() const {
    return grid_mailbox<Traits>::of(params_.grid_memory, place_.replica);
  }
  [[nodiscard]] __device__ bool is_in_queue() const { return Traits::has_batches && is_in_queue_; }
  [[nodiscard]] __device__ bool answers() const {
    return warp_index() + 1 == Traits::threads / warp_size;
  }

  /// Runs the job, and has the last warp report that.
  __device__ __forceinline__ void run_job(const handler_type& handler, const team_context& me,
                                          const grid_job& job, const batch_order& order,
                                          thread_registers& registers) {
    const bool was_ordered = is_in_queue();
    bool early = false;
    if (Traits::has_block_data && job.kind == job_kind::load) {
      if constexpr (Traits::has_block_data) load_block(handler, me, own_.data.kept(&registers));
      note_resident_changed();
      end_job();
    } else if (Traits::has_batches && job.kind == job_kind::join_queue) {
      if (has_resident<handler_type> && replicas_are_stale_ && params_.replicas > 1)
        handover().save_resident(registers);
      replicas_are_stale_ = false;
      is_in_queue_ = true;
      ++joins_;
      __syncthreads();
    } else {
      Traits::dispatch(job.header.kind(), [&]<class Request>() VIGIL_DETAIL_INLINE_LAMBDA {
        if constexpr (Traits::template runs_on<Request> == scope::grid) {
          run_request<Request>(handler, me, job, order,
                               with_workspace(own_.data.kept(&registers), own_.workspace));
          early = Traits::template team_replies<Request>;
          if (overload_traits<handler_type, Request>::changes_resident) note_resident_changed();
        }
      });
    }
    if (!answers()) return;
    __syncwarp();
    if (!was_ordered) link_.report_returned(early);
    if (!was_ordered || Traits::has_streams || has_effects<Traits>(params_, order.kind)) {
      // The response and effects, to the acquires in await_grid, await_order, watch_replicas and
      // serve.
      arch::release_to_device();
    }
    if (was_ordered) {
      queue().report_finished(orders_);
    } else {
      link_.report_finished(early);
    }
  }

  template <class Request>
  __device__ __forceinline__ void run_request(const handler_type& handler, const team_context& me,
                                              const grid_job& job, const batch_order& order,
                                              kept_by<handler_type> kept) const {
    if (Traits::template may_be_long<Request> && job.kind == job_kind::long_request) {
      using bytes = chunked<Request>;
      reinterpret_cast<bytes&>(own_.scratch.request)
          .copy_from(reinterpret_cast<const bytes&>(mailbox().messages.request), threadIdx.x,
                     Traits::threads);
      __syncthreads();
    }
    const auto run = [&](auto& reply, std::uint64_t initialised_kinds) VIGIL_DETAIL_INLINE_LAMBDA {
      run_handler<Traits>(handler, me, own_.scratch.template request_as<Request>(), reply, kept,
                          initialised_kinds, params_.streams);
      end_job();
    };
    if constexpr (Traits::template takes_batch<Request>) {
      if (is_in_queue()) queue().template fetch<Request>(order, own_);
      serve_batch<Traits, Request, !reply_only<Request>>(
          handler, me, own_.scratch.request, order.count, own_.responses, mailbox().responses, kept,
          params_.initialised_kinds, params_.streams,
          [this](std::uint32_t index) { return own_.jobs[index].reply(); }, [this] { end_job(); });
    } else if constexpr (first_block_replies<Request>) {
      run(own_.scratch, params_.initialised_kinds);
      if constexpr (cells_of<typename Request::response> > 2 * warp_cells) {
        reply_if_first<whole_block, Request>(job);
        __syncthreads();
      } else if (answers()) {
        reply_if_first<whole_warp, Request>(job);
      }
    } else {
      run(link_.shared_reply(), 0);
    }
  }

  __device__ __forceinline__ void end_job() const {
    check_guard(own_.prefix, params_);
    __syncthreads();
  }

  __device__ __forceinline__ void note_resident_changed() {
    resident_changed_ = replicas_are_stale_ = true;
  }

  template <class Threads, class Request>
  __device__ __forceinline__ void reply_if_first(const grid_job& job) const {
    if (place_.index == 0) {
      send_reply<arch, Threads, Request>(job.reply(), own_.scratch);
    } else {
      own_.scratch.wipe(Threads::rank(), Threads::size(), sizeof(typename Request::response));
    }
  }

  const lease_params& params_;
  team_place place_;
  const Link& link_;
  member_memory<Traits>& own_;
  std::uint32_t jobs_ = 0;
  std::uint32_t orders_ = 0;
  std::uint32_t joins_ = 0;
  bool is_in_queue_ = place_.replica != 0;
  bool resident_changed_ = false;  ///< In this lease.
  bool replicas_are_stale_ = false;
};

}  // namespace vigil::detail::gpu
