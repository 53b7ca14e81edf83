"""Products with constant weights."""

from math import prod

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..graph import Tensor, Unsupported, Value
from .registry import Node, constant, number, operator


def transposed(x: Value) -> Value:
    return Tensor(x.items.swapaxes(-1, -2)) if isinstance(x, Tensor) else x.swapaxes(-1, -2)


@operator("MatMul")
def matmul(node: Node, a: Value, b: Value, /) -> Tensor:
    if isinstance(a, Tensor) and isinstance(b, Tensor):
        raise Unsupported("neither side is constant; give the weights in constants=")
    left, right = (np.arange(np.prod(side.shape)).reshape(side.shape) for side in (a, b))
    rows = np.atleast_2d(left)[..., :, None, :]
    columns = (right[None] if right.ndim == 1 else right.swapaxes(-1, -2))[..., None, :, :]
    if rows.shape[-1] != columns.shape[-1]:
        raise Unsupported(f"it multiplies the shape {a.shape} by {b.shape}")
    if isinstance(b, Tensor):
        product = node.graph.weighted_sums(constant(a, "one side"), rows, b, columns)
    else:
        product = node.graph.weighted_sums(b, columns, a, rows)
    return product[..., 0 if left.ndim == 1 else slice(None), 0 if right.ndim == 1 else slice(None)]


@operator("Gemm")
def gemm(
    node: Node,
    a: Value,
    b: Value,
    c: Value | None = None,
    /,
    *,
    alpha: float = 1,
    beta: float = 1,
    transA: int = 0,
    transB: int = 0,
) -> Value:
    a, b = transposed(a) if transA else a, transposed(b) if transB else b
    product = matmul(node, a, b) if isinstance(a, Tensor) or isinstance(b, Tensor) else a @ b
    first, second = ("" if factor == 1 else f"{number(factor)} * " for factor in (alpha, beta))
    if c is not None and beta != 0:
        return node.graph.apply(f"{first}{{0}} + {second}{{1}}", product, c)
    return node.graph.apply(f"{first}{{0}}", product) if first else product


@operator("Conv")
def convolve(
    node: Node,
    x: Value,
    w: Value,
    bias: Value | None = None,
    /,
    *,
    auto_pad: str = "NOTSET",
    dilations: list[int] | None = None,
    group: int = 1,
    kernel_shape: list[int] | None = None,
    pads: list[int] | None = None,
    strides: list[int] | None = None,
) -> Tensor:
    weights = constant(w, "its kernel")
    batch, channels, *lengths = x.shape
    if sum(length > 1 for length in lengths) > 1:
        raise Unsupported("only convolutions along one axis are supported")
    kernel = np.array(weights.shape[2:])
    if channels != group * weights.shape[1] or list(kernel) != (kernel_shape or list(kernel)):
        raise Unsupported(
            f"its kernel of shape {weights.shape} does not suit its input or attributes"
        )
    steps, gaps = (np.array(given or [1] * len(lengths)) for given in (strides, dilations))
    spans = (kernel - 1) * gaps + 1
    widths = np.array(pads or [0] * 2 * len(lengths)).reshape(2, -1)
    if auto_pad != "NOTSET":
        total = np.maximum((-(-np.array(lengths) // steps) - 1) * steps + spans - lengths, 0)
        before = {"VALID": 0 * total, "SAME_UPPER": total // 2, "SAME_LOWER": total - total // 2}[
            auto_pad
        ]
        widths = np.array([before, before if auto_pad == "VALID" else total - before])

    graph = node.graph
    zero = graph.tensor(np.zeros(())).items.item()
    padded = np.pad(graph.tensor(x).items, [(0, 0), (0, 0), *widths.T], constant_values=zero)
    places = np.arange(padded.size).reshape(padded.shape)
    windows = sliding_window_view(places, tuple(spans), tuple(range(2, padded.ndim)))
    windows = windows[:, :, *(slice(None, None, step) for step in (*steps, *gaps))]
    positions = windows.shape[2 : padded.ndim]
    # Both as (batch, group, filter, position, term).
    x_at = windows.reshape(batch, group, -1, prod(positions), kernel.prod()).swapaxes(2, 3)
    x_at = x_at.reshape(batch, group, 1, prod(positions), -1)
    weight_at = np.arange(weights.size).reshape(1, group, -1, 1, x_at.shape[-1])
    sums = graph.weighted_sums(weights, weight_at, Tensor(padded), x_at).reshape(
        batch, -1, *positions
    )
    return (
        sums
        if bias is None
        else graph.apply("{0} + {1}", sums, bias.reshape(-1, *[1] * len(lengths)))
    )
