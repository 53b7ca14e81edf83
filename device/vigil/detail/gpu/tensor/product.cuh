#pragma once

#include <cuda_fp16.h>

#include <vigil/detail/gpu/tensor/loops.cuh>

// Products on the tensor cores, from sm_80 on. In each step of 16 terms, a lane has four
// neighbouring terms of two rows and of one column.
namespace vigil::detail::gpu {

/// A lane's four sums of a tile of 16 rows and 8 columns.
template <bool InHalves>
class tile_sums {
 public:
  __device__ __forceinline__ void add(four_floats upper, four_floats lower, four_floats column) {
    if constexpr (InHalves) {
      asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, "
          "{%8, %9}, {%0, %1, %2, %3};"
          : "+f"(recent_[0]), "+f"(recent_[1]), "+f"(recent_[2]), "+f"(recent_[3])
          : "r"(halves_of(upper, 0)), "r"(halves_of(lower, 0)), "r"(halves_of(upper, 2)),
            "r"(halves_of(lower, 2)), "r"(halves_of(column, 0)), "r"(halves_of(column, 2)));
    } else {
      // A float is the sum of two TF32 numbers, to 21 bits. Of their four products, one is too
      // small to count.
#pragma unroll
      for (std::uint32_t k = 0; k < 4; k += 2) {
        const float a[] = {upper[k], lower[k], upper[k + 1], lower[k + 1]};
        const float a_high[] = {high(a[0]), high(a[1]), high(a[2]), high(a[3])};
        const float a_low[] = {a[0] - a_high[0], a[1] - a_high[1], a[2] - a_high[2],
                               a[3] - a_high[3]};
        const float b_high[] = {high(column[k]), high(column[k + 1])};
        const float b_low[] = {column[k] - b_high[0], column[k + 1] - b_high[1]};
        add_tf32(corrections_[0], a_low, b_high);
        add_tf32(corrections_[1], a_high, b_low);
        add_tf32(recent_, a_high, b_high);
      }
    }
  }

  /// Tensor cores round towards zero, so a long sum is left to ordinary additions.
  __device__ __forceinline__ void flush() {
#pragma unroll
    for (std::uint32_t i = 0; i < 4; ++i) earlier_[i] += std::exchange(recent_[i], 0);
  }

  /// After `flush`. The corrections of an infinity are NaN, so those are left out.
  [[nodiscard]] __device__ __forceinline__ float total(std::uint32_t i) const {
    const float correction = corrections_[0][i] + corrections_[1][i];
    return InHalves || isinf(earlier_[i]) ? earlier_[i] : earlier_[i] + correction;
  }

 private:
  static __device__ __forceinline__ float high(float x) {
    return __uint_as_float(__float_as_uint(x) & 0xffffe000U);
  }
  static __device__ __forceinline__ std::uint32_t halves_of(four_floats items, std::uint32_t k) {
    const __half2_raw both = __floats2half2_rn(items[k], items[k + 1]);
    return both.x | std::uint32_t{both.y} << 16;
  }
  static __device__ __forceinline__ void add_tf32(float (&c)[4], const float (&a)[4],
                                                  const float (&b)[2]) {
    asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, "
        "{%8, %9}, {%0, %1, %2, %3};"
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
        : "r"(__float_as_uint(a[0])), "r"(__float_as_uint(a[1])), "r"(__float_as_uint(a[2])),
          "r"(__float_as_uint(a[3])), "r"(__float_as_uint(b[0])), "r"(__float_as_uint(b[1])));
  }

  float earlier_[4] = {};
  float recent_[4] = {};
  float corrections_[2][4] = {};
};

/// One warp's rows and columns of one group.
template <product_tiling Tiling>
class product_task {
 public:
  __device__ __forceinline__ product_task(workers all, product_size size, std::uint32_t index)
      : all_(all),
        size_(size),
        group_(size.groups == 1 ? 0 : index / (row_tasks(size) * column_tasks(size))),
        first_row_(index % row_tasks(size) * 16),
        first_column_((index / row_tasks(size) - group_ * column_tasks(size)) * task_columns) {}

