#pragma once

#include <vigil/detail/gpu/matrix/matrix_product.cuh>

namespace vigil::detail::gpu {

/// One thread's part of its block's rows of halves: the tiles of its warp's tasks. Every index into
/// them is a constant, or they would not be in registers.
template <class Layout>
class items_in_registers {
 public:
  using item = typename Layout::item;
  static constexpr std::uint32_t least_threads = 256;

  template <class Item>
  __device__ __forceinline__ void fill(std::uint32_t /*rank*/, std::uint32_t /*threads*/,
                                       Item item_at) {
#pragma unroll 1
    for (std::uint32_t i = 0; i < count; ++i) {
      const task mine = task_of(i / task::steps);
      const auto pair_at = [&](std::uint32_t down, std::uint32_t across) {
        const std::uint32_t row = mine.first_row() + lane() / 4 + down;
        const std::uint32_t column = mine.first_column(i % task::steps) + lane() % 4 * 4 + across;
        const item both[2] = {item_at(row, column), item_at(row, column + 1)};
        std::uint32_t bits = 0;
        memcpy(&bits, both, sizeof bits);
        return bits;
      };
      const uint4 tile{pair_at(0, 0), pair_at(8, 0), pair_at(0, 2), pair_at(8, 2)};
#pragma unroll
      for (std::uint32_t k = 0; k < count; ++k) {
        tiles_[k] = {k == i ? tile.x : tiles_[k].x, k == i ? tile.y : tiles_[k].y,
                     k == i ? tile.z : tiles_[k].z, k == i ? tile.w : tiles_[k].w};
      }
    }
  }

  template <bool Several>
  class product : public partial_sums<Layout, Several> {
   public:
    __device__ explicit product(const items_in_registers& items) : items_(items) {}

    __device__ void prefetch() { this->locate(); }

    __device__ __forceinline__ void multiply(strided<const item> x) const {
#pragma unroll
      for (std::uint32_t round = 0; round < rounds; ++round) {
        const auto kept = [&](std::uint32_t step) {
          return items_.tiles_[round * task::steps + step];
        };
        const task mine = task_of(round);
        if (warp_index() < warps && mine.index < task::count) {
          mine.template run<task::steps>(*this, x, kept, kept);
        }
      }
    }

   private:
    const items_in_registers& items_;
  };

  template <bool Several>
  [[nodiscard]] __device__ product<Several> begin_product(std::uint32_t /*threads*/) const {
    return product<Several>{*this};
  }

 private:
  using task = tile_task<Layout>;
  static constexpr std::uint32_t warps = least_threads / warp_size;
  static constexpr std::uint32_t rounds = (task::count + warps - 1) / warps;
  static constexpr std::uint32_t count = rounds * task::steps;

  static __device__ task task_of(std::uint32_t round) { return {round * warps + warp_index()}; }

  uint4 tiles_[count];
};

}  // namespace vigil::detail::gpu
