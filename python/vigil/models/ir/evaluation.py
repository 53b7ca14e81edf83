"""Computes expressions with NumPy, for what is known when a model is loaded."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .expressions import (
    FLOAT,
    Apply,
    Coordinate,
    DType,
    Expression,
    Literal,
    Load,
    Op,
    Select,
    is_float,
)
from .indices import Atom, Index, Lookup, Quotient, Remainder, Variable
from .nodes import Computed, Reduce

Array = NDArray[Any]


def divide(a: Array, b: Array) -> Any:
    return a / b if is_float(a.dtype) else (a - np.fmod(a, b)) // b


FUNCTIONS: dict[Op, Callable[..., Any]] = {
    Op.ABS: np.absolute,
    Op.ADD: np.add,
    Op.CEIL: np.ceil,
    Op.COS: np.cos,
    Op.DIVIDE: divide,
    Op.EQUAL: np.equal,
    Op.ERF: np.vectorize(math.erf, [float]),
    Op.EXP: np.exp,
    Op.EXPM1: np.expm1,
    Op.FLOOR: np.floor,
    Op.LESS: np.less,
    Op.LESS_EQUAL: np.less_equal,
    Op.LOG: np.log,
    Op.LOG1P: np.log1p,
    Op.MAXIMUM: np.maximum,
    Op.MINIMUM: np.minimum,
    Op.MULTIPLY: np.multiply,
    Op.POWER: np.power,
    Op.REMAINDER: np.fmod,
    Op.ROUND: np.rint,
    Op.SIGMOID: lambda x: 1 / (1 + np.exp(-x)),
    Op.SIN: np.sin,
    Op.SQRT: np.sqrt,
    Op.SUBTRACT: np.subtract,
    Op.TANH: np.tanh,
    Op.WHERE: np.where,
}


def identity_of(op: Op, dtype: DType) -> float:
    """What a reduction starts from."""
    if op in (Op.ADD, Op.MULTIPLY):
        return int(op is Op.MULTIPLY)
    if is_float(dtype):
        return -math.inf if op is Op.MAXIMUM else math.inf
    if dtype.kind == "b":
        return op is Op.MINIMUM
    return np.iinfo(dtype).min if op is Op.MAXIMUM else np.iinfo(dtype).max


def widened(values: Any, dtype: DType) -> Array:
    """Floats of 16 bits are computed in float32, as on a GPU."""
    return np.asarray(values).astype(
        FLOAT if is_float(dtype) and dtype.itemsize < 4 else dtype, copy=False
    )


@dataclass(frozen=True)
class Evaluator:
    items: Callable[[int], Array]
    """Of the node with that number."""
    values: Mapping[Variable, Any]

    def over(self, expression: Expression, variables: Sequence[Variable]) -> Array:
        """With an axis for each of the variables."""
        shape = [one.extent for one in variables]
        grid = dict(zip(variables, np.indices(shape, sparse=True), strict=True))
        with np.errstate(all="ignore"):
            found = Evaluator(self.items, {**self.values, **grid}).value(expression)
        return np.broadcast_to(found, shape)

    def node(self, node: Computed) -> Array:
        if not isinstance(node, Reduce):
            return self.over(node.expression, node.axes)
        terms = self.over(node.expression, (*node.axes, *node.terms)).reshape(*node.shape, -1)
        combine: Any = FUNCTIONS[node.op]
        with np.errstate(all="ignore"):
            return np.asarray(combine.reduce(terms, -1, terms.dtype))

    def value(self, expression: Expression) -> Array:
        match expression:
            case Literal(_, value):
                found: Any = value
            case Load(_, node, at):
                found = self.load(node, at)
            case Coordinate(_, index):
                found = self.index(index)
            case Apply(dtype, Op.CAST, (argument,)):
                found = self.value(argument).astype(dtype)
            case Apply(_, op, arguments):
                found = FUNCTIONS[op](*map(self.value, arguments))
            case Select(_, index, then, otherwise):
                found = np.where(self.index(index) >= 0, self.value(then), self.value(otherwise))
        return widened(found, expression.dtype)

    def load(self, node: int, at: Sequence[Index]) -> Any:
        """Both sides of a `Select` are computed, so coordinates are kept within the node."""
        items = self.items(node)
        lengths = zip(at, items.shape, strict=True)
        return items[tuple(np.maximum(np.minimum(self.index(i), n - 1), 0) for i, n in lengths)]

    def index(self, index: Index) -> Any:
        return sum((n * self.atom(atom) for atom, n in index.terms.items()), index.constant)

    def atom(self, atom: Atom) -> Any:
        match atom:
            case Quotient(of, divisor):
                return self.index(of) // divisor
            case Remainder(of, divisor):
                return self.index(of) % divisor
            case Lookup(node, at, _):
                return np.asarray(self.load(node, at), np.int64)
        return self.values[atom]
