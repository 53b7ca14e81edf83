"""Fourier transforms of short frames, each as a product with a constant matrix."""

import numpy as np

from ...ir.expressions import FLOAT, Op
from ...ir.graph import Graph
from ...ir.tensors import Tensor, Unsupported
from .registry import Node, operator
from .views import axis_in, moved

MAX_FRAME = 2048
"""The matrix grows with the square of a frame's length."""


def transformed(
    graph: Graph, x: Tensor, length: int, is_inverse: bool, is_onesided: bool
) -> Tensor:
    """Along the axis before the last, which has the real part and perhaps the imaginary one."""
    if not 0 < length <= MAX_FRAME:
        raise Unsupported(f"its frames have {length:,} items, and the limit is {MAX_FRAME:,}")
    half, gives_reals = length // 2 + 1, is_onesided and is_inverse
    results = np.arange(half if is_onesided and not is_inverse else length)
    terms = np.arange(min(x.shape[-2], half if gives_reals else length))
    roots = np.exp((2j if is_inverse else -2j) * np.pi * np.arange(length) / length)
    factors = roots[np.outer(results, terms) % length] / (length if is_inverse else 1)
    if gives_reals:
        # Each frequency but the first and the middle one stands for its mirror image too.
        factors *= np.where(2 * terms % length == 0, 1, 2)
    parts = np.array([[factors.real, -factors.imag], [factors.imag, factors.real]], FLOAT)
    matrix = graph.constant(parts[: 1 if gives_reals else 2, : x.shape[-1]])
    return graph.reduce(
        Op.ADD,
        (*x.shape[:-2], len(results), matrix.shape[0]),
        (len(terms), x.shape[-1]),
        lambda at, k: matrix[at[-1], k[1], at[-2], k[0]] * x[*at[:-2], *k],
    )


@operator("DFT")
def transform(
    node: Node,
    x: Tensor,
    length: Tensor | None = None,
    /,
    axis: Tensor | int | None = None,
    *,
    inverse: int = 0,
    onesided: int = 0,
) -> Tensor:
    given = node.integers([axis] if isinstance(axis, int) else axis, "its axis")
    own = axis_in(given[0] if given else -2 if node.opset >= 20 else 1, x.ndim)
    by_default = 2 * (x.shape[own] - 1) if inverse and onesided else x.shape[own]
    (count,) = node.integers(length, "its length") or [by_default]
    spectra = transformed(node.graph, moved(x, own, -2), count, inverse != 0, onesided != 0)
    return moved(spectra, -2, own)


@operator("STFT")
def transform_frames(
    node: Node,
    signal: Tensor,
    step: Tensor,
    window: Tensor | None = None,
    length: Tensor | None = None,
    /,
    *,
    onesided: int = 1,
) -> Tensor:
    x = signal.reshape(*signal.shape[:2], -1)
    (batch, samples, parts), (hop,) = x.shape, node.integers(step, "its step")
    (count,) = node.integers(length, "its length") or [window.size if window else samples]
    if hop < 1 or count > samples:
        raise Unsupported(f"it takes frames of {count} every {hop} of {samples} samples")
    frames = Tensor.of(
        (batch, (samples - count) // hop + 1, count, parts),
        lambda row, frame, i, part: x[row, frame * hop + i, part],
    )
    if window is not None:
        frames = node.graph.apply(Op.MULTIPLY, frames, window.reshape(count, 1))
    return transformed(node.graph, frames, count, False, onesided != 0)
