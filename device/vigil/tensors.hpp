#pragma once

#include <cuda_fp16.h>

#include <vigil/detail/handler/tensor_shapes.hpp>
#include <vigil/team.hpp>
#ifdef __CUDACC__
#include <vigil/detail/gpu/tensor/product.cuh>
#include <vigil/detail/gpu/tensor/recurrence.cuh>
#endif

// Work on tensors that a `block` or a `grid` shares. Every thread of the team calls each function.
// None of them syncs the team before it reads or after it writes.
//
// A `work` or a `take` may return a function that does its writes. A thread then makes several such
// calls before any write, so that their reads are in flight together.
namespace vigil {
namespace detail {

#ifdef __CUDA_ARCH__
template <scope Scope>
__device__ __forceinline__ gpu::workers workers_of(const team<Scope>& members) {
  static_assert(Scope >= scope::block, "vigil: tensors are for a vigil::block or a vigil::grid");
  const team_context& me = context_of(members);
  // Only the context of a grid knows the size of a block, and knows it as a constant.
  const std::uint32_t threads = me.block_threads != 1 ? me.block_threads : blockDim.x;
  if (Scope == scope::block || me.blocks == 1) return {threads, 0, 1};
  return {threads, me.block_index, me.blocks};
}
#endif

/// For the host, and for GPUs whose tensor cores cannot multiply floats.
template <std::uint32_t Depth, bool InHalves, class Left, class Right>
VIGIL_DETAIL_INLINE float dot_product(Left left, Right right) {
  const auto rounded = [](float x) { return InHalves ? __half2float(__float2half(x)) : x; };
  four_floats sums{};
  for (std::uint32_t quad = 0; quad * 4 < Depth; ++quad) {
    const four_floats a = left(quad);
    const four_floats b = right(quad);
    for (std::uint32_t k = 0; k < 4; ++k) sums[k] += rounded(a[k]) * rounded(b[k]);
  }
  return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

}  // namespace detail

/// Calls `work(i)` in one thread for each index below `count`, `InFlight` of them at a time.
template <std::uint32_t InFlight = 1, detail::scope Scope, class Work>
VIGIL_DETAIL_INLINE void for_each(team<Scope> members, std::uint32_t count, Work work) {
#ifdef __CUDA_ARCH__
  detail::gpu::for_each<InFlight>(detail::workers_of(members), count, work);
#else
  const std::uint32_t threads = members.size();
  for (std::uint32_t i = members.rank(); i < count; i += threads) detail::deferred_by(work, i)();
#endif
}

/// For each `i` below `count`, combines `start` with `term(i, k)` for all `k` below `Terms`, and
/// calls `take(i, total)` in one thread. `Lanes` threads share each: a power of two up to 32.
template <std::uint32_t Terms, std::uint32_t Lanes = 1, detail::scope Scope, class Start,
          class Combine, class Term, class Take>
VIGIL_DETAIL_INLINE void reduce_each(team<Scope> members, std::uint32_t count, Start start,
                                     Combine combine, Term term, Take take) {
  static_assert(std::has_single_bit(Lanes) && Lanes <= 32,
                "vigil: the lanes of a reduction are a power of two up to 32");
  using T = std::common_type_t<Start, decltype(term(count, count))>;
#ifdef __CUDA_ARCH__
  detail::gpu::reduce_each<Terms, Lanes>(detail::workers_of(members), count, static_cast<T>(start),
                                         combine, term, take);
#else
  for_each(members, count, [&](std::uint32_t i) {
    auto total = static_cast<T>(start);
    for (std::uint32_t k = 0; k < Terms; ++k) total = combine(total, term(i, k));
    return take(i, total);
  });
#endif
}

/// Multiplies the rows `left(group, row, quad)` by the columns `right(group, column, quad)`, and
/// calls `take(group, row, column, sums...)` in one thread for each pair. The matrices of a stack
/// follow one another in `left`. With slices, `partial_sums` is the block's own room for
/// `4 * stack * column_tiles` floats a thread, and the block syncs.
template <product_tiling Tiling, detail::scope Scope, class Left, class Right, class Take,
          class Room = std::nullptr_t>
VIGIL_DETAIL_INLINE void multiply(team<Scope> members, product_size size, Left left, Right right,
                                  Take take, [[maybe_unused]] Room partial_sums = nullptr) {
  static_assert(Tiling.depth > 0 && Tiling.stack > 0 && Tiling.column_tiles > 0 &&
                    std::has_single_bit(Tiling.slices) && Tiling.slices <= 32,
                "vigil: a product has a depth, and its slices are a power of two up to 32");
  static_assert(Tiling.slices == 1 || std::is_same_v<Room, float*>,
                "vigil: a product with slices needs room for its partial sums");
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  detail::gpu::multiply<Tiling>(detail::workers_of(members), size, left, right, take, partial_sums);
#else
  for_each(members, size.groups * size.columns * size.rows, [&](std::uint32_t i) {
    const std::uint32_t row = i % size.rows;
    const std::uint32_t column = i / size.rows % size.columns;
    const std::uint32_t group = i / size.rows / size.columns;
    const auto sum_of = [&](std::uint32_t level) {
      return detail::dot_product<Tiling.depth, Tiling.in_halves>(
          [&](std::uint32_t quad) { return left(group, level * size.rows + row, quad); },
          [&](std::uint32_t quad) { return right(group, column, quad); });
    };
    return [&]<std::size_t... Level>(std::index_sequence<Level...>) {
      return take(group, row, column, sum_of(Level)...);
    }(std::make_index_sequence<Tiling.stack>{});
  });
#endif
}

/// Runs a recurrent cell over `steps` steps of each sequence, with its weights in registers.
///
/// A unit carries the array `first(sequence, unit)`, whose first item is its hidden value. A step
/// makes that `cell(sums, inputs(step, sequence, unit), carried)`, where each of the sums is the
/// row `weights(sequence, gate * units + unit, quad)` times the hidden values. Then one thread
/// calls `take(step, sequence, unit, hidden)`, and in the end `take_last(sequence, unit, carried)`.
/// There is at least one step. `room` lies in the block's shared memory, has two floats for each
/// thread, and is aligned to 16 bytes.
template <recurrence_shape Shape, detail::scope Scope, class Weights, class First, class Inputs,
          class Cell, class Take, class TakeLast>
VIGIL_DETAIL_INLINE void recur(team<Scope> members, std::uint32_t sequences, std::uint32_t steps,
                               [[maybe_unused]] float* room, Weights weights, First first,
                               Inputs inputs, Cell cell, Take take, TakeLast take_last) {
  static_assert(
      Shape.units > 0 && Shape.gates > 0 && std::has_single_bit(Shape.lanes) && Shape.lanes <= 32,
      "vigil: a recurrence has units and gates, and its lanes are a power of two up to 32");
#ifdef __CUDA_ARCH__
  detail::gpu::recur<Shape>(detail::workers_of(members), sequences, steps, room, weights, first,
                            inputs, cell, take, take_last);
#else
  for_each(members, sequences, [&](std::uint32_t sequence) {
    decltype(first(sequence, 0U)) carried[Shape.units];
    for (std::uint32_t unit = 0; unit < Shape.units; ++unit) carried[unit] = first(sequence, unit);
    for (std::uint32_t step = 0; step < steps; ++step) {
      four_floats hidden[detail::parts_of(Shape.units, 4)] = {};
      for (std::uint32_t i = 0; i < Shape.units; ++i) hidden[i / 4][i % 4] = carried[i][0];
      for (std::uint32_t unit = 0; unit < Shape.units; ++unit) {
        dense_vector<float, Shape.gates> sums{};
        for (std::uint32_t gate = 0; gate < Shape.gates; ++gate) {
          sums[gate] = detail::dot_product<Shape.units, false>(
              [&](std::uint32_t i) { return weights(sequence, gate * Shape.units + unit, i); },
              [&](std::uint32_t i) { return hidden[i]; });
        }
        carried[unit] = cell(sums, inputs(step, sequence, unit), carried[unit]);
        take(step, sequence, unit, carried[unit][0]);
      }
    }
    for (std::uint32_t unit = 0; unit < Shape.units; ++unit)
      take_last(sequence, unit, carried[unit]);
  });
#endif
}

}  // namespace vigil
