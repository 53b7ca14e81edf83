"""Operators that only move items about, which gives views and costs nothing."""

from itertools import accumulate
from math import prod
from typing import Any

import numpy as np

from ...ir.expressions import INT64, Coordinate, Literal, Op, select
from ...ir.graph import check_size
from ...ir.tensors import Tensor, Unsupported
from .counters import slice_at_counter
from .elementwise import check_types
from .registry import Integers, Node, operator
from .views import axis_in, expanded, inside, joined, replaced, taken, zero


@operator("Identity")
def identity(node: Node, x: Tensor, /) -> Tensor:
    return x


@operator("Expand")
def expand(node: Node, x: Tensor, shape: Tensor, /) -> Tensor:
    check_size(lengths := node.integers(shape, "its shape"))
    check_size((result := expanded(x, lengths)).shape)
    return result


@operator("Flatten")
def flatten(node: Node, x: Tensor, /, *, axis: int = 1) -> Tensor:
    return x.reshape(prod(x.shape[:axis]), prod(x.shape[axis:]))


@operator("Reshape")
def reshape(node: Node, x: Tensor, shape: Tensor, /, *, allowzero: int = 0) -> Tensor:
    lengths = node.integers(shape, "its shape")
    return x.reshape(*(n if n or allowzero else x.shape[i] for i, n in enumerate(lengths)))


@operator("Squeeze")
def squeeze(node: Node, x: Tensor, /, axes: Integers | None = None) -> Tensor:
    dropped = tuple(node.integers(axes, "its axes")) or None
    return x.reshape(*np.broadcast_to(False, x.shape).squeeze(dropped).shape)


@operator("Unsqueeze")
def unsqueeze(node: Node, x: Tensor, /, axes: Integers) -> Tensor:
    added = tuple(node.integers(axes, "its axes"))
    return x.reshape(*np.expand_dims(np.broadcast_to(False, x.shape), added).shape)


@operator("Transpose")
def transpose(node: Node, x: Tensor, /, *, perm: list[int] | None = None) -> Tensor:
    return x.transpose(*(perm or reversed(range(x.ndim))))


@operator("Slice")
def cut(
    node: Node,
    x: Tensor,
    /,
    starts: Integers,
    ends: Integers,
    axes: Integers | None = None,
    steps: Tensor | None = None,
) -> Tensor:
    strides, along = node.integers(steps, "its steps"), node.integers(axes, "its axes")
    if isinstance(starts, Tensor) and isinstance(ends, Tensor) and strides in ([], [1]):
        axis = axis_in(along[0] if along else 0, x.ndim)
        if moving := slice_at_counter(node, x, starts, ends, axis):
            return moving
    firsts = node.integers(starts, "its starts")
    for start, end, axis, step in zip(
        firsts,
        node.integers(ends, "its ends"),
        along or range(len(firsts)),
        strides or [1] * len(firsts),
        strict=True,
    ):
        # Going backwards from before the first item, ONNX takes that item and Python none.
        length = x.shape[axis]
        x = x.slice(axis, range(length)[max(start, -length) : end : step])
    return x


