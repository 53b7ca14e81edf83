"""The nodes of a program. Their expressions are written in the variables `axes_of(shape)`."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import prod
from typing import Any, Self

from numpy.typing import NDArray

from .expressions import DType, Expression, Load, Op, nodes_in
from .indices import Index, Variable, axes_of, indices_of
from .trees import Capacity, Trees

Change = Callable[[Expression], Expression]


@dataclass(frozen=True, eq=False)
class Node:
    number: int
    shape: tuple[int, ...]
    dtype: DType

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def axes(self) -> tuple[Variable, ...]:
        return axes_of(self.shape)

    @property
    def whole(self) -> Load:
        return Load(self.dtype, self.number, indices_of(self.axes))

    @property
    def expressions(self) -> tuple[Expression, ...]:
        return ()

    @property
    def reads(self) -> list[int]:
        return [number for expression in self.expressions for number in nodes_in(expression)]

    @property
    def writes(self) -> tuple[int, ...]:
        """The other nodes whose items it sets."""
        return ()

    def changed(self, change: Change) -> Self:
        """With that change in each of its expressions."""
        return self


@dataclass(frozen=True, eq=False)
class Input(Node):
    position: int


@dataclass(frozen=True, eq=False)
class Output(Node):
    position: int


@dataclass(frozen=True, eq=False)
class State(Node):
    """It keeps its items from one request to the next."""

    position: int


@dataclass(frozen=True, eq=False)
class Constant(Node):
    values: NDArray[Any]


@dataclass(frozen=True, eq=False)
class Mutable(Node):
    """What a loop carries from step to step, or collects of its steps."""


@dataclass(frozen=True, eq=False)
class Computed(Node):
    expression: Expression

    @property
    def expressions(self) -> tuple[Expression, ...]:
        return (self.expression,)

    def changed(self, change: Change) -> Self:
        return replace(self, expression=change(self.expression))


@dataclass(frozen=True, eq=False)
class Map(Computed):
    """Each item is the expression at its coordinates."""


@dataclass(frozen=True, eq=False)
class Reduce(Computed):
    """Each item combines the expression over the variables `terms`. A product is a sum of these."""

    op: Op
    terms: tuple[Variable, ...]


@dataclass(frozen=True, eq=False)
class Store(Computed):
    """Writes the expression to an output, a state or a mutable node."""

    target: int
    leading: tuple[Index, ...] = ()
    """The target's coordinates before those of this node's shape."""

    @property
    def writes(self) -> tuple[int, ...]:
        return (self.target,)


@dataclass(frozen=True, eq=False)
class Fail(Computed):
    """Fails the request if the expression is true. Nothing else depends on that."""


@dataclass(frozen=True, eq=False)
class LoopStart(Node):
    """The nodes up to its `LoopEnd` run once for each value of `step`."""

    step: Variable


@dataclass(frozen=True, eq=False)
class LoopEnd(Node):
    start: int


@dataclass(frozen=True, eq=False)
class Recurrence(Node):
    """A loop whose weights fit in a block's registers. Its shape is (direction, batch, unit).

    The cell's arguments are each gate's product with the first carried value, the inputs of the
    step, and the carried values. It gives the next carried values.
    """

    step: Variable
    term: Variable
    weights: tuple[Expression, ...]
    inputs: tuple[Expression, ...]
    initial: tuple[Expression, ...]
    cell: tuple[Expression, ...]
    history: int | None
    """It gets the first carried value after each step."""
    finals: tuple[int, ...]

    @property
    def gates(self) -> int:
        return len(self.weights)

    @property
    def expressions(self) -> tuple[Expression, ...]:
        return (*self.weights, *self.inputs, *self.initial, *self.cell)

    @property
    def writes(self) -> tuple[int, ...]:
        return self.finals if self.history is None else (self.history, *self.finals)

    def changed(self, change: Change) -> Self:
        return replace(
            self,
            weights=tuple(map(change, self.weights)),
            inputs=tuple(map(change, self.inputs)),
            initial=tuple(map(change, self.initial)),
            cell=tuple(map(change, self.cell)),
        )


@dataclass(frozen=True, eq=False)
class Forest(Node):
    """Its shape is (row, output). Each item is the sum of the trees of that output for that row."""

    rows: Expression
    """It is written in `axes_of((rows, features))`."""
    features: int
    trees: Trees
    capacity: Capacity | None = None
    """It is set before the passes run."""

    @property
    def expressions(self) -> tuple[Expression, ...]:
        return (self.rows,)

    def changed(self, change: Change) -> Self:
        return replace(self, rows=change(self.rows))


Program = dict[int, Node]
"""By number, in the order in which they run."""
