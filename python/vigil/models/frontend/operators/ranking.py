"""The positions of the largest and smallest items. Of equal items, the first counts as larger."""

import math

from ...ir.evaluation import identity_of
from ...ir.expressions import (
    INT32,
    INT64,
    Coordinate,
    Expression,
    Literal,
    Op,
    is_float,
)
from ...ir.graph import At, Graph
from ...ir.tensors import Tensor, Unsupported
from ..values import converted
from .elementwise import is_nan
from .normalisations import softmax_axes
from .reductions import reduced
from .registry import Integers, Node, operator
from .views import axis_in, flipped, moved, padded_to, unchecked_positions

MAX_COUNTED = 400
"""The longest axis in which every item is compared with every other."""


def coordinates(shape: tuple[int, ...], axis: int = -1) -> Tensor:
    return Tensor.of(shape, lambda *at: Coordinate(INT32, at[axis]))


def extreme_position(graph: Graph, op: Op, x: Tensor, axis: int, is_last: bool = False) -> Tensor:
    """The axis remains, with a length of one. A NaN counts as the extreme."""
    peak = reduced(graph, op, x, [axis])

    def candidate(x: Expression, peak: Expression, position: Expression) -> Expression:
        is_peak = Op.EQUAL(x, peak) | is_nan(x) if is_float(x.dtype) else Op.EQUAL(x, peak)
        return Op.WHERE(is_peak, position, 0 if is_last else length - 1)

    length = x.shape[axis]
    candidates = graph.apply(candidate, x, peak, coordinates(x.shape, axis))
    return reduced(graph, Op.MAXIMUM if is_last else Op.MINIMUM, candidates, [axis])


@operator("ArgMax", "ArgMin")
def find_extreme(
    node: Node, x: Tensor, /, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0
) -> Tensor:
    op = Op.MAXIMUM if node.operator == "ArgMax" else Op.MINIMUM
    found = extreme_position(node.graph, op, x, axis_in(axis, x.ndim), select_last_index != 0)
    return converted(node.graph, found if keepdims else found.take(axis, 0), INT64)


@operator("Hardmax")
def hardmax(node: Node, x: Tensor, /, *, axis: int | None = None) -> Tensor:
    axes = softmax_axes(node, x, axis)
    rows = x.reshape(*x.shape[: axes.start], -1, *x.shape[axes.stop :])
    found = extreme_position(node.graph, Op.MAXIMUM, rows, axes.start)
    marks = node.graph.apply(
        lambda found, own: Op.EQUAL(found, own).astype(x.dtype),
        found,
        coordinates(rows.shape, axes.start),
    )
    return marks.reshape(*x.shape)


def picked(graph: Graph, x: Tensor, positions: Tensor) -> Tensor:
    """Along the last axis."""
    position = unchecked_positions(graph, positions, x.shape[-1])
    return graph.build(positions.shape, lambda *at: x[*at[:-1], position(at)])


def by_counting(graph: Graph, keys: Tensor, count: int) -> Tensor:
    """An item's rank is the number of those that come before it."""

    def precedes(at: At, k: At) -> Expression:
        own, other = keys[at], keys[*at[:-1], *k]
        is_earlier = Coordinate(INT32, k[0]) < Coordinate(INT32, at[-1])
        return Op.WHERE(is_earlier, other >= own, other > own).astype(INT32)

    def position(at: At, k: At) -> Expression:
        has_rank = Op.EQUAL(ranks[*at[:-1], *k], Coordinate(INT32, at[-1]))
        return Op.WHERE(has_rank, Coordinate(INT32, k[0]), 0)

    ranks = graph.reduce(Op.ADD, keys.shape, keys.shape[-1:], precedes)
    return graph.reduce(Op.MAXIMUM, (*keys.shape[:-1], count), keys.shape[-1:], position)


def with_least(keys: Tensor, length: int) -> Tensor:
    return padded_to(keys, length, Literal(keys.dtype, identity_of(Op.MAXIMUM, keys.dtype)))


def by_blocks(graph: Graph, keys: Tensor, count: int) -> Tensor:
    """The largest items lie in the blocks that have the largest maxima."""
    *outer, length = keys.shape
    width = math.isqrt(length // count)
    blocks = with_least(keys, -(-length // width) * width).reshape(*outer, -1, width)
    chosen = leading(graph, reduced(graph, Op.MAXIMUM, blocks, [-1]).take(-1, 0), count)
    # With the blocks in their own order, the first of equal items is still the first.
    chosen = picked(graph, chosen, leading(graph, graph.apply(lambda i: -i, chosen), count))
    block = unchecked_positions(graph, chosen, blocks.shape[-2])
    shape = (*outer, count, width)
    candidates = graph.build(shape, lambda *at: blocks[*at[:-2], block(at[:-1]), at[-1]])
    origins = graph.build(shape, lambda *at: chosen[at[:-1]] * width + Coordinate(INT32, at[-1]))
    best = leading(graph, candidates.reshape(*outer, -1), count)
    return picked(graph, origins.reshape(*outer, -1), best)


def by_sorting(graph: Graph, keys: Tensor, count: int) -> Tensor:
    """A bitonic network, in which the first comparison of each merge is with the mirror image."""
    *outer, length = keys.shape
    levels = (length - 1).bit_length()
    keys = with_least(keys, 1 << levels)
    positions = coordinates(keys.shape)
    for level in range(levels):
        for gap in reversed(range(level + 1)):
            own = [one.reshape(*outer, -1, 2, 1 << gap) for one in (keys, positions)]
            other = [flipped(flipped(one, -1) if gap == level else one, -2) for one in own]
            stays = graph.apply(
                lambda a, i, b, j, side: Op.EQUAL(
                    Op.WHERE(i < j, a >= b, a > b), Op.EQUAL(side, 0)
                ),
                *own,
                *other,
                coordinates(own[0].shape, -2),
            )
            keys, positions = (
                graph.apply(Op.WHERE, stays, *pair).reshape(*outer, -1)
                for pair in zip(own, other, strict=True)
            )
    return positions.slice(-1, range(count))


def leading(graph: Graph, keys: Tensor, count: int) -> Tensor:
    """The positions along the last axis of so many of the largest keys, none of which is NaN."""
    if count == 1:
        return extreme_position(graph, Op.MAXIMUM, keys, keys.ndim - 1)
    if keys.shape[-1] <= MAX_COUNTED:
        return by_counting(graph, keys, count)
    if count <= MAX_COUNTED // 4:
        return by_blocks(graph, keys, count)
    return by_sorting(graph, keys, count)


@operator("TopK")
def top(
    node: Node, x: Tensor, /, k: Integers, *, axis: int = -1, largest: int = 1, sorted: int = 1
) -> list[Tensor]:
    def key(x: Expression) -> Expression:
        if is_float(x.dtype):
            ordered = Op.WHERE(is_nan(x), math.inf, x)
            return ordered if largest else -ordered
        # This mirrors the whole range of an integer, where negating the least would overflow.
        return x if largest else (identity_of(Op.MINIMUM, x.dtype) if is_unsigned else -1) - x

    graph, rows, is_unsigned = node.graph, moved(x, axis, -1), x.dtype.kind == "u"
    (count,) = node.integers(k, "its k")
    if not 0 <= count <= rows.shape[-1]:
        raise Unsupported(f"it takes {count} of {rows.shape[-1]} items")
    positions = leading(graph, graph.apply(key, rows), count)
    results = picked(graph, rows, positions), converted(graph, positions, INT64)
    return [moved(one, -1, axis) for one in results]
