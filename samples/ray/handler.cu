#include <vigil/start.hpp>

#include "ray.hpp"
#include "slabs.hpp"

namespace {

struct Tracer {
  static constexpr bool runs_on_host = true;

  VIGIL_HOST_DEVICE void operator()(vigil::block team, const Ray& ray, Ray::response& out) const {
    const Slabs slabs{ray};
    if (!(slabs.length() < INFINITY)) return team.fail(bad_ray);

    // A GPU's block has a thread for each slab, and goes round once.
    std::uint32_t total = 0;
    for (std::uint32_t slab = team.rank(); slab < side; slab += team.size()) {
      const auto [first, second, third] = slabs.trace(static_cast<int>(slab));
      const std::uint32_t count = (first.length > 0) + (second.length > 0) + (third.length > 0);
      std::uint32_t next = total + team.exclusive_sum(count);
      if (first.length > 0) out[next++] = first;
      if (second.length > 0) out[next++] = second;
      if (third.length > 0) out[next++] = third;
      if (slab == side - 1 && !out.resize(next)) team.fail(bad_ray);
      if (team.size() < side) total += team.reduce(count);
    }
  }
};

}  // namespace

vigil::runtime<Ray> start_tracer(vigil::device where) { return vigil::start<Ray>(where, Tracer{}); }

vigil::launcher<Ray> make_tracer_launcher(vigil::device gpu) {
  return vigil::make_launcher<Ray>(gpu, Tracer{}, {.timeout = vigil::no_timeout});
}
