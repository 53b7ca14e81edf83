#pragma once

#include <cstdint>
#include <vigil/vigil.hpp>

/// The volume is this many unit voxels along each axis, from the origin.
inline constexpr int side = 256;

struct Voxel {
  std::uint32_t index;  ///< x + side * (y + side * z)
  float length;
};

/// Answered with the voxels between the two points, in order.
struct Ray {
  float from[3], to[3];

  using response = vigil::list<Voxel, 3 * side>;
  static constexpr bool reply_only = true;
};

/// The error code for a ray whose length is not finite.
inline constexpr int bad_ray = 1;

vigil::runtime<Ray> start_tracer(vigil::device where);
vigil::launcher<Ray> make_tracer_launcher(vigil::device gpu);
void trace_on_cpu(const Ray& ray, Ray::response& out);
