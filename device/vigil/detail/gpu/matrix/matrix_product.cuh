#pragma once

#include <vigil/detail/gpu/matrix/partial_sums.cuh>
#include <vigil/detail/handler/team_context.hpp>

// A block's product of its rows and up to `capacity` vectors. Every thread calls `prefetch`,
// syncs the block, calls `multiply` and syncs again. Then `total` has each row's sum.
// `Several` says whether there may be more than one vector.
namespace vigil::detail::gpu {

/// How many steps' weights, of 16 bytes each, a thread loads before it has the vector.
__host__ __device__ constexpr std::uint32_t prefetched_of(std::uint32_t steps) {
  return steps <= 16 ? steps : 12;
}

/// A thread of a large block has too few registers for all of those.
__device__ __forceinline__ bool is_prefetched(std::uint32_t step, std::uint32_t threads) {
  return step < 8 || threads <= 512;
}

/// For floats. A thread's task is one row of one slice, four columns in each step.
template <class Layout, bool Several>
class plain_product : public partial_sums<Layout, Several> {
 public:
  __device__ plain_product(const float* items, std::uint32_t threads)
      : items_(items), threads_(threads) {}

  __device__ __forceinline__ void prefetch() {
    this->locate();
#pragma unroll
    for (std::uint32_t step = 0; step != prefetched; ++step) {
      if (is_prefetched(step, threads_)) early_[step] = weights(min(threadIdx.x, tasks - 1), step);
    }
  }

  __device__ __forceinline__ void multiply(strided<const float> x) const {
    if constexpr (Several) {
#pragma unroll 1
      for (std::uint32_t base = 0; base < tasks; base += threads_) {
        if (base + threadIdx.x < tasks) run_each(base + threadIdx.x, x);
      }
    } else {
      if (threadIdx.x < tasks) run<prefetched, 1>(threadIdx.x, x, 0);
      for (std::uint32_t base = threads_; base < tasks; base += threads_) {
        if (base + threadIdx.x < tasks) run<0, 1>(base + threadIdx.x, x, 0);
      }
    }
  }

 private:
  static constexpr std::uint32_t slices = slices_of<Layout>;
  static constexpr std::uint32_t tasks = Layout::rows * slices;
  static constexpr std::uint32_t steps = (Layout::columns / 4 + slices - 1) / slices;
  /// For several vectors it would gain little, and triple the code.
  static constexpr std::uint32_t prefetched = Several ? 0 : prefetched_of(steps);
  static constexpr std::uint32_t unrolled = Several ? 4 : 8;

  [[nodiscard]] __device__ __forceinline__ float4 weights(std::uint32_t task,
                                                          std::uint32_t step) const {
    const std::uint32_t four = step * tasks + task;
    if (step + 1 == steps && four >= Layout::size / 4) return {};
    return reinterpret_cast<const float4*>(items_)[four];
  }

  /// With zeros beyond the vector's end.
  static __device__ __forceinline__ float4 four_of(const float* x, std::uint32_t task,
                                                   std::uint32_t step) {
    constexpr std::uint32_t end = Layout::used_columns;
    const std::uint32_t column = (step * slices + task / Layout::rows) * 4;
    if (step + 1 < steps || end == steps * slices * 4)
      return *reinterpret_cast<const float4*>(x + column);
    const auto at = [&](std::uint32_t k) { return column + k < end ? x[column + k] : 0; };
    return {at(0), at(1), at(2), at(3)};
  }

  /// Four vectors at a time share each read of the weights.
  __device__ __forceinline__ void run_each(std::uint32_t task, strided<const float> x) const {
    std::uint32_t vector = 0;
#pragma unroll 1
    for (; vector + 4 <= x.count; vector += 4) run<0, 4>(task, x, vector);
#pragma unroll 1
    for (; vector < x.count; ++vector) run<0, 1>(task, x, vector);
  }

