#pragma once

#include <vigil/detail/gpu/tensor/loops.cuh>

namespace vigil::detail::gpu {

/// One thread's columns of one unit's rows, in its registers.
template <recurrence_shape Shape>
class recurrent_weights {
 public:
  static constexpr std::uint32_t quads = parts_of(Shape.units, 4 * Shape.lanes);
  /// The floats of a vector that it multiplies, with zeros after the units.
  static constexpr std::uint32_t padded_units = quads * 4 * Shape.lanes;

  /// `four_at(gate, quad)` reads the unit's weights.
  template <class FourAt>
  __device__ __forceinline__ void load(std::uint32_t own_lane, FourAt four_at) {
#pragma unroll
    for (std::uint32_t i = 0; i < Shape.gates * quads; ++i) {
      const std::uint32_t quad = i % quads * Shape.lanes + own_lane;
      const bool is_inside = padded_units < Shape.units + 4 || quad * 4 < Shape.units;
      items_[i / quads][i % quads] = is_inside ? four_at(i / quads, quad) : four_floats{};
    }
    // Each weight is used once here. The steps would otherwise wait for these reads, and ptxas then
    // has them wait for the inputs' reads too, which adds a fifth to their time on an H100.
#pragma unroll
    for (std::uint32_t i = 0; i < Shape.gates * quads * 4; ++i)
      items_[i / 4 / quads][i / 4 % quads][i % 4] += 0;
  }

  /// For whole warps. Each lane of the unit gets the sums. `own` is this lane's first quad.
  __device__ __forceinline__ dense_vector<float, Shape.gates> times(const four_floats* own) const {
    // Two sums for each gate halve the chain of dependent additions.
    float halves[Shape.gates][2] = {};
#pragma unroll
    for (std::uint32_t k = 0; k < quads; ++k) {
      const four_floats x = own[k * Shape.lanes];
#pragma unroll
      for (std::uint32_t i = 0; i < 4 * Shape.gates; ++i) {
        float& sum = halves[i % Shape.gates][i / Shape.gates % 2];
        sum = fmaf(items_[i % Shape.gates][k][i / Shape.gates], x[i / Shape.gates], sum);
      }
    }
    dense_vector<float, Shape.gates> sums;
#pragma unroll
    for (std::uint32_t gate = 0; gate < Shape.gates; ++gate) {
      sums[gate] = fold_neighbours<Shape.lanes>(halves[gate][0] + halves[gate][1],
                                                [](float a, float b) { return a + b; });
    }
    return sums;
  }

 private:
  four_floats items_[Shape.gates][quads];
};

/// The compiler would otherwise work it out again in every step, to save a register.
template <class T>
__device__ __forceinline__ T* computed_once(T* shared) {
  std::uint32_t address = shared_address(shared);
  address = of_lane(address, lane()) & -static_cast<std::uint32_t>(alignof(T));
  return static_cast<T*>(__cvta_shared_to_generic(address));
}

template <recurrence_shape Shape, class Weights, class First, class Inputs, class Cell, class Take,
          class TakeLast>
__device__ __forceinline__ void recur(workers all, std::uint32_t sequences, std::uint32_t steps,
                                      float* room, Weights weights, First first, Inputs inputs,
                                      Cell cell, Take take, TakeLast take_last) {
  using own_weights = recurrent_weights<Shape>;
  constexpr std::uint32_t padded = own_weights::padded_units;
  constexpr std::uint32_t needed = greatest(Shape.units * Shape.lanes, padded);
  // A sequence has whole warps, or lies within one and then needs no barrier.
  constexpr auto threads = static_cast<std::uint32_t>(
      needed <= warp_size ? std::bit_ceil(needed) : round_up(needed, warp_size));
  const auto sync = [] { threads <= warp_size ? __syncwarp() : __syncthreads(); };
  const std::uint32_t in_block = all.block_threads / threads;
  if (in_block == 0) __trap();  // The loop below would never end.
  const std::uint32_t place = all.thread / threads;
  const std::uint32_t rank = all.thread % threads;
  const std::uint32_t unit = of_lane(min(rank / Shape.lanes, Shape.units - 1), lane());
  // Steps take turns with two vectors, which saves each a second barrier.
  float* hidden = room + place * 2 * padded;
  float* own_item = computed_once(hidden + unit);
  const auto* own_quads =
      computed_once(reinterpret_cast<four_floats*>(hidden) + rank % Shape.lanes);

#pragma unroll 1
  for (std::uint32_t base = 0; base < sequences; base += in_block * all.blocks) {
    const std::uint32_t wanted = base + place * all.blocks + all.block;
    const std::uint32_t sequence = sequences == 1 ? 0 : of_lane(min(wanted, sequences - 1), lane());
    const bool has_sequence = place < in_block && wanted < sequences;
    const bool writes = has_sequence && rank == unit * Shape.lanes;
    const bool is_busy = any_lane(has_sequence);
    auto carried = first(sequence, unit);
    auto for_even = inputs(0U, sequence, unit);
    auto for_odd = inputs(min(1U, steps - 1), sequence, unit);
    own_weights matrix{};
    sync();
    if (is_busy) {
      matrix.load(rank % Shape.lanes, [&](std::uint32_t gate, std::uint32_t quad) {
        return weights(sequence, gate * Shape.units + unit, quad);
      });
      if (rank >= Shape.units && rank < padded) hidden[rank] = hidden[padded + rank] = 0;
      if (writes) *own_item = carried[0];
    } else if (threads <= warp_size) {
      continue;
    }
    const auto advance = [&](std::uint32_t step, std::uint32_t parity, auto& given) {
      sync();
      if (threads > warp_size && !is_busy) return;
      carried = cell(matrix.times(own_quads + parity * padded / 4), given, carried);
      if (writes) {
        own_item[(1 - parity) * padded] = carried[0];
        take(step, sequence, unit, carried[0]);
      }
      // These reads are on their way for more than a step.
      given = inputs(min(step + 2, steps - 1), sequence, unit);
    };
#pragma unroll 1
    for (std::uint32_t step = 0; step < steps; step += 2) {
      advance(step, 0, for_even);
      if (steps % 2 == 0 || step + 1 < steps) advance(step + 1, 1, for_odd);
    }
    if (writes) take_last(sequence, unit, carried);
  }
}

}  // namespace vigil::detail::gpu