  static __device__ __forceinline__ std::uint32_t count(product_size size) {
    return size.groups * row_tasks(size) * column_tasks(size);
  }

  /// Sums this warp's slice of the terms.
  template <class Left, class Right>
  __device__ __forceinline__ void multiply(Left left, Right right) {
    constexpr std::uint32_t steps = parts_of(parts_of(Tiling.depth, 16), Tiling.slices);
    constexpr std::uint32_t most = Tiling.stack * Tiling.column_tiles > 2 ? 2 : 4;
    constexpr std::uint32_t rounds = parts_of(steps, most);
    constexpr std::uint32_t in_flight = parts_of(steps, rounds);
    tile_sums<Tiling.in_halves> tiles[Tiling.stack][Tiling.column_tiles];
#pragma unroll 1
    for (std::uint32_t round = 0; round < rounds; ++round) {
#pragma unroll
      for (std::uint32_t k = 0; k < in_flight; ++k) {
        const std::uint32_t quad =
            ((round * in_flight + k) * Tiling.slices + slice()) * 4 + all_.lane() % 4;
        const bool is_inside =
            rounds * in_flight * Tiling.slices * 16 < Tiling.depth + 4 || quad * 4 < Tiling.depth;
        add_step(tiles, quad, is_inside, left, right);
      }
#pragma unroll
      for (auto& level : tiles) {
#pragma unroll
        for (auto& tile : level) tile.flush();
      }
    }
    each_sum([&](std::uint32_t level, std::uint32_t i) {
      sums_[level][i] = tiles[level][i / 4].total(i % 4);
    });
  }

  /// For all threads of the block. The first slice's warp gets the whole sums.
  __device__ __forceinline__ void join_slices(float* partial_sums, bool has_task) {
    const auto kept = [&](std::uint32_t later, std::uint32_t level, std::uint32_t i) -> float& {
      const std::uint32_t row = ((all_.warp() + later) * Tiling.stack + level) * lane_sums + i;
      return partial_sums[row * warp_size + all_.lane()];
    };
    if (has_task && slice() != 0)
      each_sum([&](std::uint32_t level, std::uint32_t i) { kept(0, level, i) = sums_[level][i]; });
    __syncthreads();
    if (!has_task || slice() != 0) return;
#pragma unroll 4
    for (std::uint32_t later = 1; later < Tiling.slices; ++later) {
      each_sum(
          [&](std::uint32_t level, std::uint32_t i) { sums_[level][i] += kept(later, level, i); });
    }
  }

  template <class Take, std::size_t... Level>
  __device__ __forceinline__ void finish(Take take,
                                         std::index_sequence<Level...> /*levels*/) const {
    const auto row_of = [&](std::uint32_t i) {
      return first_row_ + all_.lane() / 4 + i / 2 % 2 * 8;
    };
    const auto column_of = [&](std::uint32_t i) {
      return column_in(i / 4, all_.lane() % 4 * 2 + i % 2);
    };
    using index = std::uint32_t;
    read_then_write<defers<Take, index, index, index, decltype(void(Level), 0.0F)...>>(
        [&](std::uint32_t i) { return has_row(row_of(i)) && has_column(column_of(i)); },
        [&](std::uint32_t i) {
          return take(group_, nearest_row(row_of(i)), nearest_column(column_of(i)),
                      sums_[Level][i]...);
        },
        std::make_index_sequence<lane_sums>{});
  }

  [[nodiscard]] __device__ std::uint32_t slice() const { return all_.warp() % Tiling.slices; }

 private:
  static constexpr std::uint32_t task_columns = 8 * Tiling.column_tiles;
  static constexpr std::uint32_t lane_sums = 4 * Tiling.column_tiles;

  static __device__ std::uint32_t row_tasks(product_size size) { return parts_of(size.rows, 16); }
  static __device__ std::uint32_t column_tasks(product_size size) {
    return parts_of(size.columns, task_columns);
  }