  template <std::uint32_t Prefetched, std::uint32_t Count>
  __device__ __forceinline__ void run(std::uint32_t task, strided<const float> x,
                                      std::uint32_t first) const {
    float4 sum[Count] = {};
    const auto add = [&](std::uint32_t step, float4 a) {
#pragma unroll
      for (std::uint32_t k = 0; k < Count; ++k) {
        const float4 b = four_of(x[first + k], task, step);
        sum[k] = {fmaf(a.x, b.x, sum[k].x), fmaf(a.y, b.y, sum[k].y), fmaf(a.z, b.z, sum[k].z),
                  fmaf(a.w, b.w, sum[k].w)};
      }
    };
#pragma unroll
    for (std::uint32_t step = 0; step != Prefetched; ++step) {
      add(step, is_prefetched(step, threads_) ? early_[step] : weights(task, step));
    }
#pragma unroll unrolled
    for (std::uint32_t step = Prefetched; step < steps; ++step) add(step, weights(task, step));
#pragma unroll
    for (std::uint32_t k = 0; k < Count; ++k) {
      this->at(first + k, task / Layout::rows, task % Layout::rows) =
          (sum[k].x + sum[k].y) + (sum[k].z + sum[k].w);
    }
  }

  const float* items_;
  std::uint32_t threads_;
  float4 early_[greatest(prefetched, 1U)];
};

/// A warp's task on the tensor cores: 16 rows of one slice, a tile of 16 columns in each step.
template <class Layout>
struct tile_task {
  static constexpr std::uint32_t slices = slices_of<Layout>;
  static constexpr std::uint32_t tiles = Layout::columns / 16;
  static constexpr std::uint32_t count = Layout::rows / 16 * slices;
  static constexpr std::uint32_t steps = (tiles + slices - 1) / slices;

  std::uint32_t index;

  [[nodiscard]] __device__ std::uint32_t first_row() const { return index / slices * 16; }
  [[nodiscard]] __device__ std::uint32_t first_column(std::uint32_t step) const {
    return (step * slices + index % slices) * 16;
  }
  [[nodiscard]] __device__ bool has(std::uint32_t step) const {
    return step + 1 < steps || tiles % slices == 0 || first_column(step) < Layout::columns;
  }

  /// `tile_at(step)` is this lane's eight weights. The first `Unrolled` steps are constants.
  template <std::uint32_t Unrolled, class Sums, class TileAt, class LaterTileAt>
  __device__ __forceinline__ void run(const Sums& sums, strided<const typename Layout::item> x,
                                      TileAt tile_at, LaterTileAt later_tile_at) const {
    // The second operand has eight columns. The last vector fills those that are left over.
    const auto vector_of_lane = [&](std::uint32_t first) {
      return x[min(first + lane() / 4, x.count - 1)];
    };
    const typename Layout::item* own = vector_of_lane(0);
    std::uint32_t first = 0;
#pragma unroll 1
    do {
      const float4 sum = product<Unrolled>(own, tile_at, later_tile_at);
      const auto store = [&](std::uint32_t column, float upper, float lower) {
        if (column >= Sums::capacity) return;
        float* rows = &sums.at(first + column, index % slices, first_row() + lane() / 4);
        rows[0] = upper;
        rows[8] = lower;
      };
      store(lane() % 4 * 2, sum.x, sum.z);
      store(lane() % 4 * 2 + 1, sum.y, sum.w);
      own = vector_of_lane(first += 8);
    } while (Sums::capacity > 8 && first < x.count);
  }

