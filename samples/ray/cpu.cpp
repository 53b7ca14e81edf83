#include "ray.hpp"
#include "slabs.hpp"

// One core: waking others takes longer than a ray.
[[gnu::flatten]] void trace_on_cpu(const Ray& ray, Ray::response& out) {
  const Slabs slabs{ray};
  std::uint32_t indices[3][side];
  float lengths[3][side];
  for (int slab = 0; slab < side; ++slab) {
    Slabs::Pieces pieces = slabs.trace(slab);
    indices[0][slab] = pieces.first.index;
    indices[1][slab] = pieces.second.index;
    indices[2][slab] = pieces.third.index;
    lengths[0][slab] = pieces.first.length;
    lengths[1][slab] = pieces.second.length;
    lengths[2][slab] = pieces.third.length;
  }
  std::size_t count = 0;
  for (int slab = 0; slab < side; ++slab) {
    for (int piece = 0; piece < 3; ++piece) {
      out[count] = {indices[piece][slab], lengths[piece][slab]};
      count += lengths[piece][slab] > 0 ? 1 : 0;
    }
  }
  static_cast<void>(out.resize(count));
}
