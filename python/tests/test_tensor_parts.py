"""The parts of vigil/tensors.hpp in handlers that are written by hand."""

import re
from pathlib import Path

import numpy as np
import pytest
import vigil

MANUAL = Path(__file__).parents[2] / "docs/2-guides/tensors.md"

# No size is a multiple of a tile, a warp or a quad.
PARTS = """
#include <vigil/tensors.hpp>

struct Parts {
  static constexpr unsigned grid_blocks = 3, block_threads = 64;
  struct workspace { vigil::dense_vector<float, 64 * 16> room; };

  static __device__ vigil::four_floats four(const float* row, unsigned length, unsigned quad) {
    vigil::four_floats items{};
    for (unsigned k = 0; k < 4 && 4 * quad + k < length; ++k) items[k] = row[4 * quad + k];
    return items;
  }

  __device__ void operator()(vigil::grid team, const Given& in, Given::response& out,
                             workspace& own) const {
    vigil::multiply<vigil::product_tiling{37, 2, 2, 2}>(team, {2, 9, 19},
        [&](unsigned group, unsigned row, unsigned quad) {
          return four(&in.left[group][row][0], 37, quad);
        },
        [&](unsigned group, unsigned column, unsigned quad) {
          return four(&in.right[group][column][0], 37, quad);
        },
        [&](unsigned group, unsigned row, unsigned column, float first, float second) {
          return [=, &out] { out.products[group][row][column] += first - second; };
        },
        own.room.begin());
    vigil::reduce_each<37, 8>(team, 19, -100, vigil::maximum{},
        [&](unsigned i, unsigned k) { return in.right[1][i][k]; },
        [&](unsigned i, float total) { out.peaks[i] += total; });
    vigil::for_each<3>(team, 703, [&](unsigned i) {
      return [&, i] { out.copied[i] += in.right[0][i / 37][i % 37]; };
    });
    team.sync();
    using one = vigil::dense_vector<float, 1>;
    vigil::recur<vigil::recurrence_shape{5, 2, 2}>(team, 19, 7, own.room.begin(),
        [&](unsigned, unsigned row, unsigned quad) { return four(&in.left[0][row][0], 5, quad); },
        [&](unsigned sequence, unsigned unit) { return one{in.right[1][sequence][unit]}; },
        [&](unsigned step, unsigned sequence, unsigned unit) {
          return in.right[0][sequence][5 * step + unit];
        },
        [&](auto sums, float x, one old) { return one{tanhf(sums[0] + x) * sums[1] + old[0] / 2}; },
        [&](unsigned, unsigned sequence, unsigned unit, float h) { out.sums[sequence][unit] += h; },
        [&](unsigned sequence, unsigned unit, one last) { out.last[sequence][unit] += last[0]; });
  }
};
"""


def test_the_convolution_of_the_manual(device):
    source = re.search(r"(?s)```cpp\n(.*?)```", MANUAL.read_text())[1]
    source = re.sub(r"(?s)struct Convolve \{.*?\};", "", source)
    requests = {"Convolve": ([("input", vigil.dense_vector("f4", 64 * 16))], ("f4", 62 * 32))}
    random = np.random.default_rng(1)
    filters, x = random.standard_normal((32, 48), "f4"), random.standard_normal(64 * 16, "f4")
    windows = np.lib.stride_tricks.sliding_window_view(x, 48)[::16]
    program = vigil.compile(source, handler="Convolution", requests=requests, device=device)
    with program.start(device, filters=filters) as runtime:
        got = runtime["Convolve"]({"input": x}).reshape(62, 32)
    np.testing.assert_allclose(got, np.maximum(windows @ filters.T, 0), atol=3e-5)


def test_the_host_refuses_shared_memory_that_each_thread_would_have_a_copy_of():
    source = """#include <vigil/tensors.hpp>
    struct Swap { void operator()(vigil::block, const R&, float&) const { __shared__ int t; } };"""
    with pytest.raises(vigil.CompileError, match="the host back end has no __shared__"):
        vigil.compile(source, handler="Swap", requests={"R": ("f4", "f4")}, device="host")


def test_each_result_is_written_once_whatever_the_sizes(device):
    given = [("left", "f4", (2, 18, 37)), ("right", "f4", (2, 19, 37))]
    shapes = {"products": (2, 9, 19), "peaks": 19, "copied": 703, "sums": (19, 5), "last": (19, 5)}
    requests = {"Given": (given, [(name, "f4", shape) for name, shape in shapes.items()])}
    random = np.random.default_rng(1)
    left, right = (random.uniform(-1, 1, shape).astype("f4") for _, _, shape in given)
    program = vigil.compile(PARTS, handler="Parts", requests=requests, device=device)
    with program.start(device) as runtime:
        got = runtime["Given"]((left, right))

    hidden = [right[1, :, :5]]
    for step in range(7):
        sums, x = hidden[-1] @ left[0, :10, :5].T, right[0, :, 5 * step : 5 * step + 5]
        hidden.append(np.tanh(sums[:, :5] + x) * sums[:, 5:] + hidden[-1] / 2)
    wanted = {
        "products": (left[:, :9] - left[:, 9:]) @ right.swapaxes(1, 2),
        "peaks": right[1].max(1),
        "copied": right[0].ravel(),
        "sums": sum(hidden[1:]),
        "last": hidden[-1],
    }
    for name, values in wanted.items():
        np.testing.assert_allclose(got[name], values, 1e-4, 1e-5, err_msg=name)
