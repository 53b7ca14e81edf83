"""Typed arithmetic on single items."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

import numpy as np

from .indices import Index, Lookup, Values, Variable

DType = np.dtype[Any]

BOOL, INT32, INT64 = np.dtype(bool), np.dtype(np.int32), np.dtype(np.int64)
HALF, FLOAT = np.dtype(np.float16), np.dtype(np.float32)


def is_float(dtype: DType) -> bool:
    return dtype.kind not in "biu"


def computed_as(dtype: DType) -> DType:
    """Integers and truth values are exact, and every other type is computed in float32."""
    return FLOAT if is_float(dtype) else dtype


class Op(Enum):
    ABS = auto()
    ADD = auto()
    CAST = auto()
    CEIL = auto()
    COS = auto()
    DIVIDE = auto()
    """Integers are rounded towards zero, and give zero if divided by zero."""
    EQUAL = auto()
    ERF = auto()
    EXP = auto()
    EXPM1 = auto()
    FLOOR = auto()
    LESS = auto()
    LESS_EQUAL = auto()
    LOG = auto()
    LOG1P = auto()
    MAXIMUM = auto()
    """It passes on a NaN, as does `MINIMUM`. Of truth values they are "or" and "and"."""
    MINIMUM = auto()
    MULTIPLY = auto()
    POWER = auto()
    REMAINDER = auto()
    """It has the sign of the dividend."""
    ROUND = auto()
    """A tie goes to the even neighbour."""
    SIGMOID = auto()
    SIN = auto()
    SQRT = auto()
    SUBTRACT = auto()
    TANH = auto()
    WHERE = auto()

    def __call__(self, *given: "Operand") -> "Expression":
        """The operands have one type, which a Python number takes too."""
        typed = given[1:] if self is Op.WHERE else given
        dtype = next((one.dtype for one in typed if isinstance(one, Expression)), FLOAT)
        arguments = (one if isinstance(one, Expression) else Literal(dtype, one) for one in given)
        is_test = self in (Op.EQUAL, Op.LESS, Op.LESS_EQUAL)
        return Apply(BOOL if is_test else dtype, self, tuple(arguments))


def binary(op: Op, is_reversed: bool = False) -> Callable[[Any, "Operand"], "Expression"]:
    return lambda a, b: op(b, a) if is_reversed else op(a, b)


@dataclass(frozen=True)
class Expression:
    """`==` compares two expressions; `Op.EQUAL` compares their values."""

    dtype: DType

    __add__, __radd__ = binary(Op.ADD), binary(Op.ADD, True)
    __sub__, __rsub__ = binary(Op.SUBTRACT), binary(Op.SUBTRACT, True)
    __mul__, __rmul__ = binary(Op.MULTIPLY), binary(Op.MULTIPLY, True)
    __truediv__, __rtruediv__ = binary(Op.DIVIDE), binary(Op.DIVIDE, True)
    __lt__, __gt__ = binary(Op.LESS), binary(Op.LESS, True)
    __le__, __ge__ = binary(Op.LESS_EQUAL), binary(Op.LESS_EQUAL, True)
    __and__, __or__ = binary(Op.MINIMUM), binary(Op.MAXIMUM)

    def __neg__(self) -> "Expression":
        return self * -1

    def __abs__(self) -> "Expression":
        return Op.ABS(self)

    def __invert__(self) -> "Expression":
        return Op.EQUAL(self, 0)

    def astype(self, dtype: DType) -> "Expression":
        return self if dtype == self.dtype else Apply(dtype, Op.CAST, (self,))


Operand = Expression | float


@dataclass(frozen=True)
class Literal(Expression):
    """Never a weight, which `update` must be able to change."""

    value: float


@dataclass(frozen=True)
class Load(Expression):
    node: int
    at: tuple[Index, ...]


@dataclass(frozen=True)
class Coordinate(Expression):
    """An index as a number."""

    index: Index


@dataclass(frozen=True)
class Argument(Expression):
    """A parameter of a recurrence's cell."""

    position: int


@dataclass(frozen=True)
class Apply(Expression):
    op: Op
    arguments: tuple[Expression, ...]


@dataclass(frozen=True)
class Select(Expression):
    """Only the chosen side is read, so the other's coordinates may lie outside its node."""

    index: Index
    then: Expression
    """Where the index is not negative."""
    otherwise: Expression


def select(index: Index, then: Expression, otherwise: Expression) -> Expression:
    if index.low >= 0 or then == otherwise:
        return then
    return otherwise if index.high < 0 else Select(then.dtype, index, then, otherwise)


def within(index: Index, length: int, then: Expression, otherwise: Expression) -> Expression:
    """`then` where the index lies from 0 up to the length."""
    return select(index, select(length - 1 - index, then, otherwise), otherwise)


def rewrite(
    expression: Expression,
    index: Callable[[Index], Index] = lambda same: same,
    load: Callable[[Load], Expression] = lambda same: same,
) -> Expression:
    """Changes every index, and then every load."""

    def visit(one: Expression) -> Expression:
        match one:
            case Load(dtype, node, at):
                return load(Load(dtype, node, tuple(map(index, at))))
            case Coordinate(dtype, own):
                return Coordinate(dtype, index(own))
            case Apply(dtype, op, arguments):
                return Apply(dtype, op, tuple(map(visit, arguments)))
            case Select(_, own, then, otherwise):
                if (chooser := index(own)).low >= 0 or chooser.high < 0:
                    return visit(then if chooser.low >= 0 else otherwise)
                return select(chooser, visit(then), visit(otherwise))
        return one

    return visit(expression)


def substitute(expression: Expression, values: Values) -> Expression:
    return rewrite(expression, lambda index: index.substitute(values))


def walk(expression: Expression, is_guarded: bool = False) -> Iterator[tuple[Expression, bool]]:
    """Each part, and whether it lies under a `Select`."""
    yield expression, is_guarded
    if isinstance(expression, Apply):
        for argument in expression.arguments:
            yield from walk(argument, is_guarded)
    elif isinstance(expression, Select):
        yield from walk(expression.then, True)
        yield from walk(expression.otherwise, True)


def indices_in(expression: Expression) -> Iterator[Index]:
    for part, _ in walk(expression):
        if isinstance(part, Load):
            yield from part.at
        elif isinstance(part, Coordinate | Select):
            yield part.index


def variables_in(expression: Expression) -> frozenset[Variable]:
    return frozenset().union(*(index.variables for index in indices_in(expression)))


def loads_in(expression: Expression) -> list[Load]:
    return [part for part, _ in walk(expression) if isinstance(part, Load)]


def tables_in(expression: Expression) -> list[int]:
    """The nodes that its indices look up."""
    atoms = (atom for index in indices_in(expression) for atom in index.atoms())
    return [atom.node for atom in atoms if isinstance(atom, Lookup)]


def nodes_in(expression: Expression) -> list[int]:
    return [load.node for load in loads_in(expression)] + tables_in(expression)


def is_view(expression: Expression) -> bool:
    """Whether it only moves items about."""
    return not any(isinstance(part, Apply) for part, _ in walk(expression))
