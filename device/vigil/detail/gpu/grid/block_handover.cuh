#pragma once

#include <vigil/detail/gpu/grid/grid_mailbox.cuh>
#include <vigil/detail/gpu/grid/saved_registers.cuh>

namespace vigil::detail::gpu {

/// How a block of a grid team gets its data from its predecessor, and leaves it to its successor.
/// Only the first replica changes `resident` and `registers`, and the others copy what it saves.
/// Every thread of the block calls each function.
template <class Traits>
class block_handover {
 public:
  using thread_registers = typename Traits::registers;

  __device__ block_handover(const lease_params& params, team_place place,
                            member_memory<Traits>& own)
      : params_(params), place_(place), own_(own) {}

  /// Afterwards `own.saved` is what the predecessor has left.
  __device__ __forceinline__ void take_over(thread_registers& registers) const {
    constexpr bool loads = has_resident<typename Traits::handler>;
    if constexpr (loads) {
      // While the predecessor still serves. It writes there only after a change, and then says so.
      await_block(0, 2);
      load_resident(registers);
    }
    if (place_.replica != 0) await_block(0, 1);
    await_block(place_.replica, 1);
    arch::admit_successor();
    if (threadIdx.x == 0) {
      own_.saved = left_by(place_.replica);
      if (place_.replica != 0) own_.saved.resident_changed = left_by(0).resident_changed;
      block_counts() = own_.saved.counts;
    }
    if constexpr (Traits::has_block_data) {
      own_.data.state.copy_from(saved().state, threadIdx.x, Traits::threads);
    }
    __syncthreads();
    if (loads && own_.saved.resident_changed) load_resident(registers);
  }

  __device__ __forceinline__ void load_resident(thread_registers& registers) const {
    own_.data.resident.copy_from(saved().resident, threadIdx.x, Traits::threads);
    saved_registers<Traits>{params_.block_data, place_.index}.load(registers);
    __syncthreads();
  }

  __device__ __forceinline__ void save_resident(const thread_registers& registers) const {
    saved().resident.copy_from(own_.data.resident, threadIdx.x, Traits::threads);
    saved_registers<Traits>{params_.block_data, place_.index}.save(registers);
  }

  /// After `save_resident`, if that has changed in this lease.
  __device__ __forceinline__ void hand_over(std::uint32_t jobs, bool resident_changed) const {
    if (Traits::has_block_data && place_.replica == 0)
      saved().state.copy_from(own_.data.state, threadIdx.x, Traits::threads);
    __syncthreads();
    if (threadIdx.x != 0) return;
    saved_block& left = left_by(place_.replica);
    left.jobs = jobs;
    left.counts = block_counts();
    left.resident_changed = resident_changed;
    arch::release_to_device();  // Those and the block's data, to the acquire in await_block.
    arch::store_word(&left.retired, params_.number);
  }

 private:
  [[nodiscard]] __device__ block_data<Traits>& saved() const {
    return static_cast<block_data<Traits>*>(params_.block_data)[place_.index];
  }
  [[nodiscard]] __device__ saved_block& left_by(std::uint32_t replica) const {
    return grid_mailbox<Traits>::of(params_.grid_memory, replica).saved_blocks[place_.index];
  }

  /// Waits until this block of that replica has ended in an earlier lease.
  __device__ __forceinline__ void await_block(std::uint32_t replica,
                                              std::uint64_t leases_ago) const {
    if (threadIdx.x == 0) {
      while (arch::load_word(&left_by(replica).retired) + leases_ago < params_.number) {
      }
      arch::acquire_from_device();  // Its counts and data, from the release in hand_over.
    }
    __syncthreads();
  }

  const lease_params& params_;
  team_place place_;
  member_memory<Traits>& own_;
};

}  // namespace vigil::detail::gpu
