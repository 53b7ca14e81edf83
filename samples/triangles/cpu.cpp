#include "triangles.hpp"

// One core: waking others takes longer than a thousand triangles.
[[gnu::flatten]] void project_on_cpu(const Project& request) {
  const Project local = request;
  Box* __restrict boxes = local.boxes.data();
  for (std::size_t i = 0; i < local.boxes.size(); ++i) {
    auto [left, top, right, bottom] = local.bound(i);
    boxes[i].left = left;
    boxes[i].top = top;
    boxes[i].right = right;
    boxes[i].bottom = bottom;
  }
}
