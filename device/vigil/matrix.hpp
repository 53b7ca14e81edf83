#pragma once

#include <cuda_fp16.h>

#include <vigil/dense_vector.hpp>
#include <vigil/detail/grid_mismatch.hpp>
#include <vigil/detail/handler/matrix_layout.hpp>
#include <vigil/team.hpp>
#ifndef __CUDACC_RTC__
#include <vigil/detail/cpu/matrix_product.hpp>
#endif
#ifdef __CUDACC__
#include <vigil/detail/gpu/matrix/items_in_registers.cuh>
#endif

namespace vigil {

/// In place of a matrix's number of blocks: each has all the rows.
inline constexpr std::uint32_t every_block = ~0U;

namespace detail {

#ifdef __CUDA_ARCH__
using gpu::items_in_registers;
using gpu::matrix_product;
#else
using cpu::matrix_product;
#endif

/// A block's rows, which all its threads share.
template <class Layout>
class items_in_memory {
 public:
  static constexpr std::uint32_t least_threads = 1;

  template <class Item>
  VIGIL_DETAIL_INLINE void fill(std::uint32_t rank, std::uint32_t threads, Item item_at) {
    for (std::uint32_t base = 0; base < Layout::size; base += threads) {
      const std::uint32_t row = (base + rank) / Layout::columns;
      const std::uint32_t column = (base + rank) % Layout::columns;
      if (row < Layout::rows) items_[Layout::index(row, column)] = item_at(row, column);
    }
  }

  template <bool Several>
  [[nodiscard]] VIGIL_DETAIL_INLINE matrix_product<Layout, Several> begin_product(
      std::uint32_t threads) const {
    return {items_, threads};
  }

 private:
  alignas(16) typename Layout::item items_[Layout::size];
};

#ifndef __CUDA_ARCH__
/// On the host, a block's one thread has all its rows.
template <class Layout>
class items_in_registers : public items_in_memory<Layout> {};
#endif

/// What `matrix` and `register_matrix` can do.
template <class T, std::uint32_t Rows, std::uint32_t Columns, std::uint32_t Blocks,
          std::uint32_t Stack, bool InRegisters>
class basic_matrix {
  static_assert(std::is_same_v<T, __half> || (std::is_same_v<T, float> && !InRegisters),
                "vigil: a matrix holds float or __half, and a register_matrix __half");
  static_assert(Rows > 0 && Columns > 0 && Blocks > 0 && Stack > 0,
                "vigil: a matrix cannot be empty");

 public:
  /// The most rows that a block has of one matrix.
  static constexpr std::uint32_t block_rows = share_size(Rows, Blocks == every_block ? 1 : Blocks);

  /// Takes this block's items from `item(row, column)`, where the matrices of a stack follow one
  /// another. Every thread of the block must call it.
  template <class Item>
  VIGIL_DETAIL_INLINE void load(grid team, Item item) {
    const index_range own = own_rows(team);
    const block threads = team.block();
    if ((is_shared && team.blocks() != Blocks) || threads.size() < items::least_threads)
      return report_mismatch(team, is_shared ? Blocks : team.blocks(), items::least_threads);
    threads.sync();
    items_.fill(threads.rank(), threads.size(), [&](std::uint32_t row, std::uint32_t column) {
      const std::uint32_t level = row / block_rows;
      const std::uint32_t whole_row = own.first + row % block_rows;
      const bool inside = level < Stack && whole_row < own.last && column < Columns;
      return inside ? static_cast<T>(item(level * Rows + whole_row, column)) : T{0.0F};
    });
    threads.sync();
  }

  /// Calls `take(row, sum)` in one thread for each of this block's rows, with a float sum for each
  /// matrix of a stack. Every thread of the block must call it. It syncs the block before it reads
  /// `x`, and again before `take`, which may therefore overwrite `x`.
  template <class Take>
  VIGIL_DETAIL_INLINE void multiply(grid team, const dense_vector<T, Columns>& x, Take take) const {
    multiply_each<false>(team, {x.items}, ignoring_vector(take));
  }

  /// The same for each of one or more vectors, with `take(vector, row, sum)`. That may overwrite
  /// its own vector of `x`. Each sum is bit for bit what it would be for that vector alone.
  template <class Take>
  VIGIL_DETAIL_INLINE void multiply(grid team, vector_span<const T, Columns> x, Take take) const {
    multiply_each<true>(team, items_of(x), take);
  }

  /// Like `team.all_gather(x)` and then `multiply`, but it fetches the weights while it waits.
  template <class Take>
  VIGIL_DETAIL_INLINE void gather_and_multiply(grid team, dense_vector<T, Columns>& x,
                                               Take take) const {
    gather_and_multiply_each<false>(team, {x.items}, ignoring_vector(take));
  }

  template <class Take>
  VIGIL_DETAIL_INLINE void gather_and_multiply(grid team, vector_span<T, Columns> x,
                                               Take take) const {
    gather_and_multiply_each<true>(team, items_of(x), take);
  }

 private:
  static constexpr bool is_shared = Blocks != 1 && Blocks != every_block;
  using layout = matrix_layout<T, Stack * block_rows, Columns>;
  using items =
      std::conditional_t<InRegisters, items_in_registers<layout>, items_in_memory<layout>>;

