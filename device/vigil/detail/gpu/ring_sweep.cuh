#pragma once

#include <vigil/detail/gpu/block_memory.cuh>
#include <vigil/detail/gpu/copy_placement.cuh>
#include <vigil/detail/gpu/request_head.cuh>

namespace vigil::detail::gpu {

/// One warp that serves all of a server's rings. It reads every ring's head at
/// once, so that their trips over the bus overlap, and takes one request from each that had one.
template <class Traits>
class ring_sweep {
 public:
  /// What it keeps for each ring, in the shared memory that follows the block's own.
  struct alignas(16) ring_state {
    cell head[Traits::head_cells];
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
      if (Traits::fills_cluster) place_copies(params_, lease_, 0);
    }
    __syncwarp();
    // Or, if a round outlasts a lease, the last rings would never get their turn.
    unread_ = lease_.carry().rings_due;
    if (unread_ != 0) read_heads();
  }

  /// For one lane, before `lease::hand_over`.
  __device__ __forceinline__ void save() const {
    for (std::uint32_t i = 0; i < count(); ++i) rings_[i].progress.save(params_.rings, i);
    lease_.note_rings_due(unread_);
  }

  /// Puts the next request into the scratch and returns its tag, or zero once the lease is over.
  template <class Scratch>
  __device__ __forceinline__ wire_tag await_request(Scratch& scratch) {
    if (Traits::fills_cluster && count() == 1) return await_only_ring(scratch);
    while (!lease_is_over()) {
      if (unread_ == 0) {
        unread_ = all_lanes >> (warp_size - count());
        read_heads();
      }
      // On from the last that was served, whose next request has probably missed this read.
      const std::uint32_t later = unread_ >> served_ >> 1 << served_ << 1;
      index_ = __ffs(static_cast<int>(later != 0 ? later : unread_)) - 1;
      unread_ &= ~(1U << index_);
      const wire_tag tag = take(request_head<Traits>::from_kept(rings_[index_].head),
                                params_.rings[index_], rings_[index_].cursor, 0, scratch);
      if (tag.bits != 0) {
        served_ = index_;
        return tag;
      }
    }
    return {};
  }

  /// For that request.
  [[nodiscard]] __device__ __forceinline__ cell* reply_slot() const { return reply_; }

  __device__ __forceinline__ void note_replied() const {
    __syncwarp();
    if (lane() == 0) rings_[index_].cursor = (rings_[index_].cursor + 1) & cursor_mask;
    __syncwarp();
  }

 private:
  static constexpr std::uint32_t in_flight = [] {
    if (Traits::head_cells <= warp_size) return 8;
    return Traits::head_cells <= max_copied_cells ? 2 : 1;
  }();

  [[nodiscard]] __device__ std::uint32_t count() const { return params_.rings.count; }

  /// Returns zero unless the request is whole.
  template <class Scratch>
  __device__ __forceinline__ wire_tag take(const request_head<Traits>& head, const ring& wire,
                                           std::uint32_t cursor, std::uint32_t copy,
                                           Scratch& scratch) {
    reply_ = wire.reply(cursor);
    compute_now(reply_);
    const wire_tag seen = head.tag();
    bool whole = head.is_whole(seen, wire.head_stamp(cursor, copy));
    if (!whole) return {};
    const wire_tag tag = seen.with_stamp(wire.stamp(cursor));
    Traits::dispatch(tag.kind(), [&]<class Request>() {
      whole = head.template unpack<Request>(tag, wire.request(cursor), scratch);
    });
    return whole ? tag : wire_tag{};
  }

  /// With nothing between two polls that could be done during one. It polls the ring's one copy,
  /// which is quicker to read, for as long as that shows no request to have gone past.
  template <class Scratch>
  __device__ __forceinline__ wire_tag await_only_ring(Scratch& scratch) {
    ring wire = params_.rings[0];
    wire.copies += lease_.carry().copy_offset;
    const std::uint32_t cursor = rings_[0].cursor;
    const cell* const in_slot = request_head<Traits>::own_cell(wire.head(cursor, 0));
    const cell* const in_copy = request_head<Traits>::own_cell(wire.head(cursor, 1));
    while (!lease_is_over()) {
      for (bool due = false; !due;) {
        const bool from_copy = from_copy_;
        const request_head<Traits> head{from_copy ? in_copy : in_slot};
        due = __any_sync(all_lanes, lease_.due(arch::nanoseconds()));
        const wire_tag tag = take(head, wire, cursor, from_copy ? 1 : 0, scratch);
        if (tag.bits != 0) return tag;
        // A copy that is a cycle of stamps ahead looks old, so the slot is read at each review too.
        const std::uint32_t stamp = head.tag().stamp();
        const bool is_current = stamp == copy_stamp(cursor - 1) || stamp == copy_stamp(cursor);
        from_copy_ = Traits::lookouts > 1 && !due && (!from_copy || is_current);
      }
    }
    return {};
  }

  __device__ __forceinline__ void read_heads() const {
    __syncwarp();
    for (std::uint32_t first = 0; first < count(); first += in_flight) {
      request_head<Traits> heads[in_flight];
#pragma unroll
      for (std::uint32_t k = 0, i = first; k < in_flight && i < count(); ++k, ++i) {
        const cell* slot = params_.rings[i].request(rings_[i].cursor);
        heads[k] = request_head<Traits>{request_head<Traits>::own_cell(slot)};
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
      over = lease_.review(params_, 0, arch::now());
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
  cell* reply_ = nullptr;
  bool from_copy_ = false;
};

}  // namespace vigil::detail::gpu