@operator("Split")
def divide(
    node: Node, x: Tensor, /, split: Integers | None = None, *, axis: int = 0, num_outputs: int = 0
) -> list[Tensor]:
    length, count = x.shape[axis], len(node.outputs)
    sizes = node.integers(split, "its sizes")
    if sizes and ((sum(sizes), len(sizes)) != (length, count) or min(sizes) < 0):
        raise Unsupported(f"it splits {length} items into {count} outputs of the sizes {sizes}")
    ends = [0, *accumulate(sizes or [-(-length // count)] * count)]
    return [x.slice(axis, range(length)[ends[i] : ends[i + 1]]) for i in range(count)]


@operator("Concat")
def concatenate(node: Node, /, *inputs: Tensor, axis: int) -> Tensor:
    # Exporters give an empty part any shape.
    parts = [part for part in inputs if part.size] or inputs
    axis = axis_in(axis, parts[0].ndim)
    check_types(*parts)
    if len({replaced(part.shape, axis, 0) for part in parts}) > 1:
        raise Unsupported(f"it joins the shapes {[part.shape for part in parts]!s:.200}")
    check_size((result := joined(parts, axis)).shape)
    return result


@operator("Tile")
def tile(node: Node, x: Tensor, repeats: Tensor, /) -> Tensor:
    counts = node.integers(repeats, "its repeats")
    return node.graph.build(
        [length * count for length, count in zip(x.shape, counts, strict=True)],
        lambda *at: x[[i % max(length, 1) for i, length in zip(at, x.shape, strict=True)]],
    )


@operator("Pad", mode=("constant", "edge", "reflect", "wrap"))
def pad(
    node: Node,
    x: Tensor,
    /,
    pads: Integers,
    fill: Tensor | None = None,
    axes: Tensor | None = None,
    *,
    mode: Any = "constant",
    value: float = 0,
) -> Tensor:
    widths = np.zeros((x.ndim, 2), int)
    given = np.array(node.integers(pads, "its padding"), int).reshape(2, -1).T
    widths[slice(None) if axes is None else node.integers(axes, "its axes")] = given
    check_size(shape := (x.shape + widths.sum(1)).tolist())
    if min(shape, default=0) < 0:
        raise Unsupported(f"it cuts more than there is of the shape {x.shape}")
    if mode == "constant":
        filler = fill.reshape().expression if fill and fill.size else Literal(x.dtype, value)

        def item(*at: Any) -> Any:
            own = [i - before for i, before in zip(at, widths[:, 0].tolist(), strict=True)]
            return inside(own, x.shape, x[own], filler) if x.size else filler

        return node.graph.build(shape, item)
    for axis, (before, after) in enumerate(widths.tolist()):
        if before or after:
            kept = np.arange(max(-before, 0), x.shape[axis] + min(after, 0))
            x = taken(node.graph, x, np.pad(kept, (max(before, 0), max(after, 0)), mode), axis)
    return x


@operator("DepthToSpace", mode=("CRD", "DCR"))
def depth_to_space(node: Node, x: Tensor, /, *, blocksize: int, mode: str = "DCR") -> Tensor:
    batch, _, height, width = x.shape
    if mode == "DCR":
        blocks = x.reshape(batch, blocksize, blocksize, -1, height, width)
    else:
        blocks = x.reshape(batch, -1, blocksize, blocksize, height, width)
    blocks = blocks.transpose(*((0, 3, 4, 1, 5, 2) if mode == "DCR" else (0, 1, 4, 2, 5, 3)))
    return blocks.reshape(batch, -1, height * blocksize, width * blocksize)


@operator("SpaceToDepth", mode=("CRD", "DCR"))
def space_to_depth(node: Node, x: Tensor, /, *, blocksize: int, mode: str = "DCR") -> Tensor:
    batch, channels, height, width = x.shape
    rows, columns = height // blocksize, width // blocksize
    blocks = x.reshape(batch, channels, rows, blocksize, columns, blocksize)
    blocks = blocks.transpose(*((0, 3, 5, 1, 2, 4) if mode == "DCR" else (0, 1, 3, 5, 2, 4)))
    return blocks.reshape(batch, -1, rows, columns)


@operator("Trilu")
def triangle(node: Node, x: Tensor, k: Tensor | None = None, /, *, upper: int = 1) -> Tensor:
    graph, sign, nothing = node.graph, 1 if upper else -1, zero(x.dtype)
    if k is not None and graph.value_of(k) is None:
        diagonals = Tensor.of(x.shape, lambda *at: Coordinate(INT64, at[-1] - at[-2]))
        return graph.apply(
            lambda x, own, k: Op.WHERE(own >= k if upper else own <= k, x, nothing), x, diagonals, k
        )
    (first,) = node.integers(k, "its diagonal") or [0]
    return graph.build(
        x.shape, lambda *at: select((at[-1] - at[-2] - first) * sign, x[at], nothing)
    )
