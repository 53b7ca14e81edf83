#pragma once

#include <vigil/detail/gpu/grid/grid_mailbox.cuh>
#include <vigil/detail/gpu/grid/saved_registers.cuh>

namespace vigil::detail::gpu {

/// For every thread of a grid that serves one request and ends. What is resident stays in device
/// memory, and the first block replies.
template <class Traits, class Request>
class one_shot_grid {
 public:
  __device__ explicit one_shot_grid(const launch_params& params) : params_(params) {}

  __device__ __forceinline__ void serve(const typename Traits::handler& handler,
                                        const Request& request) const {
    std::uint32_t exchanges = 0;
    const team_context me =
        grid_context<Traits>(params_.control, params_.grid_memory, 0, exchanges);
    saved_block& left = mailbox_.saved_blocks[blockIdx.x];
    if (threadIdx.x == 0) block_counts() = left.counts;

    auto* saved = static_cast<block_data<Traits>*>(params_.block_data) + blockIdx.x;
    auto& state = after_scratch<decltype(saved->state), Traits>();
    const saved_registers<Traits> register_copy{params_.block_data, blockIdx.x};
    typename Traits::registers registers;
    register_copy.load(registers);
    kept_by<typename Traits::handler> kept;
    if constexpr (Traits::has_block_data) {
      kept = {nullptr, saved->resident.get(), state.get(), &registers};
      state.copy_from(saved->state, threadIdx.x, Traits::threads);
    }
    if constexpr (first_block_replies<Request>) own_reply().wipe(threadIdx.x, Traits::threads);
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

    if constexpr (first_block_replies<Request>) {
      run_handler<Traits>(handler, me, request, own_reply(), kept, params_.initialised_kinds);
      reply(own_reply());
    } else {
      run_handler<Traits>(handler, me, request, mailbox_.messages, kept, params_.initialised_kinds);
      collectives<scope::grid>::sync(me);
      reply(mailbox_.messages);
    }

    prepare_block(handler, me, kept);
    if constexpr (Traits::has_block_data)
      saved->state.copy_from(state, threadIdx.x, Traits::threads);
    if (!params_.loaded || overload_traits<typename Traits::handler, Request>::changes_resident) {
      register_copy.save(registers);
    }
    if (threadIdx.x == 0) left.counts = block_counts();
    if constexpr (Traits::in_cluster) sync_cluster();
  }

 private:
  static __device__ __forceinline__ auto& own_reply() {
    __shared__ message_scratch<1, cells_of<typename Request::response>, Traits::alignment> shared;
    return shared;
  }

  /// The end of the kernel releases what the handler wrote, so this needs no fence.
  template <class Scratch>
  __device__ __forceinline__ void reply(Scratch& scratch) const {
    if (blockIdx.x != 0) return __syncthreads();
    send_reply<arch, whole_block, Request, false>({params_.reply, cell_header::first_stamp},
                                                  scratch);
  }

  const launch_params& params_;
  grid_mailbox<Traits>& mailbox_ = grid_mailbox<Traits>::of(params_.grid_memory);
};

}  // namespace vigil::detail::gpu
