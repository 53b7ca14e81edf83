#pragma once

#include <vigil/detail/gpu/ptx/arch.cuh>
#include <vigil/detail/handler/matrix_layout.hpp>

namespace vigil::detail::gpu {

/// The columns are cut into slices, so that a few long rows keep a block of 256 busy too. They do
/// not depend on the number of vectors, and so neither does the rounding.
template <class Layout>
inline constexpr std::uint32_t slices_of =
    Layout::tiled ? least(greatest(128 / Layout::rows, 1U), Layout::columns / 16)
                  : least(least(greatest(256 / Layout::rows, 1U), 32U), Layout::columns / 4);

/// All products of several vectors share this many floats, because a kernel has only 48 KiB of
/// static shared memory.
inline constexpr std::uint32_t shared_sums = 6400;

template <std::uint32_t Count>
__device__ __forceinline__ float* sums_of_this_block() {
  __shared__ float shared[Count];
  return shared;
}

/// Each slice's sum of each row, for `capacity` vectors, until the block's next product.
template <class Layout, bool Several>
class partial_sums {
  static constexpr std::uint32_t slices = slices_of<Layout>;
  /// Four more than a multiple of 16 spreads the results of an `mma` over all banks.
  static constexpr std::uint32_t pitch = round_up(slices * Layout::rows, 16) + 4;
  static constexpr std::uint32_t fitting = Several ? shared_sums / pitch : 0;
  static constexpr std::uint32_t count = fitting > 0 ? shared_sums : slices* Layout::rows;

 public:
  static constexpr std::uint32_t capacity = fitting >= 8 ? fitting / 8 * 8 : greatest(fitting, 1U);

  /// For whole warps, first of all, while there is time.
  __device__ __forceinline__ void locate() { sums_ = &in_register(*sums_of_this_block<count>()); }

  [[nodiscard]] __device__ __forceinline__ float& at(std::uint32_t vector, std::uint32_t slice,
                                                     std::uint32_t row) const {
    return sums_[vector * pitch + slice * Layout::rows + row];
  }

  [[nodiscard]] __device__ __forceinline__ float total(std::uint32_t vector,
                                                       std::uint32_t row) const {
    float sum = at(vector, 0, row);
#pragma unroll
    for (std::uint32_t slice = 1; slice < slices; ++slice) sum += at(vector, slice, row);
    return sum;
  }

 private:
  float* sums_ = sums_of_this_block<count>();
};

}  // namespace vigil::detail::gpu
