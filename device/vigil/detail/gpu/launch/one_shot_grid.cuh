#pragma once

#include <vigil/detail/gpu/grid/saved_registers.cuh>
#include <vigil/detail/gpu/grid/team_batch.cuh>

namespace vigil::detail::gpu {

/// The dynamic shared memory of a block in a launch.
template <class Traits>
struct one_shot_memory {
  chunked<typename Traits::block_state> state;
  chunked<typename Traits::workspace> workspace;
  alignas(Traits::alignment)
      std::byte requests[payload_bytes(Traits::has_batches ? Traits::team_request_cells : 1)];
  typename Traits::responses responses;
};

/// For every thread of a grid that serves one request or batch, and ends. What is resident stays in
/// device memory, and the first block replies. The end of the kernel releases what the handler
/// wrote, so a reply needs no fence.
template <class Traits, class Request>
class one_shot_grid {
 public:
  using handler_type = typename Traits::handler;

  __device__ explicit one_shot_grid(const launch_params& params) : params_(params) {}

  __device__ __forceinline__ void serve(const handler_type& handler, const Request& request) const {
    const reply_target target{params_.reply, cell_header::first_stamp};
    if constexpr (Traits::template takes_batch<Request>) {
      const auto* from = reinterpret_cast<const std::byte*>(&request);
      const auto fetch = [from](const team_context&, std::byte* requests) {
        for (std::uint32_t i = threadIdx.x; i < sizeof request; i += Traits::threads)
          requests[i] = from[i];
      };
      serve_batch(handler, 1, fetch, [target](std::uint32_t) { return target; });
    } else if constexpr (first_block_replies<Request>) {
      own_reply().wipe(threadIdx.x, Traits::threads);
      with_data(handler, [&](const team_context& me, kept_by<handler_type> kept) {
        run_handler<Traits>(handler, me, request, own_reply(), kept, params_.initialised_kinds,
                            params_.streams);
        reply(target, own_reply());
      });
    } else {
      with_data(handler, [&](const team_context& me, kept_by<handler_type> kept) {
        run_handler<Traits>(handler, me, request, mailbox_.messages, kept,
                            params_.initialised_kinds, params_.streams);
        collectives<scope::grid>::sync(me);
        reply(target, mailbox_.messages);
      });
    }
  }

  /// `fetch(me, requests)` has the block write them, `batch_pitch` apart. A kernel may have several
  /// teams, with a mailbox each.
  template <class Fetch, class TargetOf>
  __device__ __forceinline__ void serve_batch(const handler_type& handler, std::uint32_t count,
                                              Fetch fetch, TargetOf target_of) const {
    own().responses.wipe(threadIdx.x, Traits::threads);
    with_data(handler, [&](const team_context& me, kept_by<handler_type> kept) {
      fetch(me, own().requests);
      __syncthreads();
      gpu::serve_batch<Traits, Request, false>(handler, me, own().requests, count, own().responses,
                                               mailbox_.responses, kept, params_.initialised_kinds,
                                               params_.streams, target_of, [] { __syncthreads(); });
    });
  }

 private:
  static __device__ __forceinline__ auto& own() {
    return after_scratch<one_shot_memory<Traits>, Traits>();
  }
  static __device__ __forceinline__ auto& own_reply() {
    __shared__ message_scratch<1, cells_of<typename Request::response>, Traits::alignment> shared;
    return shared;
  }

  /// Calls `work(me, kept)` between fetching the block's data and saving it.
  template <class Work>
  __device__ __forceinline__ void with_data(const handler_type& handler, Work work) const {
    std::uint32_t exchanges = 0;
    const team_context me =
        grid_context<Traits>(params_.control, params_.grid_memory, place_, exchanges);
    saved_block& left = mailbox_.saved_blocks[place_.index];
    if (threadIdx.x == 0) block_counts() = left.counts;

    auto* saved = static_cast<block_data<Traits>*>(params_.block_data) + place_.index;
    const saved_registers<Traits> register_copy{params_.block_data, place_.index};
    typename Traits::registers registers;
    register_copy.load(registers);
    kept_by<handler_type> kept;
    if constexpr (Traits::has_block_data) {
      kept = {nullptr, saved->resident.get(), own().state.get(), &registers};
    }
    constexpr bool keeps_state = Traits::has_block_data && has_block_state<handler_type>;
    if constexpr (keeps_state) own().state.copy_from(saved->state, threadIdx.x, Traits::threads);
    if constexpr (Traits::in_cluster) {
      if (threadIdx.x == 0) cluster_inbox::of_this_block().initialise();
      sync_cluster();
    } else {
      __syncthreads();
    }
    if constexpr (Traits::has_block_data) {
      if (!params_.loaded) {
        load_block(handler, me, kept);
        prepare_block(handler, me, kept);
      }
    }

    work(me, with_workspace(kept, own().workspace));

    prepare_block(handler, me, kept);
    if constexpr (keeps_state) saved->state.copy_from(own().state, threadIdx.x, Traits::threads);
    if (!params_.loaded || overload_traits<handler_type, Request>::changes_resident) {
      register_copy.save(registers);
    }
    if (threadIdx.x == 0) left.counts = block_counts();
    if constexpr (Traits::in_cluster) sync_cluster();
  }

  template <class Scratch>
  __device__ __forceinline__ void reply(reply_target target, Scratch& scratch) const {
    if (place_.index != 0) return __syncthreads();
    send_reply<arch, whole_block, Request, false>(target, scratch);
  }

  const launch_params& params_;
  const team_place place_ = team_place::of_this_block<Traits>(0);
  grid_mailbox<Traits>& mailbox_ = grid_mailbox<Traits>::of(params_.grid_memory, place_.replica);
};

}  // namespace vigil::detail::gpu
