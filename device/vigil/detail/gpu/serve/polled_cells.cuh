#pragma once

#include <vigil/detail/gpu/team/collectives.cuh>
#include <vigil/detail/server/serve.hpp>

namespace vigil::detail::gpu {

/// What one poll of a warp has read. Each lane has every 32nd cell.
template <class Traits>
class polled_cells {
 public:
  /// A lane's first cell in a slot or a copy.
  static __device__ __forceinline__ const cell* own_cell(const cell* first) {
    return first + min(lane(), Traits::poll_cells - 1);
  }

  polled_cells() = default;
  __device__ __forceinline__ explicit polled_cells(const cell* own) {
#pragma unroll
    for (std::uint32_t k = 0; k < count; ++k) {
      const bool inside = k == 0 || index(k) < Traits::poll_cells;
      cells_[k] = inside ? arch::load_cell(own + k * warp_size) : cell{};
    }
  }

  /// Sets it aside in shared memory.
  __device__ __forceinline__ void keep(cell* kept) const {
#pragma unroll
    for (std::uint32_t k = 0; k < count; ++k) {
      if (index(k) < Traits::poll_cells) kept[index(k)] = cells_[k];
    }
  }

  /// Uses the read, which keeps its registers from other work until now: that would wait for it.
  __device__ __forceinline__ void discard(std::uint32_t& sink) const {
    std::uint32_t mixed = 0;
#pragma unroll
    for (const cell& one : cells_)
      mixed ^= one.words[0] ^ one.words[1] ^ one.words[2] ^ one.header.bits;
    store_relaxed(sink, mixed);
  }

  static __device__ __forceinline__ polled_cells from_kept(const cell* kept) {
    polled_cells head;
#pragma unroll
    for (std::uint32_t k = 0; k < count; ++k)
      head.cells_[k] = kept[min(index(k), Traits::poll_cells - 1)];
    return head;
  }

  [[nodiscard]] __device__ __forceinline__ cell_header header() const {
    return {__shfl_sync(all_lanes, cells_[0].header.bits, 0)};
  }

  [[nodiscard]] __device__ __forceinline__ bool is_whole(cell_header seen,
                                                         std::uint32_t stamp) const {
    bool arrived = true;
#pragma unroll
    for (std::uint32_t k = 0; k < count; ++k) {
      // The client writes whole lines, so a one-line head need not wait for the length.
      const bool needed = Traits::poll_cells == cells_per_line || index(k) == 0 ||
                          (index(k) < seen.cells() && (k == 0 || index(k) < Traits::poll_cells));
      arrived &= !needed || cells_[k].header.stamp() == stamp;
    }
    return __all_sync(all_lanes, arrived);
  }

  /// Copies the request to the scratch, from the slot if it is longer than a head. Returns false if
  /// the rest has not arrived.
  template <class Request, class Scratch>
  __device__ __forceinline__ bool unpack(cell_header seen, const cell* slot,
                                         Scratch& scratch) const {
    // Enough for 4 KiB in one round of reads, where the registers allow.
    constexpr std::uint32_t in_flight =
        least((cells_of<Request> + warp_size - 1) / warp_size, Traits::threads <= 512 ? 11 : 6);
    if (!Traits::template fits_poll<Request> && seen.cells() > Traits::poll_cells) {
      return receive<arch, whole_warp, in_flight>(slot, seen, scratch);
    }
#pragma unroll
    for (std::uint32_t k = 0; k < count; ++k) {
      if (index(k) < cells_of<Request>) scratch.put(index(k), cells_[k]);
    }
    return true;
  }

 private:
  static constexpr std::uint32_t count = (Traits::poll_cells + warp_size - 1) / warp_size;

  static __device__ __forceinline__ std::uint32_t index(std::uint32_t k) {
    return k * warp_size + lane();
  }

  cell cells_[count];
};

}  // namespace vigil::detail::gpu
