"""Sums and extremes along axes."""

import math
from collections.abc import Iterable

from ...ir.expressions import FLOAT, Expression, Op, is_float, select
from ...ir.graph import At, Graph
from ...ir.tensors import Tensor
from ..values import converted
from .elementwise import Formula
from .registry import Integers, Node, operator
from .views import axis_in, flipped, moved, padded_to, zero

# Each running sum of a short axis is summed on its own. A longer axis is cut into blocks.
MAX_DIRECT_SUM = 64
SUM_BLOCK = 32


def square(x: Expression) -> Expression:
    return x * x


def in_floats(op: Op) -> Formula:
    return lambda x: op(x.astype(FLOAT)).astype(x.dtype)


# The formula for each term, how terms are combined, and the formula for the result.
REDUCTIONS: dict[str, tuple[Formula | None, Op, Formula | None]] = {
    "ReduceL1": (Op.ABS, Op.ADD, None),
    "ReduceL2": (square, Op.ADD, in_floats(Op.SQRT)),
    "ReduceLogSum": (None, Op.ADD, in_floats(Op.LOG)),
    "ReduceMax": (None, Op.MAXIMUM, None),
    "ReduceMin": (None, Op.MINIMUM, None),
    "ReduceProd": (None, Op.MULTIPLY, None),
    "ReduceSum": (None, Op.ADD, None),
    "ReduceSumSquare": (square, Op.ADD, None),
}


def reduced(graph: Graph, op: Op, x: Tensor, axes: Iterable[int]) -> Tensor:
    """Those axes remain, with a length of one."""
    over = sorted({axis_in(axis, x.ndim) for axis in axes})

    def term(at: At, k: At) -> Expression:
        return x[[k[over.index(axis)] if axis in over else at[axis] for axis in range(x.ndim)]]

    shape = [1 if axis in over else length for axis, length in enumerate(x.shape)]
    return graph.reduce(op, shape, [x.shape[axis] for axis in over], term)


def mean(graph: Graph, x: Tensor, axes: Iterable[int]) -> Tensor:
    total = reduced(graph, Op.ADD, x, axes)
    count = x.size // max(total.size, 1)
    if count and is_float(x.dtype):
        return graph.apply(lambda total: total * (1 / count), total)
    return graph.apply(lambda total: total / count, total)


def shifted_exponentials(
    graph: Graph, x: Tensor, peak: Tensor, axes: Iterable[int]
) -> tuple[Tensor, Tensor]:
    """The exponentials of the items less their peak, and the sum of those."""
    powers = graph.apply(lambda x, peak: Op.EXP(x - peak), x, peak)
    return powers, reduced(graph, Op.ADD, powers, axes)


def log_sum_exp(graph: Graph, x: Tensor, axes: list[int]) -> Tensor:
    # An infinite peak would turn a sum that is infinite or zero into NaN.
    largest = reduced(graph, Op.MAXIMUM, x, axes)
    peak = graph.apply(lambda x: Op.WHERE(abs(x) < math.inf, x, 0), largest)
    total = shifted_exponentials(graph, x, peak, axes)[1]
    return graph.apply(lambda peak, total: peak + Op.LOG(total), peak, total)


@operator(*REDUCTIONS, "ReduceLogSumExp", "ReduceMean")
def reduce(
    node: Node,
    x: Tensor,
    /,
    axes: Integers | None = None,
    *,
    keepdims: int = 1,
    noop_with_empty_axes: int = 0,
) -> Tensor:
    graph = node.graph
    over = [axis_in(axis, x.ndim) for axis in node.integers(axes, "its axes")]
    over = over or ([] if noop_with_empty_axes else list(range(x.ndim)))
    if node.operator == "ReduceMean":
        result = mean(graph, x, over)
    elif node.operator == "ReduceLogSumExp":
        result = converted(graph, log_sum_exp(graph, converted(graph, x, FLOAT), over), x.dtype)
    else:
        before, op, after = REDUCTIONS[node.operator]
        result = reduced(graph, op, graph.apply(before, x) if before else x, over)
        result = graph.apply(after, result) if after else result
    kept = (length for axis, length in enumerate(x.shape) if axis not in over)
    return result if keepdims else result.reshape(*kept)


@operator("GlobalAveragePool", "GlobalMaxPool")
def pool(node: Node, x: Tensor, /) -> Tensor:
    if node.operator == "GlobalMaxPool":
        return reduced(node.graph, Op.MAXIMUM, x, range(2, x.ndim))
    return mean(node.graph, x, range(2, x.ndim))


def running_sums(graph: Graph, x: Tensor, exclusive: int) -> Tensor:
    """Along the last axis."""
    *outer, length = x.shape
    if length <= MAX_DIRECT_SUM:
        return graph.reduce(
            Op.ADD,
            x.shape,
            [length],
            lambda at, k: select(at[-1] - k[0] - exclusive, x[*at[:-1], *k], zero(x.dtype)),
        )
    count = -(-length // SUM_BLOCK)
    blocks = padded_to(x, count * SUM_BLOCK, zero(x.dtype)).reshape(*outer, count, SUM_BLOCK)
    earlier = running_sums(graph, reduced(graph, Op.ADD, blocks, [-1]).take(-1, 0), 1)
    own = running_sums(graph, blocks, exclusive)
    sums = graph.apply(Op.ADD, own, earlier.reshape(*outer, count, 1))
    return sums.reshape(*outer, count * SUM_BLOCK).slice(-1, range(length))


@operator("CumSum")
def accumulate(
    node: Node, x: Tensor, given_axis: Tensor, /, *, exclusive: int = 0, reverse: int = 0
) -> Tensor:
    (axis,) = node.integers(given_axis, "its axis")
    rows = moved(x, axis, -1)
    sums = running_sums(node.graph, flipped(rows, -1) if reverse else rows, int(exclusive != 0))
    return moved(flipped(sums, -1) if reverse else sums, -1, axis)
