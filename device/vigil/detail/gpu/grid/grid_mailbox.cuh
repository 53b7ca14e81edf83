#pragma once

#include <vigil/detail/gpu/grid/shared_layout.cuh>
#include <vigil/detail/gpu/team/collectives.cuh>
#include <vigil/detail/server/block_data.hpp>
#include <vigil/detail/server/serve_batch.hpp>

// The memory of a grid team. Block 0 serves the rings and leads, and is not in the team.
// Each further replica begins with a block that does nothing, because clusters have one size.
namespace vigil::detail::gpu {

/// What a block of the team leaves to its successor, besides its `block_data`.
struct alignas(32) saved_block {
  std::uint64_t retired;  ///< The last lease that has ended in this block.
  std::uint32_t jobs;
  collective_counts counts;
  bool resident_changed;
};

enum class job_kind : std::uint16_t {  // NOLINT(performance-enum-size): it fills a cell.
  request,
  long_request,  ///< It lies in the mailbox, because a cluster's own network is too narrow.
  load,          ///< Run the handler's `load`.
  join_queue,    ///< Take batches from the queue, until the leader leaves it.
  retire,        ///< This lease is over.
};

/// What the leader sends to the team, as one cell.
struct alignas(16) grid_job {
  cell* reply_cells;
  job_kind kind;
  std::uint16_t reply_stamp;  ///< Its upper half, which is all that a stamp has.
  cell_header header;

  static __device__ __forceinline__ grid_job for_request(job_kind kind, cell_header header,
                                                         reply_target reply) {
    return {reply.cells, kind, static_cast<std::uint16_t>(reply.stamp >> 16), header};
  }
  [[nodiscard]] __device__ __forceinline__ reply_target reply() const {
    return {reply_cells, std::uint32_t{reply_stamp} << 16};
  }
  [[nodiscard]] __device__ __forceinline__ cell as_cell() const {
    const auto address = reinterpret_cast<std::uintptr_t>(reply_cells);
    return {{static_cast<std::uint32_t>(address), static_cast<std::uint32_t>(address >> 32),
             std::uint32_t{reply_stamp} << 16 | static_cast<std::uint16_t>(kind)},
            header};
  }
};

/// The shared memory of a block in a grid team. It takes the place of a `block_memory`.
template <class Traits>
struct member_memory {
  block_prefix prefix;
  grid_job jobs[Traits::max_batch];  ///< For each request of a batch; otherwise the first.
  cell order;                        ///< The latest `batch_order`.
  saved_block saved;
  message_scratch<Traits::team_request_cells, Traits::has_early_replies ? Traits::reply_cells : 1,
                  Traits::alignment>
      scratch;
  typename Traits::responses responses;
  block_data<Traits> data;
  chunked<typename Traits::workspace> workspace;
};

/// Jobs are stamped like the laps of a ring with one slot.
__device__ __forceinline__ std::uint32_t job_stamp(std::uint32_t jobs) { return copy_stamp(jobs); }

/// The most cells that are sent with a job.
template <class Traits>
inline constexpr std::uint32_t job_request_cells = least(Traits::request_cells, max_polled_cells);

/// In device memory, one for each replica.
template <class Traits>
struct grid_mailbox {
  /// Leases take turns, so that one's jobs cannot reach the blocks of its predecessor. A job
  /// is followed by its request.
  alignas(128) cell job_cells[2][round_up(1 + job_request_cells<Traits>, 8)];
  // Totals over all leases.
  alignas(128) std::uint32_t blocks_started;
  alignas(128) std::uint32_t blocks_finished;
  alignas(128) std::uint32_t jobs;
  bool loaded;
  /// Leases take turns here too, and so do a lease's orders.
  alignas(128) cell orders[2][2];
  alignas(128) std::uint32_t finishes[2];  ///< Of even and odd orders, by all blocks in all leases.
  std::uint32_t ready_lease;               ///< The last whose blocks have taken over.
  alignas(128) typename Traits::main_scratch messages;
  typename Traits::responses responses;
  saved_block saved_blocks[max_grid_blocks];
  grid_scratch collectives;

  static __device__ __forceinline__ grid_mailbox& of(void* memory, std::uint32_t replica = 0) {
    return static_cast<grid_mailbox*>(memory)[replica];
  }
};

/// `launched`, but as a constant where the handler declares it.
template <class Traits>
__device__ __forceinline__ std::uint32_t team_blocks(std::uint32_t launched) {
  constexpr std::uint32_t declared = grid_blocks_of<typename Traits::handler>;
  return declared != 0 ? declared : launched;
}

/// Where this block is in a kernel whose teams each follow `leaders` other blocks.
struct team_place {
  std::uint32_t replica;
  std::uint32_t index;  ///< In its team. It wraps below zero for a block that leads.
  std::uint32_t leaders;

  template <class Traits>
  static __device__ __forceinline__ team_place of_this_block(std::uint32_t leaders) {
    if constexpr (Traits::has_batches) {
      const std::uint32_t each = grid_blocks_of<typename Traits::handler> + leaders;
      return {blockIdx.x / each, blockIdx.x % each - leaders, leaders};
    } else {
      return {0, blockIdx.x - leaders, leaders};
    }
  }
};

/// `exchanges` is the thread's own.
template <class Traits>
__device__ __forceinline__ team_context grid_context(const std::uint64_t* control, void* memory,
                                                     team_place place, std::uint32_t& exchanges) {
  // This spares every collective its tests for threads that do not exist.
  VIGIL_DETAIL_ASSUME(threadIdx.x < Traits::threads);
  return {.failure = nullptr,
          .control = control,
          .shared = &grid_mailbox<Traits>::of(memory, place.replica).collectives,
          .host_rank = 0,
          .block_index = place.index,
          .blocks = team_blocks<Traits>(gridDim.x - place.leaders),
          .block_threads = Traits::threads,
          .in_cluster = Traits::in_cluster,
          .first_cluster_rank = place.leaders,
          .cluster_exchanges = &exchanges,
          .inbox = Traits::in_cluster ? &in_register(cluster_inbox::of_this_block()) : nullptr};
}

}  // namespace vigil::detail::gpu
