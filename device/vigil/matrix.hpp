#pragma once

#include <cuda_fp16.h>

#include <vigil/dense_vector.hpp>
#include <vigil/detail/server/matrix_layout.hpp>
#include <vigil/team.hpp>
#ifndef __CUDACC_RTC__
#include <cstdio>
#include <stdexcept>
#include <vigil/detail/cpu/matrix_product.hpp>
#endif
#ifdef __CUDACC__
#include <vigil/detail/gpu/matrix_product.cuh>
#endif

namespace vigil {

/// One block's rows of a matrix that is spread over a grid of `Blocks`: a member of a handler's
/// `resident`. The block has the rows `team.share(Rows)`.
template <class T, std::uint32_t Rows, std::uint32_t Columns, std::uint32_t Blocks>
class matrix {
  static_assert(std::is_same_v<T, float> || std::is_same_v<T, __half>,
                "vigil: a matrix holds float or __half");
  static_assert(Rows > 0 && Columns > 0 && Blocks > 0, "vigil: a matrix cannot be empty");
  using layout = detail::matrix_layout<T, detail::share_size(Rows, Blocks), Columns>;

 public:
  /// Takes this block's items from `item(row, column)`. Every thread of the block must call it.
  template <class Item>
  VIGIL_DETAIL_INLINE void load(grid team, Item item) {
    if (team.blocks() != Blocks) refuse_grid(team.blocks());
    const index_range own = team.share(Rows);
    const block threads = team.block();
    threads.sync();
    for (std::uint32_t i = threads.rank(); i < layout::size; i += threads.size()) {
      const std::uint32_t row = i / layout::columns;
      const std::uint32_t column = i % layout::columns;
      const bool inside = row < own.last - own.first && column < Columns;
      items_[layout::index(row, column)] =
          inside ? static_cast<T>(item(own.first + row, column)) : T{0.0F};
    }
    threads.sync();
  }

  /// Calls `take(row, product)` in one thread for each of this block's rows. The sums are in float.
  /// Every thread of the block must call it, and it syncs the block before it reads `x`,
  /// and again before `take`, which may therefore overwrite `x`.
  template <class Take>
  VIGIL_DETAIL_INLINE void multiply(grid team, const dense_vector<T, Columns>& x, Take take) const {
    product job{items_};
    job.prefetch();
    team.block().sync();
    finish(team, job, x, take);
  }

  /// Like `team.all_gather(x)` and then `multiply`, but it fetches the weights while it waits.
  template <class Take>
  VIGIL_DETAIL_INLINE void gather_and_multiply(grid team, dense_vector<T, Columns>& x,
                                               Take take) const {
    product job{items_};
    team.all_gather(x, [&] { job.prefetch(); });
    finish(team, job, x, take);
  }

 private:
#ifdef __CUDA_ARCH__
  using product = detail::gpu::matrix_product<layout>;
#else
  using product = detail::cpu::matrix_product<layout>;
#endif

  template <class Take>
  static VIGIL_DETAIL_INLINE void finish(grid team, product& job, const dense_vector<T, Columns>& x,
                                         Take& take) {
    const index_range own = team.share(Rows);
    const block threads = team.block();
    const auto& sums = job.multiply(x.items);
    for (std::uint32_t base = 0; base < layout::rows; base += threads.size()) {
      const std::uint32_t row = base + threads.rank();
      if (row < own.last - own.first) take(own.first + row, sums.total(row));
    }
  }

  static VIGIL_HOST_DEVICE void refuse_grid(std::uint32_t blocks) {
    printf("vigil: a matrix for %u blocks is in a grid of %u; give it the handler's grid_blocks\n",
           Blocks, blocks);
#ifdef __CUDA_ARCH__
    __trap();
#else
    throw std::logic_error{"a matrix's number of blocks is not the handler's grid_blocks"};
#endif
  }

  alignas(16) T items_[layout::size];
};

}  // namespace vigil
