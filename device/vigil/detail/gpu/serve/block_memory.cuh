#pragma once

#include <vigil/detail/gpu/grid/grid_mailbox.cuh>
#include <vigil/detail/handler/handler_traits.hpp>
#include <vigil/detail/server/chunked.hpp>
#include <vigil/detail/server/ring_progress.hpp>
#include <vigil/detail/server/serve.hpp>

namespace vigil::detail::gpu {

/// Who may act on a ring. A turn word is the cursor of the next request, times four, plus this.
enum turn_mode : std::uint8_t {
  turn_open,      ///< The lookout that sees the request may claim it.
  turn_claimed,   ///< One warp has the ring.
  turn_summoned,  ///< The whole block has it, and does its `job`.
};

__device__ __forceinline__ std::uint32_t make_turn(std::uint32_t cursor, turn_mode mode) {
  return cursor << 2 | mode;
}
__device__ __forceinline__ std::uint32_t cursor_of(std::uint32_t turn) { return turn >> 2; }
__device__ __forceinline__ std::uint32_t mode_of(std::uint32_t turn) { return turn & 3; }

/// What a block can be summoned for, besides the request that has a given header.
inline constexpr std::uint32_t job_batches = 0;
inline constexpr std::uint32_t job_retire = 1;

/// Room for pipelined requests that are fetched together.
template <class Traits>
struct batch_memory {
  /// With the largest messages too, a block without state fits the 64 KiB of sm_75.
  static constexpr std::size_t budget_bytes =
      Traits::has_state ? 4096 : 33 * 1024 - sizeof(typename Traits::main_scratch) / 2;
  static constexpr std::size_t bytes_each =
      sizeof(typename Traits::batch_scratch) + sizeof(cell_header) * Traits::batch_request_cells;
  static constexpr std::uint32_t capacity =
      Traits::batched_kinds == 0
          ? 1
          : least(least(Traits::threads, 256U), greatest(budget_bytes / bytes_each, 1U));

  typename Traits::batch_scratch scratches[capacity];
  cell_header headers[capacity][Traits::batch_request_cells];
  cell_header reply_headers[capacity];
  std::uint32_t ready;
  std::uint32_t sent;      ///< The replies that a warp has taken on.
  std::uint32_t progress;  ///< Twice the requests that have run, plus one if no more will.
};

/// The shared memory of a server's block.
template <class Traits>
struct block_memory {
  block_prefix prefix;
  std::uint32_t turn;
  std::uint32_t job;
  std::uint32_t first_poll_cycles;
  std::uint32_t poll_period_cycles;
  std::uint32_t unused_turn;  ///< The turn word of a ring that has never been used.
  std::uint32_t jobs;         ///< To the grid team, as its link counts them.
  std::uint32_t discarded;
  detail::lease<arch> lease;
  ring_progress<arch> progress;
  typename Traits::main_scratch scratch;
  batch_memory<Traits> batch;
  chunked<typename Traits::state> state;
};

/// What every part of a server needs at hand. `wire` is the ring of its own number.
template <class Traits>
struct server {
  const lease_params& params;
  const typename Traits::handler& handler;
  ring wire;
  block_memory<Traits>& shared;

  [[nodiscard]] __device__ __forceinline__ bool has_several_rings() const {
    return Traits::has_one_server && params.rings.count > 1;
  }

  /// Once the lease has taken over.
  [[nodiscard]] __device__ __forceinline__ server with_placed_copies() const {
    server placed = *this;
    placed.wire.copies += shared.lease.saved().copy_offset;
    return placed;
  }

  __device__ __forceinline__ void hand_over() const {
    if constexpr (Traits::has_grid && !Traits::in_cluster)
      grid_mailbox<Traits>::of(params.grid_memory).jobs = shared.jobs;
    if (!has_several_rings()) shared.progress.save(params.rings, blockIdx.x);
    shared.lease.hand_over(params, blockIdx.x, arch::nanoseconds());
  }

  template <class Request, class Scratch>
  __device__ __forceinline__ void run_on_this_thread(Scratch& scratch) const {
    run_handler<Traits>(handler, {nullptr, params.control, nullptr, 0},
                        scratch.template request_as<Request>(), scratch, {shared.state.get()},
                        params.initialised_kinds);
  }

  /// For the threads that have run it, or one warp of them after a barrier.
  template <class Threads, class Request>
  __device__ __forceinline__ void reply(reply_target target) const {
    send_reply<arch, Threads, Request>(target, shared.scratch,
                                       [this] { return is_intact(shared.prefix); });
    check_guard(shared.prefix, params);
  }

  /// Runs a `solo` or `warp` request on this warp, or a `block` request on this block.
  template <class Request, class Scratch>
  __device__ __forceinline__ void run(Scratch& scratch) const {
    if (Traits::template runs_on<Request> != scope::solo || lane() == 0) {
      run_on_this_thread<Request>(scratch);
    }
  }
};

}  // namespace vigil::detail::gpu
