// Traces rays through a volume, as tomography does: two points in, a variable-length list out.

#include <algorithm>
#include <cmath>
#include <random>
#include <span>
#include <vector>

#include "../sample.hpp"
#include "ray.hpp"

namespace {

constexpr double tolerance = 2e-3;

/// Siddon's method in double precision: sort every crossing, and look up each piece's middle.
std::vector<Voxel> reference(const Ray& ray) {
  double step[3];
  std::vector<double> times{0, 1};
  for (int axis = 0; axis < 3; ++axis) {
    step[axis] = double{ray.to[axis]} - ray.from[axis];
    for (int plane = 0; plane <= side && step[axis] != 0; ++plane) {
      times.push_back(std::clamp((plane - double{ray.from[axis]}) / step[axis], 0.0, 1.0));
    }
  }
  std::ranges::sort(times);

  std::vector<Voxel> voxels;
  for (std::size_t i = 1; i < times.size(); ++i) {
    const double length = (times[i] - times[i - 1]) * std::hypot(step[0], step[1], step[2]);
    double index = 0;
    bool inside = length > 0;
    for (int axis = 2; axis >= 0; --axis) {
      const double layer = std::floor(ray.from[axis] + (times[i] + times[i - 1]) / 2 * step[axis]);
      inside = inside && layer >= 0 && layer < side;
      index = index * side + layer;
    }
    if (inside) voxels.push_back({static_cast<std::uint32_t>(index), static_cast<float>(length)});
  }
  return voxels;
}

/// Near an edge, rounding may add or drop a sliver.
bool agree(std::span<const Voxel> a, std::span<const Voxel> b) {
  while (!a.empty() || !b.empty()) {
    if (!a.empty() && !b.empty() && a[0].index == b[0].index) {
      if (std::abs(a[0].length - b[0].length) > tolerance) return false;
      a = a.subspan(1);
      b = b.subspan(1);
    } else {
      auto& shorter = b.empty() || (!a.empty() && a[0].length < b[0].length) ? a : b;
      if (shorter[0].length > tolerance) return false;
      shorter = shorter.subspan(1);
    }
  }
  return true;
}

std::vector<Ray> make_rays() {
  std::vector<Ray> rays{
      {{-10, 7.5, 9.5}, {300, 7.5, 9.5}},   // Along an axis.
      {{64, 300, 32}, {64, -40, 32}},       // Backwards, along an edge between voxels.
      {{0, 0, 0}, {256, 256, 256}},         // Through the corners of every voxel on its way.
      {{256, 0, 256}, {0, 256, 0}},         // The same, against two axes.
      {{-5, -5, -5}, {-1, 400, 90}},        // Outside.
      {{10, 256, 10}, {200, 256, 30}},      // On the far face, which is outside too.
      {{3.2, 4.1, 5.7}, {3.4, 4.9, 5.2}},   // Within one voxel.
      {{100, 100, 100}, {100, 100, 100}}};  // A point.
  // A cone beam from a source that circles the volume.
  std::mt19937 random{1};
  std::uniform_real_distribution<float> angle{0, 6.2832F};
  std::uniform_real_distribution<float> detector{-200, 200};
  while (rays.size() < 1000) {
    const float turn = angle(random);
    const float x = std::cos(turn);
    const float y = std::sin(turn);
    const float across = detector(random);
    rays.push_back(
        {{128 + 400 * x, 128 + 400 * y, 128},
         {128 - 300 * x - across * y, 128 - 300 * y + across * x, 128 + detector(random)}});
  }
  return rays;
}

}  // namespace

int main() try {
  const vigil::device where = sample::choose_device("Ray traversal of a 256³ volume");
  const std::vector<Ray> rays = make_rays();
  std::vector<std::vector<Voxel>> expected(rays.size());
  std::ranges::transform(rays, expected.begin(), reference);

  const auto measure = [&](vigil::sampler& round, auto tracer) {
    for (std::size_t i = 0; round.more(); i = (i + 1) % rays.size()) {
      const auto voxels = round.time([&] { return tracer.call(rays[i]); });
      vigil::sampler::check(agree(*voxels, expected[i]));
    }
    vigil::sampler::check(tracer.call(Ray{{NAN, 0, 0}, {1, 1, 1}}).error_code() == bad_ray);
  };
  vigil::contest contest{sample::plan(where)};
  contest.add("vigil", [&](vigil::sampler& round) { measure(round, start_tracer(where)); });
  if (where.is_cuda()) {
    contest.add("launch",
                [&](vigil::sampler& round) { measure(round, make_tracer_launcher(where)); });
  }
  contest.add("cpu", [&](vigil::sampler& round) {
    Ray::response voxels;
    for (std::size_t i = 0; round.more(); i = (i + 1) % rays.size()) {
      round.time([&] { trace_on_cpu(rays[i], voxels); });
      vigil::sampler::check(agree(voxels, expected[i]));
    }
  });
  sample::run_and_print(contest);
} catch (const vigil::error& refusal) {
  return sample::report(refusal);
}
