#pragma once

#include <cmath>

#include "ray.hpp"

/// Cuts a ray into one slab for each layer of voxels along its longest axis. Within a slab it
/// crosses at most one plane of each other axis, so slabs can be traced side by side.
class Slabs {
 public:
  /// A slab's three pieces, in order. Those that are missing have no length.
  struct Pieces {
    Voxel first, second, third;
  };

  VIGIL_HOST_DEVICE explicit Slabs(const Ray& ray) : main_(ray, 0), left_(ray, 1), right_(ray, 2) {
    if (fabsf(left_.step) > fabsf(main_.step)) exchange(main_, left_);
    if (fabsf(right_.step) > fabsf(main_.step)) exchange(main_, right_);
    length_ = sqrtf(main_.step * main_.step + left_.step * left_.step + right_.step * right_.step);
  }

  [[nodiscard]] VIGIL_HOST_DEVICE float length() const { return length_; }

  /// Slabs are counted in the ray's direction.
  [[nodiscard]] VIGIL_HOST_DEVICE Pieces trace(int slab) const {
    const auto layer = static_cast<float>(main_.step < 0 ? side - 1 - slab : slab);
    const float near = main_.time_at(layer);
    const float far = main_.time_at(layer + 1);
    const float enter = clamp(near < far ? near : far, 0, 1);
    const float leave = clamp(near < far ? far : near, 0, 1);
    const Crossing left = left_.nearest_crossing((enter + leave) / 2);
    const Crossing right = right_.nearest_crossing((enter + leave) / 2);
    const float first_cut = clamp(left.time < right.time ? left.time : right.time, enter, leave);
    const float second_cut = clamp(left.time < right.time ? right.time : left.time, enter, leave);

    const auto piece = [&](float begin, float end) {
      const float u = begin < left.time ? left.before : left.after;
      const float v = begin < right.time ? right.before : right.after;
      const bool inside = (u >= 0) & (u < side) & (v >= 0) & (v < side);
      const float index = layer * main_.stride + u * left_.stride + v * right_.stride;
      return Voxel{static_cast<std::uint32_t>(static_cast<int>(inside ? index : 0)),
                   inside ? (end - begin) * length_ : 0};
    };
    return {piece(enter, first_cut), piece(first_cut, second_cut), piece(second_cut, leave)};
  }

 private:
  /// When the ray crosses a plane, and the layers on either side.
  struct Crossing {
    float time, before, after;
  };

  struct Axis {
    float from, step, inverse, stride;

    VIGIL_HOST_DEVICE Axis(const Ray& ray, int axis)
        : from(ray.from[axis]),
          step(fabsf(ray.to[axis] - from) < 1e-30F ? 0 : ray.to[axis] - from),
          inverse(step == 0 ? 0 : 1 / step),
          stride(static_cast<float>(1 << 8 * axis)) {}

    [[nodiscard]] VIGIL_HOST_DEVICE float time_at(float plane) const {
      return (plane - from) * inverse;
    }

    [[nodiscard]] VIGIL_HOST_DEVICE Crossing nearest_crossing(float time) const {
      const float plane = step == 0 ? floorf(from) : floorf(from + time * step + 0.5F);
      return {step == 0 ? 2 : time_at(plane), step > 0 ? plane - 1 : plane,
              step > 0 ? plane : plane - 1};
    }
  };

  static VIGIL_HOST_DEVICE float clamp(float value, float low, float high) {
    const float raised = value < low ? low : value;
    return raised > high ? high : raised;
  }

  static VIGIL_HOST_DEVICE void exchange(Axis& a, Axis& b) {
    const Axis old_a = a;
    a = b;
    b = old_a;
  }

  Axis main_, left_, right_;
  float length_;
};
