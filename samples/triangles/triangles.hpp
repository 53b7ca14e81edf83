#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <vigil/vigil.hpp>

/// In pixels, from the floor of the least coordinate to the ceiling of the greatest.
struct alignas(16) Box {
  std::int32_t left, top, right, bottom;
};

/// Projects triangles that are in front of the camera, and bounds each on the screen.
struct Project {
  float matrix[3][4];  ///< To x, y and depth.
  /// Nine rows with a number for each triangle: x, y and z of each corner. Rows may be padded.
  vigil::view<const float> corners;
  vigil::view<Box> boxes;

  using response = vigil::done;

  [[nodiscard]] VIGIL_HOST_DEVICE Box bound(std::size_t triangle) const {
    const std::size_t pitch = corners.size() / 9;
    float low[2] = {1e9F, 1e9F};
    float high[2] = {-1e9F, -1e9F};
    for (std::size_t corner = 0; corner < 3; ++corner) {
      const float* x = &corners[3 * corner * pitch + triangle];
      const auto row = [&](int i) {
        return matrix[i][0] * x[0] + matrix[i][1] * x[pitch] + matrix[i][2] * x[2 * pitch] +
               matrix[i][3];
      };
      const float scale = 1 / row(2);
      for (int axis = 0; axis < 2; ++axis) {
        low[axis] = fminf(low[axis], row(axis) * scale);
        high[axis] = fmaxf(high[axis], row(axis) * scale);
      }
    }
    return {static_cast<std::int32_t>(floorf(low[0])), static_cast<std::int32_t>(floorf(low[1])),
            static_cast<std::int32_t>(ceilf(high[0])), static_cast<std::int32_t>(ceilf(high[1]))};
  }
};

vigil::runtime<Project> start_projector(vigil::device where);
void project_by_launch(const Project& request);
void project_on_cpu(const Project& request);
