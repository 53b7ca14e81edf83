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

/// A block's product of its rows and a vector, for every thread. On tensor cores, a warp's task is
/// 16 rows of one slice.
template <class Layout>
class matrix_product {
 public:
  using item = typename Layout::item;

  __device__ explicit matrix_product(const item* items) : items_(items) {}

  /// Starts to load this warp's first tiles into registers, which needs no vector yet.
  __device__ __forceinline__ void prefetch() {
    if constexpr (sums::on_tensor_cores) {
#pragma unroll
      for (std::uint32_t step = 0; step < prefetched; ++step) {
        early_[step] = load_tile(min(warp_index(), tasks - 1), step);
      }
    }
  }

  /// After `prefetch` and a sync of the block. The sums last until its next product.
  __device__ __forceinline__ const partial_sums<Layout>& multiply(const item* x) const {
    __shared__ sums out;
    if constexpr (sums::on_tensor_cores) {
      if (warp_index() < tasks) run_task<prefetched>(warp_index(), x, out);
      for (std::uint32_t base = blockDim.x / warp_size; base < tasks;
           base += blockDim.x / warp_size) {
        if (base + warp_index() < tasks) run_task<0>(base + warp_index(), x, out);
      }
    } else {
      share_in_block(Layout::rows * slices, [&](std::uint32_t i) {
        const std::uint32_t row = i % Layout::rows;
        out.sums[i / Layout::rows][row] = Layout::dot(items_, x, row, i / Layout::rows, slices);
      });
    }
    __syncthreads();
    return out;
  }

 private:
  using sums = partial_sums<Layout>;
  static constexpr std::uint32_t slices = sums::slices;
  static constexpr std::uint32_t tiles = Layout::columns / 16;
  static constexpr std::uint32_t tasks = Layout::rows / 16 * slices;
  static constexpr std::uint32_t steps = (tiles + slices - 1) / slices;
  static constexpr std::uint32_t prefetched = sums::on_tensor_cores ? least(steps, 8) : 1;

  [[nodiscard]] __device__ __forceinline__ uint4 load_tile(std::uint32_t task,
                                                           std::uint32_t step) const {
    const std::uint32_t tile = step * slices + task % slices;
    if (tiles % slices != 0 && tile >= tiles) return {};
    return reinterpret_cast<const uint4*>(
        items_)[(task / slices * tiles + tile) * warp_size + lane()];
  }

  /// The vector fills every column of the second operand.
  template <std::uint32_t Prefetched>
  __device__ __forceinline__ void run_task(std::uint32_t task, const item* x, sums& out) const {
    // Two chains, so that each product need not wait for the last.
    float even[4] = {};
    float odd[4] = {};
    const auto add_tile = [&](float (&c)[4], std::uint32_t step, uint4 a) {
      const std::uint32_t tile = step * slices + task % slices;
      if (tiles % slices != 0 && tile >= tiles) return;
      const uint2 b = four_of<Layout>(x, tile * 16 + lane() % 4 * 4);
      asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, "
          "{%8, %9}, {%0, %1, %2, %3};"
          : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
          : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y));
    };
#pragma unroll
    for (std::uint32_t step = 0; step != Prefetched; ++step) {
      add_tile(step % 2 == 0 ? even : odd, step, early_[step]);
    }
#pragma unroll 4
    for (std::uint32_t step = Prefetched; step < steps; step += 2) {
      add_tile(even, step, load_tile(task, step));
      if (step + 1 < steps) add_tile(odd, step + 1, load_tile(task, step + 1));
    }
    if (lane() % 4 == 0) {
      float* rows = out.sums[task % slices] + task / slices * 16 + lane() / 4;
      rows[0] = even[0] + odd[0];
      rows[8] = even[2] + odd[2];
    }
  }

  const item* items_;
  uint4 early_[prefetched];
};

}  // namespace vigil::detail::gpu
