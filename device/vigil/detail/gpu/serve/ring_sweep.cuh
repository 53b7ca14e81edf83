#pragma once

#include <vigil/detail/gpu/serve/block_memory.cuh>
#include <vigil/detail/gpu/serve/polled_cells.cuh>

namespace vigil::detail::gpu {

/// One warp that serves all of a server's rings. It reads every ring's head at
/// once, so that their trips over the bus overlap, and takes one request from each that had one.
template <class Traits>
class ring_sweep {
 public:
  /// What it keeps for each ring, in the shared memory that follows the block's own.
  struct alignas(16) ring_state {
    cell head[Traits::poll_cells];
    ring_progress<arch> progress;
    std::uint32_t cursor;
  };

  __device__ ring_sweep(const lease_params& params, lease<arch>& current, void* memory)
      : params_(params), lease_(current), rings_(static_cast<ring_state*>(memory)) {}

  /// After `lease::await_predecessor`.
  __device__ __forceinline__ void take_over() {
    if (lane() == 0) {
      for (std::uint32_t i = 0; i < count(); ++i) {
        rings_[i].progress = ring_progress<arch>::load(params_.rings, i);
        rings_[i].cursor = rings_[i].progress.cursor(params_.rings);
      }
      lease_.take_over(params_, 0, arch::now());
    }
    __syncwarp();
    // Or, if a round outlasts a lease, the last rings would never get their turn.
    unread_ = lease_.saved().rings_due;
    if (unread_ != 0) read_heads();
  }

  /// For one lane, before `lease::hand_over`.
  __device__ __forceinline__ void save() const {
    for (std::uint32_t i = 0; i < count(); ++i) rings_[i].progress.save(params_.rings, i);
    lease_.note_rings_due(unread_);
  }

  /// Puts the next request into the scratch and returns its header, or zero once the lease is over.
  template <class Scratch>
  __device__ __forceinline__ cell_header await_request(Scratch& scratch) {
    while (!lease_is_over()) {
      if (unread_ == 0) {
        unread_ = all_lanes >> (warp_size - count());
        read_heads();
      }
      // On from the last that was served, whose next request has probably missed this read.
      const std::uint32_t later = unread_ >> served_ >> 1 << served_ << 1;
      index_ = __ffs(static_cast<int>(later != 0 ? later : unread_)) - 1;
      unread_ &= ~(1U << index_);
      const cell_header header = take(scratch);
      if (header.bits != 0) {
        served_ = index_;
        return header;
      }
    }
    return {};
  }

  /// For that request.
  [[nodiscard]] __device__ __forceinline__ reply_target reply() const { return reply_; }

  __device__ __forceinline__ void note_replied() const {
    __syncwarp();
    if (lane() == 0) rings_[index_].cursor = (rings_[index_].cursor + 1) & cursor_mask;
    __syncwarp();
  }

 private:
  static constexpr std::uint32_t in_flight = [] {
    if (Traits::poll_cells <= warp_size) return 8;
    return Traits::poll_cells <= max_copied_cells ? 2 : 1;
  }();

  [[nodiscard]] __device__ std::uint32_t count() const { return params_.rings.count; }

  /// From the head of ring `index_`. Returns zero unless the request is whole.
  template <class Scratch>
  __device__ __forceinline__ cell_header take(Scratch& scratch) {
    const auto head = polled_cells<Traits>::from_kept(rings_[index_].head);
    const ring wire = params_.rings[index_];
    const std::uint32_t cursor = rings_[index_].cursor;
    const cell_header header = head.header();
    bool whole = head.is_whole(header, wire.stamp(cursor));
    if (!whole) return {};
    reply_ = wire.reply_to(cursor, header.lone());
    Traits::dispatch(header.kind(), [&]<class Request>() {
      whole = head.template unpack<Request>(header, wire.request(cursor), scratch);
    });
    return whole ? header : cell_header{};
  }

  __device__ __forceinline__ void read_heads() const {
    __syncwarp();
    for (std::uint32_t first = 0; first < count(); first += in_flight) {
      polled_cells<Traits> heads[in_flight];
#pragma unroll
      for (std::uint32_t k = 0, i = first; k < in_flight && i < count(); ++k, ++i) {
        const cell* slot = params_.rings[i].request(rings_[i].cursor);
        heads[k] = polled_cells<Traits>{polled_cells<Traits>::own_cell(slot)};
      }
#pragma unroll
      for (std::uint32_t k = 0, i = first; k < in_flight && i < count(); ++k, ++i) {
        heads[k].keep(rings_[i].head);
      }
    }
    __syncwarp();
  }

  __device__ __forceinline__ bool lease_is_over() const {
    if (!__any_sync(all_lanes, lease_.due(arch::nanoseconds()))) return false;
    bool over = false;
    if (lane() == 0) {
      for (std::uint32_t i = 0; i < count(); ++i) {
        rings_[i].progress.report(params_.rings, params_.rings[i], rings_[i].cursor);
      }
      over = lease_.check(params_, 0, arch::now());
    }
    __syncwarp();
    return __any_sync(all_lanes, over);
  }

  const lease_params& params_;
  lease<arch>& lease_;
  ring_state* rings_;
  std::uint32_t unread_ = 0;  ///< A bit for each ring whose head is still to be looked at.
  std::uint32_t index_ = 0;
  std::uint32_t served_ = 0;
  reply_target reply_{};
};

}  // namespace vigil::detail::gpu