  /// On a GPU, as a constant.
  static VIGIL_DETAIL_INLINE std::uint32_t threads_of([[maybe_unused]] grid team) {
#ifdef __CUDA_ARCH__
    return team.me_.block_threads;
#else
    return team.block().size();
#endif
  }

  static VIGIL_DETAIL_INLINE bool has_rows(grid team) {
    return Blocks != 1 || team.block_index() == 0;
  }

  static VIGIL_DETAIL_INLINE index_range own_rows(grid team) {
    if (!is_shared) return {0, has_rows(team) ? Rows : 0};
    if (Rows % Blocks == 0 && team.blocks() == Blocks)
      return {team.block_index() * block_rows, (team.block_index() + 1) * block_rows};
    // Unlike `team.share`, this stays within the matrix in a grid of the wrong size.
    const std::uint32_t first = least(team.block_index() * block_rows, Rows);
    return {first, first + least(block_rows, Rows - first)};
  }

  template <class Take>
  static VIGIL_DETAIL_INLINE auto ignoring_vector(Take& take) {
    return
        [&take](std::uint32_t /*vector*/, std::uint32_t row, auto... sums) { take(row, sums...); };
  }

  template <bool Several, class Take>
  VIGIL_DETAIL_INLINE void multiply_each(grid team, strided<const T> x, Take take) const {
    auto job = items_.template begin_product<Several>(threads_of(team));
    job.prefetch();
    multiply_from(team, job, x, 0);
    finish<Several>(team, job, x, take);
  }

  template <bool Several, class Take>
  VIGIL_DETAIL_INLINE void gather_and_multiply_each(grid team, strided<T> x, Take take) const {
    auto job = items_.template begin_product<Several>(threads_of(team));
    // Blocks without rows prefetch too, or the compiler would keep those registers for good.
    team.gather<Columns, Several>(
        x, [&] { job.prefetch(); },
        [&](strided<const T> whole) {
          if (has_rows(team)) job.multiply(whole.from(0, job.capacity));
        });
    finish<Several>(team, job, x.read_only(), take);
  }

  /// As many vectors as the product has room for.
  template <class Product>
  static VIGIL_DETAIL_INLINE void multiply_from(grid team, Product& job, strided<const T> x,
                                                std::uint32_t first) {
    team.block().sync();
    if (has_rows(team)) job.multiply(x.from(first, Product::capacity));
    team.block().sync();
  }

  /// Once the first vectors have been multiplied. `take` is called from one place only, so that the
  /// compiler rounds it alike for every vector.
  template <bool Several, class Product, class Take>
  static VIGIL_DETAIL_INLINE void finish(grid team, Product& job, strided<const T> x, Take& take) {
    const index_range own = own_rows(team);
    const std::uint32_t threads = threads_of(team);
    const std::uint32_t rank = team.block().rank();
    const auto take_item = [&]<std::size_t... Level>(std::uint32_t first, std::uint32_t vector,
                                                     std::uint32_t row,
                                                     std::index_sequence<Level...>) {
      if (row < own.last - own.first)
        take(vector, own.first + row, job.total(vector - first, Level * block_rows + row)...);
    };
    constexpr std::make_index_sequence<Stack> levels{};
    if constexpr (!Several) {
      for (std::uint32_t base = 0; base < block_rows; base += threads)
        take_item(0, 0, base + rank, levels);
    } else {
      for (std::uint32_t first = 0;;) {
        const std::uint32_t end = least(first + Product::capacity, x.count);
        // An item's thread does not depend on how many vectors are multiplied at a time.
        const std::uint32_t shift = first * block_rows % threads;
        const std::uint32_t item = shift == 0 ? rank : (rank + threads - shift) % threads;
        std::uint32_t row = item % block_rows;
        VIGIL_DETAIL_NO_UNROLL
        for (std::uint32_t vector = first + item / block_rows; vector < end;) {
          take_item(first, vector, row, levels);
          vector += threads / block_rows;
          row += threads % block_rows;
          if (threads % block_rows != 0 && row >= block_rows) {
            row -= block_rows;
            ++vector;
          }
        }
        if (x.count <= Product::capacity || end == x.count) break;
        first = end;
        multiply_from(team, job, x, first);
      }
    }
  }

  items items_;
};

}  // namespace detail

/// One block's rows of a matrix that is spread over a grid of `Blocks`: a member of a handler's
/// `resident`. The block has the rows `team.share(Rows)`, or if `Blocks` is 1, the first block has
/// all. With a `Stack`, it is that many such matrices that multiply the same vector, as the gates
/// of a recurrent cell do.
template <class T, std::uint32_t Rows, std::uint32_t Columns, std::uint32_t Blocks,
          std::uint32_t Stack = 1>
using matrix = detail::basic_matrix<T, Rows, Columns, Blocks, Stack, false>;

/// The same as a member of a handler's `registers`.
template <class T, std::uint32_t Rows, std::uint32_t Columns, std::uint32_t Blocks,
          std::uint32_t Stack = 1>
using register_matrix = detail::basic_matrix<T, Rows, Columns, Blocks, Stack, true>;

}  // namespace vigil
