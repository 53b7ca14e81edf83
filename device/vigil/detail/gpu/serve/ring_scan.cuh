#pragma once

#include <vigil/detail/gpu/serve/block_memory.cuh>

namespace vigil::detail::gpu {

/// One warp's look at the first cell of each of these rings, with a lane for each.
template <class Traits>
class ring_scan {
 public:
  __device__ __forceinline__ ring_scan(const server<Traits>& self, std::uint32_t rings)
      : self_(self), is_wanted_(lane() < self.rings() && (rings >> lane() & 1) != 0) {
    const std::uint32_t own = is_wanted_ ? lane() : 0;
    const ring wire = self.params.rings[blockIdx.x + own];
    const std::uint32_t cursor = self.shared.list.gate(own).cursor();
    slot_ = wire.request(cursor);
    stamp_ = wire.stamp(cursor);
  }

  /// The warp waits for this only when it passes it on.
  [[nodiscard]] __device__ __forceinline__ cell read() const {
    return is_wanted_ ? arch::load_cell(slot_) : cell{};
  }

  /// A bit for each ring that has a request.
  [[nodiscard]] __device__ __forceinline__ std::uint32_t waiting(const cell& first) const {
    return __ballot_sync(all_lanes, first.header.stamp() == stamp_);
  }

  /// Returns whether any of the rings has a request.
  __device__ __forceinline__ bool mark_busy(const cell& first) const {
    const std::uint32_t found = waiting(first);
    if (found != 0 && lane() == 0) self_.shared.list.mark_busy(found);
    __syncwarp();
    return found != 0;
  }

 private:
  const server<Traits>& self_;
  bool is_wanted_;
  const cell* slot_;
  std::uint32_t stamp_;
};

}  // namespace vigil::detail::gpu
