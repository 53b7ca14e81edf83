"""The handler of the tests of batches, streams and `latest_only`."""

import numpy as np
import vigil

SOURCE = """
#include <vigil/matrix.hpp>

struct Streams {
  static constexpr unsigned grid_blocks = 4, max_batch = 16;
  vigil::view<const float> weights;
  vigil::view<int> gate;

  struct resident {
    vigil::matrix<__half, 64, 64, grid_blocks> layer;
  };
  using workspace = vigil::dense_vectors<__half, 64, max_batch>;
  struct stream_state {
    int frames = 100;
    float sums[64] = {};
  };

  __device__ void load(vigil::grid team, resident& net) const {
    net.layer.load(team, [&](unsigned row, unsigned column) { return weights[row * 64 + column]; });
  }

  __device__ void operator()(vigil::grid team, vigil::batch<Tick, stream_state> ticks,
                             const resident& net, workspace& room) const {
    const auto y = room.first(ticks.size());
    net.layer.multiply(team, ticks.each(&Tick::x),
                       [&](unsigned i, unsigned row, float sum) { y[i][row] = sum; });
    net.layer.gather_and_multiply(team, y, [&](unsigned i, unsigned row, float sum) {
      ticks.response(i)[row] = ticks.state(i).sums[row] += ticks[i].gain * sum;
      if (row == 0 && ticks[i].gain < 0) ticks.fail(i, int(ticks[i].gain));
    });
  }

  __device__ void operator()(vigil::grid team, const Frame& frame, int& out,
                             stream_state& own) const {
    volatile int* open = gate.data();
    while (open && !team.reduce(team.rank() == 0 ? *open : 0) && !team.stop_requested()) {}
    if (team.rank() != 0) return;
    if (frame.number < 0) team.fail(frame.number);
    ++own.frames;
    out = frame.number + 1;
  }
};
"""

STREAM = ("stream", vigil.stream_id)
TICK = [STREAM, ("x", vigil.dense_vector("f2", 64)), ("gain", "f4")]
REQUESTS = {
    "Tick": vigil.Messages(TICK, ("f4", 64), reply_only=True),
    "Frame": vigil.Messages([STREAM, ("number", "i4")], "i4", latest_only=True),
}
STATE = np.dtype([("frames", "i4"), ("sums", "f4", 64)])
# These are small integers, so that every sum is exact in any order.
WEIGHTS = np.random.default_rng(1).integers(-2, 3, (64, 64)).astype("f4")


def compile_for(device):
    return vigil.compile(
        SOURCE, handler="Streams", requests=REQUESTS, stream_state=STATE, device=device
    )
