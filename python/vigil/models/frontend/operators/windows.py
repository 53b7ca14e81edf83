"""Convolution and pooling, along any number of axes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...ir.evaluation import Array, identity_of
from ...ir.expressions import INT64, Coordinate, Expression, Literal, Op, select
from ...ir.graph import At, Graph
from ...ir.indices import Index, flatten
from ...ir.tensors import Tensor, Unsupported
from .elementwise import check_types
from .registry import Node, operator
from .views import along, inside, zero

AUTO_PADS = ("", "NOTSET", "SAME_LOWER", "SAME_UPPER", "VALID")


@dataclass(frozen=True)
class Window:
    """How a kernel moves along one axis."""

    length: int
    kernel: int
    stride: int
    dilation: int
    before: int
    after: int
    count: int
    """Of the positions in the result."""

    def source(self, position: Any, tap: Any) -> Any:
        return position * self.stride + tap * self.dilation - self.before

    def sizes(self, counts_padding: bool) -> Array:
        """The number of items in each window. A last one may reach beyond the padding."""
        first, end = (
            (-self.before, self.length + self.after) if counts_padding else (0, self.length)
        )
        starts = self.source(np.arange(self.count), 0)
        taps = [
            np.clip(-((starts - edge) // self.dilation), 0, self.kernel) for edge in (first, end)
        ]
        return np.asarray(taps[1] - taps[0])


def per_axis(given: Sequence[int] | None, count: int, least: int) -> Sequence[int]:
    """By default each is the least that is allowed."""
    if given and (len(given) != count or min(given) < least):
        raise Unsupported(f"it needs {count} numbers of at least {least}, and has {given!s:.80}")
    return given or [least] * count


def windows_of(
    lengths: Sequence[int],
    kernel_shape: Sequence[int],
    *,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    dilations: list[int] | None = None,
    pads: list[int] | None = None,
    strides: list[int] | None = None,
) -> list[Window]:
    rank, windows = len(lengths), []
    widths = per_axis(None if auto_pad == "VALID" else pads, 2 * rank, 0)
    settings = (per_axis(one, rank, 1) for one in (kernel_shape, strides, dilations))
    for axis, (length, kernel, stride, dilation) in enumerate(zip(lengths, *settings, strict=True)):
        span, (before, after) = (kernel - 1) * dilation + 1, widths[axis::rank]
        if "SAME" in auto_pad:
            both = max((-(-length // stride) - 1) * stride + span - length, 0)
            before = both // 2 if auto_pad == "SAME_UPPER" else both - both // 2
            after = both - before
        free = length + before + after - span
        count = free // stride + 1
        # A window does not begin in the padding at the end.
        if ceil_mode and "SAME" not in auto_pad and free % stride:
            count += count * stride < length + before
        if count < 1:
            raise Unsupported(f"its kernel spans {span} items of an axis that has {length}")
        windows.append(Window(length, kernel, stride, dilation, before, after, count))
    return windows


def sources_of(windows: Sequence[Window], positions: At, taps: At) -> list[Index]:
    return [one.source(i, k) for one, i, k in zip(windows, positions, taps, strict=True)]


def check_kernel(x: Tensor, w: Tensor, is_fit: bool, kernel_shape: list[int] | None) -> None:
    check_types(x, w)
    if not is_fit or x.ndim != w.ndim or tuple(kernel_shape or w.shape[2:]) != w.shape[2:]:
        raise Unsupported(f"its kernel of shape {w.shape} does not suit its input or attributes")


def with_bias(node: Node, sums: Tensor, bias: Tensor | None) -> Tensor:
    # Exporters leave out a bias of zeros, and `update` may bring one that has been trained.
    return node.graph.apply(Op.ADD, sums, along(bias or node.zeros(sums.shape[1]), 1, sums.ndim))


def convolution(
    graph: Graph,
    x: Tensor,
    w: Tensor,
    *,
    group: int = 1,
    kernel_shape: list[int] | None = None,
    **attributes: Any,
) -> Tensor:
    (batch, channels, *lengths), (filters, depth, *kernel) = x.shape, w.shape
    check_kernel(x, w, channels == group * depth and filters % group == 0, kernel_shape)
    windows, each = windows_of(lengths, kernel, **attributes), filters // group

    def term(at: At, k: At) -> Expression:
        (row, part, own), taps, channel = at[:3], k[:-1], k[-1]
        sources = sources_of(windows, at[3:], taps)
        item = inside(sources, lengths, x[row, part * depth + channel, *sources], zero(x.dtype))
        return w[part * each + own, channel, *taps] * item

    counts = [one.count for one in windows]
    sums = graph.reduce(Op.ADD, (batch, group, each, *counts), (*kernel, depth), term)
    return sums.reshape(batch, filters, *counts)


@operator("Conv", auto_pad=AUTO_PADS)
def convolve(
    node: Node, x: Tensor, w: Tensor, bias: Tensor | None = None, /, **attributes: Any
) -> Tensor:
    return with_bias(node, convolution(node.graph, x, w, **attributes), bias)


def transposed_windows(
    lengths: Sequence[int],
    kernel_shape: Sequence[int],
    *,
    auto_pad: str = "NOTSET",
    dilations: list[int] | None = None,
    output_padding: list[int] | None = None,
    output_shape: list[int] | None = None,
    pads: list[int] | None = None,
    strides: list[int] | None = None,
) -> list[Window]:
    """Here the kernel moves along the result."""
    rank, windows = len(lengths), []
    widths = per_axis(None if auto_pad == "VALID" else pads, 2 * rank, 0)
    settings = (per_axis(one, rank, 1) for one in (kernel_shape, strides, dilations))
    for axis, (length, kernel, stride, dilation) in enumerate(zip(lengths, *settings, strict=True)):
        extra = per_axis(output_padding, rank, 0)[axis]
        whole = (length - 1) * stride + (kernel - 1) * dilation + 1 + extra
        before, after = widths[axis::rank]
        count = whole - before - after
        if output_shape or "SAME" in auto_pad:
            count = output_shape[axis - rank] if output_shape else min(length * stride, whole)
            both = max(whole - count, 0)
            before = both // 2 if auto_pad == "SAME_UPPER" else both - both // 2
        if count < 1:
            raise Unsupported("its padding leaves nothing of its result")
        windows.append(Window(length, kernel, stride, dilation, before, after, count))
    return windows


@operator("ConvTranspose", auto_pad=AUTO_PADS)
def convolve_transposed(
    node: Node,
    x: Tensor,
    w: Tensor,
    bias: Tensor | None = None,
    /,
    *,
    group: int = 1,
    kernel_shape: list[int] | None = None,
    **attributes: Any,
) -> Tensor:
    """Where the stride divides the kernel, each phase of it is a filter, and no term is wasted."""
    (batch, channels, *lengths), (own_channels, each, *kernel) = x.shape, w.shape
    check_kernel(x, w, channels == own_channels and channels % group == 0, kernel_shape)
    windows = transposed_windows(lengths, kernel, **attributes)
    depth, rank, nothing = channels // group, len(lengths), zero(x.dtype)
    phases = [
        one.stride if one.dilation == 1 and one.kernel % one.stride == 0 else 1 for one in windows
    ]
    axes = list(zip(windows, phases, strict=True))

    def term(at: At, k: At) -> Expression:
        (row, part, own), channel = at[:3], k[-1]
        taps, sources, gaps = [], [], []
        for axis, (one, n) in enumerate(axes):
            taps.append(k[axis] * n + at[3 + axis])
            distance = at[3 + rank + axis] + one.before // n - k[axis] * one.dilation
            sources.append(distance // (one.stride // n))
            gaps.append(distance % (one.stride // n))
        item = inside(sources, lengths, x[row, part * depth + channel, *sources], nothing)
        for gap in gaps:
            item = select(-gap, item, nothing)
        return w[part * depth + channel, own, *taps] * item

    rounds = [-(-(one.count + one.before % n) // n) for one, n in axes]
    terms = (*(one.kernel // n for one, n in axes), depth)
    sums = node.graph.reduce(Op.ADD, (batch, group, each, *phases, *rounds), terms, term)

    def interleaved(row: Index, channel: Index, *at: Index) -> Expression:
        places = [(i + one.before % n, n) for i, (one, n) in zip(at, axes, strict=True)]
        rest = *(i % n for i, n in places), *(i // n for i, n in places)
        return sums[row, channel // each, channel % each, *rest]

    shape = (batch, group * each, *(one.count for one in windows))
    return with_bias(node, Tensor.of(shape, interleaved), bias)


def pooled(graph: Graph, op: Op, x: Tensor, windows: Sequence[Window]) -> Tensor:
    def term(at: At, k: At) -> Expression:
        sources = sources_of(windows, at[2:], k)
        return inside(sources, x.shape[2:], x[*at[:2], *sources], padding)

    padding = Literal(x.dtype, identity_of(op, x.dtype))
    shape = (*x.shape[:2], *(one.count for one in windows))
    return graph.reduce(op, shape, [one.kernel for one in windows], term)


@operator("MaxPool", auto_pad=AUTO_PADS)
def pool_maxima(
    node: Node, x: Tensor, /, *, kernel_shape: list[int], storage_order: int = 0, **attributes: Any
) -> list[Tensor]:
    graph, lengths = node.graph, x.shape[2:]
    windows = windows_of(lengths, kernel_shape, **attributes)
    peaks = pooled(graph, Op.MAXIMUM, x, windows)
    if not node.needs(1):
        return [peaks]

    def position(at: At, k: At) -> Expression:
        sources, order = sources_of(windows, at[2:], k), -1 if storage_order else 1
        flat = flatten((*at[:2], *sources[::order]), (*x.shape[:2], *lengths[::order]))
        item = inside(sources, lengths, x[*at[:2], *sources], peaks[at])
        own = inside(sources, lengths, Coordinate(INT64, flat), Literal(INT64, x.size))
        return Op.WHERE(item < peaks[at], x.size, own)

    return [peaks, graph.reduce(Op.MINIMUM, peaks.shape, kernel_shape, position)]


@operator("AveragePool", auto_pad=AUTO_PADS)
def pool_means(
    node: Node,
    x: Tensor,
    /,
    *,
    kernel_shape: list[int],
    count_include_pad: int = 0,
    **attributes: Any,
) -> Tensor:
    graph = node.graph
    windows = windows_of(x.shape[2:], kernel_shape, **attributes)
    sums, shares = pooled(graph, Op.ADD, x, windows), np.ones(())
    for one in windows:
        sizes = one.sizes(count_include_pad != 0)
        shares = shares[..., None] / np.maximum(sizes[:1] if np.ptp(sizes) == 0 else sizes, 1)
    return graph.apply(Op.MULTIPLY, sums, graph.constant(shares.astype(x.dtype)))


@operator("GlobalLpPool", "LpPool", auto_pad=AUTO_PADS)
def pool_norms(
    node: Node, x: Tensor, /, *, kernel_shape: Sequence[int] = (), p: int = 2, **attributes: Any
) -> Tensor:
    graph = node.graph
    windows = windows_of(x.shape[2:], kernel_shape or x.shape[2:], **attributes)
    sums = pooled(graph, Op.ADD, graph.apply(lambda x: Op.POWER(abs(x), p), x), windows)
    return graph.apply(lambda total: Op.POWER(total, 1 / p), sums)
