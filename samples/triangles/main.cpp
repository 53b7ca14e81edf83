// Bounds a moving mesh on the screen: data too large for a message stays in mapped buffers.

#include <algorithm>
#include <array>
#include <cmath>
#include <random>
#include <span>
#include <vector>

#include "../sample.hpp"
#include "triangles.hpp"

namespace {

constexpr std::size_t triangle_count = 1000;
/// Rows that begin on a cache line cross the bus in fewer pieces.
constexpr std::size_t pitch = 1024;

/// Checks a box in double precision. An edge within rounding of a pixel's may fall either way.
bool is_right(const Project& request, std::size_t triangle) {
  const Box box = request.boxes[triangle];
  const std::array<std::array<int, 2>, 2> edges{{{box.left, box.right}, {box.top, box.bottom}}};
  for (std::size_t axis = 0; axis < 2; ++axis) {
    std::array<double, 3> screen{};
    for (std::size_t corner = 0; corner < 3; ++corner) {
      double along = request.matrix[axis][3];
      double depth = request.matrix[2][3];
      for (std::size_t k = 0; k < 3; ++k) {
        const double coordinate = request.corners[(3 * corner + k) * pitch + triangle];
        along += request.matrix[axis][k] * coordinate;
        depth += request.matrix[2][k] * coordinate;
      }
      screen[corner] = along / depth;
    }
    const auto [low, high] = std::ranges::minmax(screen);
    for (const double margin : {low - edges[axis][0], edges[axis][1] - high}) {
      if (margin < -1e-2 || margin > 1 + 1e-2) return false;
    }
  }
  return true;
}

/// Small triangles scattered through a cube.
void scatter(std::span<float> corners) {
  std::mt19937 random{1};
  std::uniform_real_distribution<float> position{-1, 1};
  for (std::size_t i = 0; i < 3 * pitch; ++i) {
    const float centre = position(random);
    for (std::size_t corner = 0; corner < 3; ++corner) {
      corners[3 * corner * pitch + i] = centre + position(random) / 20;
    }
  }
}

}  // namespace

int main() try {
  const vigil::device where = sample::choose_device("Bounding boxes of 1,000 triangles");
  std::vector<float> mesh(9 * pitch);
  std::vector<Box> boxes(triangle_count);
  scatter(mesh);
  auto shared_mesh = vigil::buffer<float>::mapped(where, mesh.size());
  auto shared_boxes = vigil::buffer<Box>::mapped(where, boxes.size());

  // Only the projection is timed. The CPU works in the application's own memory.
  const auto measure = [&](vigil::sampler& round, bool on_device, auto project) {
    for (int frame = 0; round.more(); ++frame) {
      // The mesh sways, and a camera with a 1920 × 1080 screen circles it.
      for (float& coordinate : mesh) coordinate += frame % 2 == 0 ? 0.01F : -0.01F;
      const float s = std::sin(0.01F * static_cast<float>(frame));
      const float c = std::cos(0.01F * static_cast<float>(frame));
      const Project own{{{900 * c - 960 * s, 0, 900 * s + 960 * c, 4 * 960},
                         {-540 * s, 900, 540 * c, 4 * 540},
                         {-s, 0, c, 4}},
                        {vigil::device::host(), mesh.data(), mesh.size()},
                        {vigil::device::host(), boxes.data(), boxes.size()}};
      Project request = own;
      if (on_device) {
        shared_mesh.upload(mesh);
        request.corners = shared_mesh.view();
        request.boxes = shared_boxes.view();
      }
      round.time([&] { project(request); });
      if (on_device) shared_boxes.download(boxes);
      for (std::size_t i = 0; i < triangle_count; ++i) vigil::sampler::check(is_right(own, i));
    }
  };
  vigil::contest contest{sample::plan(where)};
  contest.add("vigil", [&](vigil::sampler& round) {
    const auto projector = start_projector(where);
    measure(round, true, [&](const Project& request) { return projector.call(request).value(); });
  });
  if (where.is_cuda()) {
    contest.add("launch", [&](vigil::sampler& round) { measure(round, true, project_by_launch); });
  }
  contest.add("cpu", [&](vigil::sampler& round) { measure(round, false, project_on_cpu); });
  sample::run_and_print(contest);
} catch (const vigil::error& refusal) {
  return sample::report(refusal);
}
