"""The handler that most tests share."""

import numpy as np
import vigil

SOURCE = """
#include <vigil/start.hpp>

struct Handler {
  float factor = 2;
  std::array<short, 3> offsets;
  int range[2][3];
  const float* pointer;
  vigil::view<const float> weights;
  struct state { long long count = 100; vigil::list<int, 4> unused; };

  __device__ void operator()(vigil::warp team, const Scale& scale, Scale::response& out) const {
    if (scale.value[0] < 0) team.fail(int(scale.value[0]));
    for (unsigned i = team.rank(); i < out.size(); i += team.size()) {
      out[i] = scale.value[i] * factor + (weights.empty() ? 0 : weights[i]);
      out[i] += offsets[i % 3] + range[0][1] * int(M_PI) / 3;
    }
  }
  __device__ void operator()(vigil::solo, const Mixed& mixed, Mixed::response& out) const {
    out.sum = mixed.flag + mixed.inner.big + mixed.inner.pair[1][0];
    out.flag = !mixed.flag;
  }
  __device__ void operator()(vigil::solo, const Count& step, Count::response& out,
                             state& kept) const {
    out = kept.count += step.value;
  }
  __device__ void operator()(vigil::block team, const Copy& copy, vigil::done&) const {
    for (size_t i = team.rank(); i < copy.from.size(); i += team.size())
      copy.to[i] = copy.from[i] + 1;
  }
  __device__ void operator()(vigil::solo team, const Wait& wait, int& out) const {
    volatile int* gate = wait.gate.data();
    for (gate[1] = 1; gate[0] == 0 && !team.stop_requested();) {}
    out = 7;
  }
  __device__ void operator()(vigil::solo team, const Hang&, int&) const {
    while (!team.stop_requested()) {}
  }
  __device__ void operator()(vigil::solo, const Crash&, int&) const {
#ifdef __CUDA_ARCH__
    __trap();
#else
    throw 1;
#endif
  }
};
"""

VECTOR = np.dtype((np.float32, 12))
MIXED = np.dtype([("flag", "?"), ("inner", [("big", ">i8"), ("pair", "u1", (2, 3))])])
REQUESTS = {
    "Scale": (VECTOR, VECTOR),
    "Mixed": (MIXED, [("flag", "?"), ("sum", "i8")]),
    "Count": (np.int16, np.int64),
    "Copy": ([("from", vigil.view("f4")), ("to", vigil.view("f4", writable=True))], None),
    "Wait": ([("gate", vigil.view("i4", writable=True))], "i4"),
    "Hang": ("i4", "i4"),
    "Crash": ("i4", "i4"),
}


def compile_for(device):
    return vigil.compile(SOURCE, handler="Handler", requests=REQUESTS, device=device)
