"""Keeps a loop's counters as coordinates, so that what they index stays a view."""

import numpy as np

from ...ir.expressions import Coordinate, DType
from ...ir.indices import Index
from ...ir.tensors import Tensor
from .registry import Node
from .views import replaced


def counter(index: Index, shape: tuple[int, ...], dtype: DType) -> Tensor | None:
    """It is `None` unless the type, and a coordinate, can hold every value of the index."""
    fits = dtype.kind == "i" and dtype.itemsize >= 4 and max(-index.low, index.high) < 1 << 31
    return Tensor(shape, Coordinate(dtype, index)) if fits else None


def counted_by(x: Tensor) -> Index | None:
    """The index that a counter stands for."""
    return x.expression.index if x.size == 1 and isinstance(x.expression, Coordinate) else None


def index_of(node: Node, x: Tensor) -> Index | None:
    """Of a counter, or of one constant integer."""
    if (index := counted_by(x)) is not None or x.size != 1:
        return index
    known = node.graph.value_of(x)
    return None if known is None else Index(known.item())


def counter_arithmetic(node: Node, a: Tensor, b: Tensor) -> Tensor | None:
    """A sum, a difference or a product, if it is a counter too."""
    if counted_by(a) is None and counted_by(b) is None:
        return None
    left, right = index_of(node, a), index_of(node, b)
    if left is None or right is None or (node.operator == "Mul" and left.terms and right.terms):
        return None
    if node.operator == "Mul":
        index = left * right.constant if left.terms else right * left.constant
    else:
        index = left + right if node.operator == "Add" else left - right
    return counter(index, np.broadcast_shapes(a.shape, b.shape), a.dtype)


def slice_at_counter(node: Node, x: Tensor, start: Tensor, end: Tensor, axis: int) -> Tensor | None:
    """If the slice moves from step to step, keeps its length, and never leaves the axis."""
    first, last = counted_by(start), counted_by(end)
    if first is None or last is None or (length := last - first).terms or length.constant < 1:
        return None
    if first.low < 0 or last.high > x.shape[axis]:
        return None
    return Tensor.of(
        replaced(x.shape, axis, length.constant),
        lambda *at: x[replaced(at, axis, at[axis] + first)],
    )