  /// Lanes that read together get columns that are four apart. Those lie in different banks of
  /// shared memory if a column has an odd multiple of 16 bytes.
  [[nodiscard]] __device__ __forceinline__ std::uint32_t column_in(std::uint32_t tile,
                                                                   std::uint32_t place) const {
    return first_column_ + tile * 8 + place / 2 + place % 2 * 4;
  }
  [[nodiscard]] __device__ bool has_row(std::uint32_t row) const {
    return size_.rows % 16 == 0 || row < size_.rows;
  }
  [[nodiscard]] __device__ bool has_column(std::uint32_t column) const {
    return size_.columns % task_columns == 0 || column < size_.columns;
  }
  [[nodiscard]] __device__ std::uint32_t nearest_row(std::uint32_t row) const {
    return has_row(row) ? row : size_.rows - 1;
  }
  [[nodiscard]] __device__ std::uint32_t nearest_column(std::uint32_t column) const {
    return has_column(column) ? column : size_.columns - 1;
  }

  template <class Work>
  static __device__ __forceinline__ void each_sum(Work work) {
#pragma unroll
    for (std::uint32_t i = 0; i < Tiling.stack * lane_sums; ++i) work(i / lane_sums, i % lane_sums);
  }

  template <class Tiles, class Left, class Right>
  __device__ __forceinline__ void add_step(Tiles& tiles, std::uint32_t quad, bool is_inside,
                                           Left& left, Right& right) const {
    four_floats columns[Tiling.column_tiles] = {};
    four_floats rows[Tiling.stack][2] = {};
    if (is_inside) {
#pragma unroll
      for (std::uint32_t tile = 0; tile < Tiling.column_tiles; ++tile)
        columns[tile] = right(group_, nearest_column(column_in(tile, all_.lane() / 4)), quad);
#pragma unroll
      for (std::uint32_t i = 0; i < 2 * Tiling.stack; ++i) {
        const std::uint32_t row = nearest_row(first_row_ + all_.lane() / 4 + i % 2 * 8);
        rows[i / 2][i % 2] = left(group_, i / 2 * size_.rows + row, quad);
      }
    }
#pragma unroll
    for (std::uint32_t level = 0; level < Tiling.stack; ++level) {
#pragma unroll
      for (std::uint32_t tile = 0; tile < Tiling.column_tiles; ++tile)
        tiles[level][tile].add(rows[level][0], rows[level][1], columns[tile]);
    }
  }

  workers all_;
  product_size size_;
  std::uint32_t group_;
  std::uint32_t first_row_;
  std::uint32_t first_column_;
  float sums_[Tiling.stack][lane_sums] = {};
};

template <product_tiling Tiling, class Left, class Right, class Take>
__device__ __forceinline__ void multiply(workers all, product_size size, Left left, Right right,
                                         Take take, float* partial_sums) {
  using task = product_task<Tiling>;
  // Some warps would have no others to share a task with, or the loop below would never end.
  if (all.block_threads % (warp_size * Tiling.slices) != 0) __trap();
  const std::uint32_t count = task::count(size);
  // A block has neighbouring tasks, which find each other's columns in L1.
  const std::uint32_t of_block = parts_of(count, all.blocks);
  const std::uint32_t at_once = all.block_threads / warp_size / Tiling.slices;
#pragma unroll 1
  for (std::uint32_t base = 0; base < of_block; base += at_once) {
    const std::uint32_t place = base + all.warp() / Tiling.slices;
    const std::uint32_t index = all.block * of_block + place;
    const bool has_task = uniform(place < of_block && index < count);
    task own{all, size, index};
    if (has_task) own.multiply(left, right);
    if constexpr (Tiling.slices > 1) {
      if (base != 0) __syncthreads();  // The last round's partial sums have been read.
      own.join_slices(partial_sums, has_task);
    }
    if (has_task && own.slice() == 0) own.finish(take, std::make_index_sequence<Tiling.stack>{});
  }
}

}  // namespace vigil::detail::gpu
