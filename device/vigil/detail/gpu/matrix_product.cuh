#pragma once

#include <vigil/detail/gpu/arch.cuh>
#include <vigil/detail/server/matrix_layout.hpp>

namespace vigil::detail::gpu {

#if __CUDA_ARCH__ >= 800
inline constexpr bool has_half_mma = true;
#else
inline constexpr bool has_half_mma = false;
#endif

/// The columns are cut into slices, so that a few long rows keep a block of 256 busy too.
template <class Layout>
struct partial_sums {
  static constexpr bool on_tensor_cores = Layout::tiled && has_half_mma;
  static constexpr std::uint32_t slices =
      on_tensor_cores ? least(greatest(128 / Layout::rows, 1U), Layout::columns / 16)
                      : least(least(greatest(256 / Layout::rows, 1U), 32U), Layout::columns / 4);

  float sums[slices][Layout::rows];

  [[nodiscard]] __device__ __forceinline__ float total(std::uint32_t row) const {
    float sum = sums[0][row];
#pragma unroll
    for (std::uint32_t slice = 1; slice < slices; ++slice) sum += sums[slice][row];
    return sum;
  }
};

/// Four halves of the vector, with zeros beyond its end.
template <class Layout>
__device__ __forceinline__ uint2 four_of(const typename Layout::item* x, std::uint32_t column) {
  constexpr std::uint32_t end = Layout::used_columns;
  if (end != Layout::columns && column >= end) return {};
  auto bits = *reinterpret_cast<const std::uint64_t*>(x + column);
  if (end % 4 != 0 && column + 4 > end) bits &= (std::uint64_t{1} << end % 4 * 16) - 1;
  return {static_cast<std::uint32_t>(bits), static_cast<std::uint32_t>(bits >> 32)};
}

/// For one warp: 16 rows of one slice. The vector fills every column of the second operand.
template <class Layout>
__device__ __forceinline__ void multiply_tiles(const typename Layout::item* items,
                                               const typename Layout::item* x,
                                               std::uint32_t row_tile, std::uint32_t slice,
                                               partial_sums<Layout>& out) {
  constexpr std::uint32_t tiles = Layout::columns / 16;
  constexpr std::uint32_t slices = partial_sums<Layout>::slices;
  const uint4* own = reinterpret_cast<const uint4*>(items) + row_tile * tiles * warp_size + lane();
  // Two chains, so that each product need not wait for the last.
  float sums[2][4] = {};
#pragma unroll 16
  for (std::uint32_t step = 0; step < (tiles + slices - 1) / slices; ++step) {
    const std::uint32_t tile = step * slices + slice;
    if (tiles % slices != 0 && tile >= tiles) break;
    const uint4 a = own[tile * warp_size];
    const uint2 b = four_of<Layout>(x, tile * 16 + lane() % 4 * 4);
    float (&c)[4] = sums[step % 2];
    asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, "
        "{%8, %9}, {%0, %1, %2, %3};"
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
        : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y));
  }
  if (lane() % 4 == 0) {
    out.sums[slice][row_tile * 16 + lane() / 4] = sums[0][0] + sums[1][0];
    out.sums[slice][row_tile * 16 + lane() / 4 + 8] = sums[0][2] + sums[1][2];
  }
}

/// For every thread of the block. The sums last until its next product.
template <class Layout>
__device__ __forceinline__ const partial_sums<Layout>& multiply(const typename Layout::item* items,
                                                                const typename Layout::item* x) {
  __shared__ partial_sums<Layout> out;
  constexpr std::uint32_t slices = partial_sums<Layout>::slices;
  __syncthreads();
  if constexpr (partial_sums<Layout>::on_tensor_cores) {
    share_in_block<warp_size>(Layout::rows / 16 * slices, [&](std::uint32_t i) {
      multiply_tiles<Layout>(items, x, i / slices, i % slices, out);
    });
  } else {
    share_in_block(Layout::rows * slices, [&](std::uint32_t i) {
      const std::uint32_t row = i % Layout::rows;
      out.sums[i / Layout::rows][row] = Layout::dot(items, x, row, i / Layout::rows, slices);
    });
  }
  __syncthreads();
  return out;
}

}  // namespace vigil::detail::gpu
