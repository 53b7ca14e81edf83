"""Convolution and pooling, along one axis."""

from math import prod
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..graph import Indices, Tensor, Unsupported, Value
from .registry import Node, constant, operator


def slide(
    items: Indices,
    fill: int,
    kernel_shape: list[int],
    *,
    auto_pad: str = "NOTSET",
    dilations: list[int] | None = None,
    pads: list[int] | None = None,
    strides: list[int] | None = None,
    ceil_mode: int = 0,
) -> tuple[Indices, Indices]:
    """The padded items, and indices into those as (batch, channel, *position, term)."""
    lengths = np.array(items.shape[2:])
    if (lengths > 1).sum() > 1:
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
    if ceil_mode and "SAME" not in auto_pad and ((lengths + widths.sum(0) - spans) % steps).any():
        raise Unsupported("its ceil_mode adds a partial window; pad its input instead")

    padded = np.pad(items, [(0, 0), (0, 0), *widths.T], constant_values=fill)
    places = np.arange(padded.size).reshape(padded.shape)
    windows = sliding_window_view(places, tuple(spans), tuple(range(2, padded.ndim)))
    windows = windows[:, :, *(slice(None, None, step) for step in (*steps, *gaps))]
    return padded, windows.reshape(*windows.shape[: padded.ndim], -1)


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
    zero = graph.tensor(np.zeros(())).items.item()
    padded, windows = slide(graph.tensor(x).items, zero, kernel, **attributes)
    positions = windows.shape[2:-1]
    # Both as (batch, group, filter, position, term).
    x_at = windows.reshape(batch, group, -1, prod(positions), prod(kernel)).swapaxes(2, 3)
    x_at = x_at.reshape(batch, group, 1, prod(positions), -1)
    weight_at = np.arange(weights.size).reshape(1, group, -1, 1, x_at.shape[-1])
    sums = graph.weighted_sums(weights, weight_at, Tensor(padded), x_at)
    offsets = np.zeros(filters) if bias is None else bias  # As in `gemm`.
    return graph.apply(
        "{0} + {1}", sums.reshape(batch, -1, *positions), offsets.reshape(-1, *[1] * len(lengths))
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
    fill = graph.tensor(np.array(-np.inf if is_maximum else 0)).items.item()
    padded, windows = slide(graph.tensor(x).items, fill, kernel_shape, **attributes)
    terms = padded.ravel()[windows]
    total = graph.reduce("maximum" if is_maximum else "sum", Tensor(terms), [-1])[..., 0]
    if is_maximum:
        return total
    counted = (terms[0, 0] != fill) | bool(count_include_pad)
    return graph.apply("{0} / {1}", total, counted.sum(-1))
