#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vigil/detail/blueprint.hpp>
#include <vigil/detail/gpu_port.cuh>
#include <vigil/detail/lease.hpp>
#include <vigil/detail/serve.hpp>

namespace vigil::detail::gpu {

/// Who may act on a channel. A turn word is the cursor of the next request, times four, plus this.
enum turn_mode : std::uint8_t {
  turn_open,      ///< The lookout that sees the request may claim it.
  turn_claimed,   ///< One warp has the channel.
  turn_summoned,  ///< The whole block has it, and does the station's `job`.
};

__device__ __forceinline__ std::uint32_t make_turn(std::uint32_t cursor, turn_mode mode) {
  return cursor << 2 | mode;
}
__device__ __forceinline__ std::uint32_t cursor_of(std::uint32_t turn) { return turn >> 2; }
__device__ __forceinline__ std::uint32_t mode_of(std::uint32_t turn) { return turn & 3; }

/// What a block can be summoned for, besides the request of a given kind.
inline constexpr std::uint32_t job_burst = max_request_types;
inline constexpr std::uint32_t job_retire = max_request_types + 1;

/// Room for pipelined requests that are fetched together.
template <class Blueprint>
struct batch_room {
  /// With the largest messages too, a station without state fits the 64 KiB of sm_75.
  static constexpr std::size_t budget_bytes =
      Blueprint::has_state ? 4096 : 33 * 1024 - sizeof(typename Blueprint::main_desk) / 2;
  static constexpr std::size_t bytes_each =
      sizeof(typename Blueprint::batch_desk) + sizeof(wire_tag) * Blueprint::batch_request_cells;
  static constexpr std::uint32_t capacity =
      Blueprint::batched_kinds == 0 ? 1
                                    : std::clamp<std::size_t>(budget_bytes / bytes_each, 1,
                                                              std::min(Blueprint::threads, 256U));

  typename Blueprint::batch_desk desks[capacity];
  wire_tag tags[capacity][Blueprint::batch_request_cells];
  wire_tag reply_tags[capacity];
  std::uint32_t ready;
  std::uint32_t progress;  ///< Twice the requests that have run, plus one if no more will.
};

/// The shared memory of the block that serves a channel.
template <class Blueprint>
struct station {
  std::uint32_t turn;
  std::uint32_t job;
  std::uint32_t first_poll_cycles;
  std::uint32_t poll_period_cycles;
  std::uint32_t dozing_turn;  ///< The turn word of a channel that has never been used.
  std::uint32_t grid_orders;
  lease term;
  typename Blueprint::main_desk desk;
  batch_room<Blueprint> batch;
  state_image<typename Blueprint::state> state;
};

template <class T>
__device__ __forceinline__ T& dynamic_shared() {
  static_assert(alignof(T) <= 256, "vigil: messages and state may be aligned to at most 256 bytes");
  extern __shared__ __align__(256) std::byte vigil_shared_bytes[];
  return *reinterpret_cast<T*>(vigil_shared_bytes);
}

/// What every part of the kernel that serves a channel needs at hand.
template <class Blueprint>
struct server {
  const lease_plan& plan;
  const typename Blueprint::handler& handler;
  ring wire;
  station<Blueprint>& shared;

  [[nodiscard]] __device__ __forceinline__ seat my_seat() const {
    return {nullptr, plan.control, nullptr, 0};
  }

  /// Runs a `solo` or `warp` request on this warp, or a `block` request on this block.
  template <class Request, class Desk>
  __device__ __forceinline__ void run(Desk& desk) const {
    if (Blueprint::template runs_on<Request> != scope::solo || lane() == 0) {
      run_handler<Request>(handler, my_seat(), desk, shared.state.get());
    }
  }
};

}  // namespace vigil::detail::gpu
