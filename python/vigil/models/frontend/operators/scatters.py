"""Operators that write items at indices. Each item of the result looks for its own update."""

from collections.abc import Callable, Sequence
from math import prod

import numpy as np

from ...ir.evaluation import Array, identity_of
from ...ir.expressions import INT32, INT64, Coordinate, Expression, Literal, Op, is_float
from ...ir.graph import MAX_ITEMS, At, Graph, strides_in
from ...ir.indices import Index, flatten, total
from ...ir.tensors import Tensor, Unsupported
from .gathers import check_fits
from .registry import Node, operator
from .views import axis_in, inside, moved, replaced, unchecked_positions

COMBINATIONS = {"add": Op.ADD, "max": Op.MAXIMUM, "min": Op.MINIMUM, "mul": Op.MULTIPLY}
REDUCTIONS = (*COMBINATIONS, "mean", "none")


def combined(reduction: str, old: Expression, new: Expression) -> Expression:
    return new if reduction == "none" else COMBINATIONS[reduction](old, new)


def average(sums: Expression, terms: Expression) -> Expression:
    """Integers are rounded down."""
    if is_float(sums.dtype):
        return sums / terms
    return sums / terms - (Op.REMAINDER(sums, terms) < 0).astype(sums.dtype)


def at_constants(graph: Graph, x: Tensor, targets: Sequence[Array], updates: Tensor) -> Tensor:
    """Each of the targets has the updates' coordinates along one of the first axes of `x`.

    Updates that fill a box in a regular order give a view, and any others need a table.
    """
    depth, counts = len(targets), targets[0].shape
    lengths = x.shape[:depth]
    if any(((one < -n) | (one >= n)).any() for one, n in zip(targets, lengths, strict=True)):
        raise Unsupported(f"it has an index outside the shape {x.shape}")
    targets = [one % n for one, n in zip(targets, lengths, strict=True)]
    sources = np.full(lengths, -1, np.int32)
    sources[*targets] = np.arange(prod(counts)).reshape(counts)
    corner = [int(one.min()) for one in targets]
    box = sources[*(slice(one.min(), one.max() + 1) for one in targets)]
    origins = np.unravel_index(box, counts) if box.min() >= 0 else ()
    strides = [found for one in origins if (found := strides_in(one)) is not None]
    if len(strides) == len(counts):

        def item(*at: Index) -> Expression:
            own = [i - first for i, first in zip(at, corner, strict=False)]
            source = (
                total(zip(own, steps, strict=True), int(one.flat[0]))
                for one, steps in zip(origins, strides, strict=True)
            )
            return inside(own, box.shape, updates[*source, *at[depth:]], x[at])

        return graph.build(x.shape, item)
    is_set, slices = graph.constant(sources >= 0), updates.reshape(-1, *x.shape[depth:])
    source = graph.positions(graph.constant(sources.clip(min=0)), prod(counts))
    return graph.build(
        x.shape,
        lambda *at: Op.WHERE(is_set[at[:depth]], slices[source(at[:depth]), *at[depth:]], x[at]),
    )


def by_search(
    graph: Graph,
    x: Tensor,
    depth: int,
    count: int,
    hits: Callable[[At, Index], Expression],
    update: Callable[[At, Index], Expression],
    reduction: str,
) -> Tensor:
    """`hits(at, k)` tells whether update `k` is for the item, and reads `depth` coordinates."""
    if (work := count * (prod(x.shape[:depth]) if reduction == "none" else x.size)) > MAX_ITEMS:
        raise Unsupported(f"it compares {work:,} positions, and the limit is {MAX_ITEMS:,}")
    if reduction == "mean":
        sums = by_search(graph, x, depth, count, hits, update, "add")
        ones = Tensor(x.shape, Literal(x.dtype, 1))
        terms = by_search(graph, ones, depth, count, hits, lambda *_: ones.expression, "add")
        return graph.apply(average, sums, terms)
    if count == 1:
        return graph.build(
            x.shape,
            lambda *at: Op.WHERE(
                hits(at, Index()), combined(reduction, x[at], update(at, Index())), x[at]
            ),
        )
    if reduction != "none":
        op = COMBINATIONS[reduction]
        nothing = Literal(x.dtype, identity_of(op, x.dtype))
        changes = graph.reduce(
            op, x.shape, [count], lambda at, k: Op.WHERE(hits(at, *k), update(at, *k), nothing)
        )
        return graph.apply(op, x, changes)
    last = graph.reduce(
        Op.MAXIMUM,
        x.shape[:depth],
        [count],
        lambda at, k: Op.WHERE(hits(at, *k), Coordinate(INT32, *k), -1),
    )
    source = unchecked_positions(graph, graph.apply(lambda k: Op.MAXIMUM(k, 0), last), count)
    return graph.build(
        x.shape, lambda *at: Op.WHERE(last[at[:depth]] >= 0, update(at, source(at[:depth])), x[at])
    )


