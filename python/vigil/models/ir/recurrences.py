"""A recurrent cell over a sequence: in registers where its weights fit, and otherwise as a loop."""

from collections.abc import Callable, Sequence
from typing import Any

from .expressions import FLOAT, Argument, Op, select
from .graph import Graph
from .indices import Index, Variable, axes_of, indices_of
from .nodes import Mutable, Recurrence
from .tensors import Tensor

Cell = Callable[[Callable[..., Any], Sequence[Any], Sequence[Any], Sequence[Any]], Sequence[Any]]
"""`cell(apply, sums, inputs, carried)` returns the next carried values.

It computes only through `apply(formula, *values)`, because the values may be tensors or items.
"""

# A block of 256 threads has 255 registers for each, and a cell needs some too.
MAX_UNITS = 256
MAX_WEIGHTS = 256 * 192


def fits_registers(gates: int, units: int) -> bool:
    lanes = 2 if units <= MAX_UNITS // 2 else 1
    return units <= MAX_UNITS and 256 * gates * -(-units // (4 * lanes)) * 4 <= MAX_WEIGHTS


def recur(
    graph: Graph, weights: Tensor, inputs: Tensor, initial: Sequence[Tensor], cell: Cell
) -> tuple[Tensor, list[Tensor]]:
    """Returns the first carried value after each step, and the last of them all.

    The weights are (direction, gate, unit, unit), and multiply the first carried value. The inputs
    are (step, direction, batch, input, unit), and each carried value (direction, batch, unit).
    There are one or two directions, and each takes its steps in the order given.
    """
    directions, gates, units, _ = weights.shape
    steps, _, batch, count, _ = inputs.shape
    if steps > 1 and fits_registers(gates, units):
        return in_registers(graph, weights, inputs, initial, cell)

    def body(step: Index, carried: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        following: list[Tensor] = []
        for direction in range(directions):
            own, matrix = carried[direction::directions], weights.take(0, direction)
            sums = product(graph, matrix, own[0])
            given = inputs.take(0, step).take(0, direction)
            following += cell(
                graph.apply,
                [sums.take(1, gate) for gate in range(gates)],
                [given.take(1, one) for one in range(count)],
                own,
            )
        parts = len(initial)
        by_part = [one for part in range(parts) for one in following[part::parts]]
        return by_part, by_part[:directions]

    first = [one.take(0, direction) for one in initial for direction in range(directions)]
    last, history = graph.loop(steps, first, body)
    finals = [
        by_direction(graph, last[part : part + directions])
        for part in range(0, len(last), directions)
    ]
    return by_direction(graph, history).transpose(1, 0, 2, 3), finals


def product(graph: Graph, matrix: Tensor, hidden: Tensor) -> Tensor:
    """Of (gate, unit, unit) and (batch, unit), as (batch, gate, unit)."""
    return graph.reduce(
        Op.ADD,
        (hidden.shape[0], *matrix.shape[:2]),
        matrix.shape[2:],
        lambda at, k: matrix[*at[1:], *k] * hidden[at[0], *k],
    )


def by_direction(graph: Graph, parts: Sequence[Tensor]) -> Tensor:
    return graph.build(
        (len(parts), *parts[0].shape),
        lambda direction, *at: select(direction - 1, parts[-1][at], parts[0][at]),
    )


def in_registers(
    graph: Graph, weights: Tensor, inputs: Tensor, initial: Sequence[Tensor], cell: Cell
) -> tuple[Tensor, list[Tensor]]:
    shape, dtype = initial[0].shape, inputs.dtype
    gates, count = weights.shape[1], inputs.shape[3]
    direction, sequence, unit = indices_of(axes_of(shape))
    step, term = Variable("step", inputs.shape[0]), Variable("k0", shape[2])
    given = [Argument(FLOAT, i) for i in range(gates + count + len(initial))]
    parts = (
        tuple(weights[direction, gate, unit, Index.of(term)] for gate in range(gates)),
        tuple(inputs[Index.of(step), direction, sequence, one, unit] for one in range(count)),
        tuple(one.expression for one in initial),
        tuple(
            cell(
                lambda formula, *values: formula(*values),
                given[:gates],
                given[gates : gates + count],
                given[gates + count :],
            )
        ),
    )
    depth = max(graph.depth_of(one) for part in parts for one in part)
    history = graph.add(Mutable, (step.extent, *shape), dtype, depth=depth)
    finals = [graph.add(Mutable, shape, dtype, depth=depth) for _ in initial]
    numbers = history.number, tuple(one.number for one in finals)
    graph.add(Recurrence, shape, dtype, step, term, *parts, *numbers)
    return graph.tensor_of(history), [graph.tensor_of(one) for one in finals]
