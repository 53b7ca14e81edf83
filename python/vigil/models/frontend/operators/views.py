"""Ways to move items about that several operators share."""

from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import TypeVar

import numpy as np

from ...ir.evaluation import Array
from ...ir.expressions import DType, Expression, Literal, Load, select, within
from ...ir.graph import At, Graph
from ...ir.indices import Index, Lookup
from ...ir.tensors import Tensor, Unsupported

Item = TypeVar("Item")


def axis_in(axis: int, ndim: int) -> int:
    if not -ndim <= axis < ndim:
        raise Unsupported(f"it names the axis {axis} of a tensor that has {ndim}")
    return axis % ndim


def replaced(items: Sequence[Item], axis: int, *new: Item) -> tuple[Item, ...]:
    """With any number of items in place of the one at that axis, which is not negative."""
    return (*items[:axis], *new, *items[axis + 1 :])


def zero(dtype: DType) -> Expression:
    return Literal(dtype, 0)


def inside(
    at: Sequence[Index], lengths: Sequence[int], then: Expression, otherwise: Expression
) -> Expression:
    """`then` where each index lies from 0 up to its length."""
    for index, length in zip(reversed(at), reversed(lengths), strict=True):
        then = within(index, length, then, otherwise)
    return then


def padded_to(x: Tensor, length: int, fill: Expression) -> Tensor:
    """At the end of its last axis."""
    return Tensor.of((*x.shape[:-1], length), lambda *at: within(at[-1], x.shape[-1], x[at], fill))


def expanded(x: Tensor, shape: Sequence[int]) -> Tensor:
    return Tensor.of(np.broadcast_shapes(x.shape, tuple(shape)), lambda *at: x.broadcast(at))


def flipped(x: Tensor, axis: int) -> Tensor:
    return x.slice(axis, range(x.shape[axis])[::-1])


def moved(x: Tensor, source: int, target: int) -> Tensor:
    """With that axis in another place."""
    order = list(range(x.ndim))
    order.insert(axis_in(target, x.ndim), order.pop(axis_in(source, x.ndim)))
    return x.transpose(*order)


def along(x: Tensor, axis: int, ndim: int) -> Tensor:
    """A vector, shaped to broadcast along that axis of a tensor with so many."""
    return x.reshape(x.size, *[1] * (ndim - 1 - axis_in(axis, ndim)))


def joined(parts: Sequence[Tensor], axis: int) -> Tensor:
    """As a balanced tree of choices, so that finding an item takes few comparisons."""
    starts = [0, *accumulate(part.shape[axis] for part in parts)]

    def item(at: At, first: int, end: int) -> Expression:
        if end - first == 1:
            return parts[first][replaced(at, axis, at[axis] - starts[first])]
        middle = (first + end) // 2
        return select(at[axis] - starts[middle], item(at, middle, end), item(at, first, middle))

    shape = replaced(parts[0].shape, axis, starts[-1])
    return Tensor.of(shape, lambda *at: item(at, 0, len(parts)))


def stacked(parts: Sequence[Tensor], axis: int = 0) -> Tensor:
    return joined([one.reshape(*one.shape[:axis], 1, *one.shape[axis:]) for one in parts], axis)


def gathered(graph: Graph, x: Tensor, indices: Tensor, axis: int) -> Tensor:
    position, end = graph.positions(indices, x.shape[axis]), axis + indices.ndim
    return graph.build(
        replaced(x.shape, axis, *indices.shape),
        lambda *at: x[*at[:axis], position(at[axis:end]), *at[end:]],
    )


def taken(graph: Graph, x: Tensor, indices: Array, axis: int) -> Tensor:
    """Where a vector of indices only repeats each item, it needs no table."""
    repeats, rest = divmod(len(indices), x.shape[axis])
    if repeats and not rest and (indices == np.arange(len(indices)) // repeats).all():
        shape = replaced(x.shape, axis, len(indices))
        return graph.build(shape, lambda *at: x[replaced(at, axis, at[axis] // repeats)])
    return gathered(graph, x, graph.constant(indices), axis)


def unchecked_positions(graph: Graph, indices: Tensor, length: int) -> Callable[[At], Index]:
    """As `Graph.positions`, for indices of int32 that are certain to lie within the axis."""
    if graph.is_constant(indices.expression):
        return graph.positions(indices, length)
    if not isinstance(indices.expression, Load):
        indices = graph.apply(lambda index: index + 0, indices)

    def position(at: At) -> Index:
        item = indices[at]
        assert isinstance(item, Load)
        return Index.of(Lookup(item.node, item.at, length))

    return position