def are_equal(a: Index, b: Index) -> Expression:
    return Op.EQUAL(Coordinate(INT32, a), Coordinate(INT32, b))


@operator("ScatterND", reduction=REDUCTIONS)
def scatter_slices(
    node: Node, x: Tensor, indices: Tensor, updates: Tensor, /, *, reduction: str = "none"
) -> Tensor:
    graph, depth = node.graph, indices.shape[-1]
    if updates.size == 0:
        return x
    rows = indices.reshape(-1, depth)
    slices = updates.reshape(rows.shape[0], *x.shape[depth:])
    if reduction == "none" and (known := graph.value_of(indices)) is not None:
        targets = np.moveaxis(np.atleast_2d(known), -1, 0)
        own = updates.reshape(*targets.shape[1:], *x.shape[depth:])
        return at_constants(graph, x, list(targets), own)
    positions = [graph.positions(rows.take(1, i), x.shape[i]) for i in range(depth)]

    def hits(at: At, k: Index) -> Expression:
        target = [position([k]) for position in positions]
        return are_equal(flatten(at[:depth], x.shape[:depth]), flatten(target, x.shape[:depth]))

    return by_search(
        graph, x, depth, rows.shape[0], hits, lambda at, k: slices[k, *at[depth:]], reduction
    )


@operator("Scatter", "ScatterElements", reduction=REDUCTIONS)
def scatter_items(
    node: Node,
    x: Tensor,
    indices: Tensor,
    updates: Tensor,
    /,
    *,
    axis: int = 0,
    reduction: str = "none",
) -> Tensor:
    graph = node.graph
    check_fits(x, indices, axis := axis_in(axis, x.ndim))
    if indices.shape != updates.shape:
        raise Unsupported(f"it has {indices.shape} indices for {updates.shape} updates")
    if updates.size == 0:
        return x
    if reduction == "none" and (known := graph.value_of(indices)) is not None:
        targets = np.indices(known.shape)
        targets[axis] = known
        return at_constants(graph, x, list(targets), updates)
    position = graph.positions(indices, x.shape[axis])
    covered = replaced(indices.shape, axis, x.shape[axis])
    changed = by_search(
        graph,
        Tensor.of(covered, lambda *at: x[at]),
        x.ndim,
        indices.shape[axis],
        lambda at, k: are_equal(at[axis], position(replaced(at, axis, k))),
        lambda at, k: updates[replaced(at, axis, k)],
        reduction,
    )
    return graph.build(x.shape, lambda *at: inside(at, covered, changed[at], x[at]))


@operator("TensorScatter", mode=("circular", "linear"))
def write_cache(
    node: Node,
    cache: Tensor,
    update: Tensor,
    starts: Tensor | None = None,
    /,
    *,
    axis: int = -2,
    mode: str = "linear",
) -> Tensor:
    graph = node.graph
    old, new = moved(cache, axis, 1), moved(update, axis, 1)
    (batch, length), count = old.shape[:2], new.shape[1]
    if count > length or replaced(old.shape, 1) != replaced(new.shape, 1):
        raise Unsupported(f"its update of shape {update.shape} does not suit {cache.shape}")
    first = starts or graph.constant(np.zeros(batch, np.int64))
    if starts is not None:
        last = identity_of(Op.MINIMUM, INT64) if mode == "circular" else length - count
        graph.require(graph.apply(lambda start: (start >= 0) & (start <= last), starts))
    # Counting round the end also puts the positions before the start beyond the update.
    offsets = graph.build(
        (batch, length),
        lambda row, i: Op.REMAINDER(
            Coordinate(INT64, i + length) - Op.REMAINDER(first[row], length), length
        ).astype(INT32),
    )
    source = unchecked_positions(
        graph, graph.apply(lambda k: Op.MINIMUM(k, count - 1), offsets), count
    )
    written = graph.build(
        old.shape,
        lambda *at: Op.WHERE(
            offsets[at[:2]] < count, new[replaced(at, 1, source(at[:2]))], old[at]
        ),
    )
    return moved(written, 1, axis)
