"""Convolution and pooling, along one axis."""

from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..graph import Graph, Indices, Tensor, Unsupported, Value, check_count
from .registry import Node, constant, operator


class Windows(NamedTuple):
    padded: Tensor
    places: Indices
    """Into the flat padded items, as (batch, channel, *position, term)."""
    padding: int
    """The item that the padding consists of."""
    overhang: int
    """Another of the same value, for the part of a last window that reaches beyond the padding."""


def slide(
    graph: Graph,
    x: Value,
    fill: float,
    kernel_shape: list[int],
    *,
    auto_pad: str = "NOTSET",
    dilations: list[int] | None = None,
    pads: list[int] | None = None,
    strides: list[int] | None = None,
    ceil_mode: int = 0,
) -> Windows:
    lengths = np.array(x.shape[2:])
    if (lengths > 1).sum() > 1 and not graph.folds:
        raise Unsupported("only windows along one axis are supported")
    steps, gaps = (np.array(given or [1] * len(lengths)) for given in (strides, dilations))
    spans = (np.array(kernel_shape) - 1) * gaps + 1
    widths = np.array(pads or [0] * 2 * len(lengths)).reshape(2, -1)
    if auto_pad != "NOTSET":
        total = np.maximum((-(-lengths // steps) - 1) * steps + spans - lengths, 0)
        before = {"VALID": 0 * total, "SAME_UPPER": total // 2, "SAME_LOWER": total - total // 2}[
            auto_pad
        ]
        widths = np.array([before, before if auto_pad == "VALID" else total - before])
    free = lengths + widths.sum(0) - spans
    counts = free // steps + 1
    if ceil_mode and "SAME" not in auto_pad:
        # A window does not begin in the padding at the end.
        counts += (free % steps != 0) & (counts * steps < lengths + widths[0])
    beyond = np.maximum((counts - 1) * steps - free, 0)
    check_count(prod([*x.shape[:2], *counts.clip(min=0).tolist(), *kernel_shape]))
    check_count(prod([*x.shape[:2], *(free + spans).tolist()]))

    padding, overhang = graph.tensor(np.full(2, fill)).items
    padded = np.pad(graph.tensor(x).items, [(0, 0), (0, 0), *widths.T], constant_values=padding)
    padded = np.pad(padded, [(0, more) for more in (0, 0, *beyond)], constant_values=overhang)
    places = np.arange(padded.size).reshape(padded.shape)
    windows = sliding_window_view(places, tuple(spans), tuple(range(2, padded.ndim)))
    windows = windows[:, :, *(slice(None, None, step) for step in (*steps, *gaps))]
    places = windows.reshape(*windows.shape[: padded.ndim], -1)
    return Windows(Tensor(padded), places, padding, overhang)


@operator("Conv")
def convolve(
    node: Node,
    x: Value,
    w: Value,
    bias: Value | None = None,
    /,
    *,
    group: int = 1,
    kernel_shape: list[int] | None = None,
    **attributes: Any,
) -> Tensor:
    graph = node.graph
    weights = constant(w, "its kernel")
    filters, depth, *kernel = weights.shape
    batch, channels, *lengths = x.shape
    if channels != group * depth or kernel != (kernel_shape or kernel):
        raise Unsupported(
            f"its kernel of shape {weights.shape} does not suit its input or attributes"
        )
    padded, windows, _, _ = slide(graph, x, 0, kernel, **attributes)
    positions = windows.shape[2:-1]
    # Both as (batch, group, filter, position, term).
    x_at = windows.reshape(batch, group, -1, prod(positions), prod(kernel)).swapaxes(2, 3)
    x_at = x_at.reshape(batch, group, 1, prod(positions), -1)
    weight_at = np.arange(weights.size).reshape(1, group, -1, 1, x_at.shape[-1])
    sums = graph.weighted_sums(weights, weight_at, padded, x_at)
    offsets = np.zeros(filters) if bias is None else bias  # As in `gemm`.
    return graph.apply(
        np.add, sums.reshape(batch, -1, *positions), offsets.reshape(-1, *[1] * len(lengths))
    )


@operator("AveragePool", "MaxPool")
def pool_windows(
    node: Node,
    x: Value,
    /,
    *,
    kernel_shape: list[int],
    count_include_pad: int = 0,
    storage_order: int = 0,
    **attributes: Any,
) -> Tensor:
    graph = node.graph
    is_maximum = node.operator == "MaxPool"
    windows = slide(graph, x, -np.inf if is_maximum else 0, kernel_shape, **attributes)
    terms = windows.padded.items.ravel()[windows.places]
    total = graph.reduce(np.maximum if is_maximum else np.add, Tensor(terms), [-1])[..., 0]
    if is_maximum:
        return total
    uncounted = [windows.overhang] if count_include_pad else [windows.overhang, windows.padding]
    return graph.apply(np.divide, total, np.isin(terms[0, 0], uncounted, invert=True).sum(-1))