 private:
  /// Returns two rows of two vectors.
  template <std::uint32_t Unrolled, class TileAt, class LaterTileAt>
  __device__ __forceinline__ float4 product(const typename Layout::item* x, TileAt tile_at,
                                            LaterTileAt later_tile_at) const {
    // Separate sums, so that each product need not wait for the last.
    constexpr std::uint32_t chains = steps >= 8 ? 4 : least(greatest(steps, 1U), 2U);
    float sum[chains][4] = {};
#pragma unroll
    for (std::uint32_t step = 0; step != Unrolled; ++step) {
      add_tile(sum[step % chains], tile_at(step), four_of(x, step));
    }
#pragma unroll 4
    for (std::uint32_t step = Unrolled; step < steps; step += chains) {
#pragma unroll
      for (std::uint32_t k = 0; k < chains; ++k) {
        if (step + k < steps) add_tile(sum[k], later_tile_at(step + k), four_of(x, step + k));
      }
    }
#pragma unroll
    for (std::uint32_t half = chains / 2; half > 0; half /= 2) {
#pragma unroll
      for (std::uint32_t k = 0; k < half; ++k) {
#pragma unroll
        for (std::uint32_t i = 0; i < 4; ++i) sum[k][i] += sum[k + half][i];
      }
    }
    return {sum[0][0], sum[0][1], sum[0][2], sum[0][3]};
  }

  /// This lane's four halves of the vector, with zeros beyond its end.
  __device__ __forceinline__ uint2 four_of(const typename Layout::item* x,
                                           std::uint32_t step) const {
    constexpr std::uint32_t end = Layout::used_columns;
    const std::uint32_t column = first_column(step) + lane() % 4 * 4;
    const bool near_end = step + 1 == steps && end != steps * slices * 16;
    if (near_end && column >= end) return {};
    auto bits = *reinterpret_cast<const std::uint64_t*>(x + column);
    if (near_end && end % 4 != 0 && column + 4 > end)
      bits &= (std::uint64_t{1} << end % 4 * 16) - 1;
    return {static_cast<std::uint32_t>(bits), static_cast<std::uint32_t>(bits >> 32)};
  }

  static __device__ __forceinline__ void add_tile(float (&c)[4], uint4 a, uint2 b) {
#if __CUDA_ARCH__ >= 800
    asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, "
        "{%8, %9}, {%0, %1, %2, %3};"
#else
    asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%8}, "
        "{%0, %1, %2, %3}; "
        "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%6, %7}, {%9}, "
        "{%0, %1, %2, %3};"
#endif
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
        : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y));
  }
};

/// For halves in memory.
template <class Layout, bool Several>
class tiled_product : public partial_sums<Layout, Several> {
 public:
  using item = typename Layout::item;

  __device__ tiled_product(const item* items, std::uint32_t threads)
      : items_(items), threads_(threads) {}

  /// Starts to load this warp's first tiles into registers, which needs no vector yet.
  __device__ __forceinline__ void prefetch() {
    this->locate();
#pragma unroll
    for (std::uint32_t step = 0; step < prefetched; ++step) {
      if (is_prefetched(step, threads_))
        early_[step] = load_tile({min(warp_index(), task::count - 1)}, step);
    }
  }

  __device__ __forceinline__ void multiply(strided<const item> x) const {
    task mine{warp_index()};
    const auto loaded = [&](std::uint32_t step) { return load_tile(mine, step); };
    const auto early = [&](std::uint32_t step) {
      return is_prefetched(step, threads_) ? early_[step] : loaded(step);
    };
    if (mine.index < task::count) mine.template run<prefetched>(*this, x, early, loaded);
    for (std::uint32_t base = threads_ / warp_size; base < task::count;
         base += threads_ / warp_size) {
      mine = {base + warp_index()};
      if (mine.index < task::count) mine.template run<0>(*this, x, loaded, loaded);
    }
  }

 private:
  using task = tile_task<Layout>;
  static constexpr std::uint32_t prefetched = prefetched_of(task::steps);

  [[nodiscard]] __device__ __forceinline__ uint4 load_tile(task mine, std::uint32_t step) const {
    if (!mine.has(step)) return {};
    const std::uint32_t tile = mine.first_row() / 16 * task::tiles + mine.first_column(step) / 16;
    return reinterpret_cast<const uint4*>(items_)[tile * warp_size + lane()];
  }

  const item* items_;
  std::uint32_t threads_;
  uint4 early_[prefetched];
};

template <class Layout, bool Several>
using matrix_product = std::conditional_t<Layout::tiled, tiled_product<Layout, Several>,
                                          plain_product<Layout, Several>>;

}  // namespace vigil::detail::gpu
