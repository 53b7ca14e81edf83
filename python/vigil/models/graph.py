"""A model as operations on flat vectors.

A `Tensor` says, for each of its items, which item of which vector it is. So an operator that only
moves items about costs nothing, and leaves no trace but in the indices of whatever reads them.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .formulas import Formula

Indices = NDArray[np.int64]
Floats = NDArray[np.float32]

FLOAT = np.dtype(np.float32)
ITEM_BITS = 32
MAX_ITEMS = 1 << 24
"""Of one operation, so that a model which cannot fit is refused before it fills the memory."""
ABSENT = np.float32(-0.0)
"""In place of a weight that a row does not have. Unlike a zero, it does not pass on a NaN."""


class Unsupported(Exception):
    """The reader adds the node's name."""


@dataclass(eq=False)
class Vector:
    size: int
    number: int = field(init=False, default=0)

    @property
    def operands(self) -> list["Operand"]:
        return []


@dataclass(eq=False)
class Operand:
    vector: Vector
    indices: Indices

    @property
    def is_whole(self) -> bool:
        return np.array_equal(self.indices, np.arange(self.vector.size))


@dataclass(eq=False)
class Input(Vector):
    position: int


@dataclass(eq=False)
class State(Vector):
    pass


@dataclass(eq=False)
class Constant(Vector):
    values: Floats


@dataclass(eq=False)
class Elementwise(Vector):
    formula: Formula
    arguments: list[Operand]

    @property
    def operands(self) -> list[Operand]:
        return self.arguments


@dataclass(eq=False)
class Product(Vector):
    weights: Floats
    x: Vector
    is_sparse: bool
    """Whether some rows do not depend on all of `x`. They have `ABSENT` for those weights."""

    @property
    def operands(self) -> list[Operand]:
        return [Operand(self.x, np.arange(self.x.size))]


@dataclass(eq=False)
class Reduction(Vector):
    combine: np.ufunc
    terms: Operand
    """A row of indices for each result."""

    @property
    def operands(self) -> list[Operand]:
        return [self.terms]


@dataclass(eq=False)
class Copy(Vector):
    pieces: list[tuple[Indices, Operand]]
    """Where each operand's items go."""

    @property
    def operands(self) -> list[Operand]:
        return [operand for _, operand in self.pieces]


@dataclass(frozen=True, eq=False)
class Tensor:
    items: Indices
    """A vector's number, above `ITEM_BITS` bits of an index into it."""
    dtype: np.dtype[Any] = FLOAT
    """The type that the model gives it. Whatever that is, its items are kept as floats."""
    bound: float = 0
    """The largest magnitude that it can have, if it is of integers."""

    @property
    def shape(self) -> tuple[int, ...]:
        return self.items.shape

    def __getitem__(self, key: Any) -> "Tensor":
        return Tensor(np.asarray(self.items[key]))

    def reshape(self, *shape: int) -> "Tensor":
        return Tensor(self.items.reshape(shape))


Value = Tensor | NDArray[Any]
"""An array is known when the model is loaded."""


def check_count(count: int) -> None:
    if not 0 < count <= MAX_ITEMS:
        raise Unsupported(f"it works on {count:,} items, and 1 to {MAX_ITEMS:,} fit")


def is_absent(weights: Floats) -> NDArray[np.bool_]:
    return np.asarray(weights.view(np.uint32) == ABSENT.view(np.uint32))


def product_of(weights: Floats, x: Floats) -> Floats:
    with np.errstate(all="ignore"):
        sums: Floats = np.where(is_absent(weights), 0, weights * x).sum(1)
    return sums


class Graph:
    def __init__(self, *, unrolls: bool = False, folds: bool = False) -> None:
        self.vectors: list[Vector] = []
        self.folds = folds
        """Whether it is only evaluated at load, so that what would be slow on a GPU may pass."""
        self.unrolls = unrolls
        """Whether small weights that are used at several positions become one larger matrix."""
        self.could_unroll = False

    def add(self, vector: Vector, shape: tuple[int, ...] | None = None) -> Tensor:
        check_count(vector.size)
        vector.number = len(self.vectors)
        self.vectors.append(vector)
        items = (vector.number << ITEM_BITS) + np.arange(vector.size)
        return Tensor(items if shape is None else items.reshape(shape))

    def tensor(self, value: Value) -> Tensor:
        if isinstance(value, Tensor):
            return value
        if value.dtype.kind not in "biuf":
            raise Unsupported(f"it has a constant of {value.dtype}")
        return self.add(Constant(value.size, value.astype(np.float32).ravel()), value.shape)

    def pieces(self, items: Indices) -> list[tuple[Indices, Operand]]:
        numbers, indices = np.divmod(items.ravel(), 1 << ITEM_BITS)
        places = {int(number): np.flatnonzero(numbers == number) for number in np.unique(numbers)}
        return [(at, Operand(self.vectors[number], indices[at])) for number, at in places.items()]

    def copy(self, items: Indices) -> Vector:
        """A vector with exactly these items."""
        pieces = self.pieces(items)
        if len(pieces) == 1 and pieces[0][1].is_whole:
            return pieces[0][1].vector
        self.add(made := Copy(items.size, pieces))
        return made

    def operand(self, items: Indices) -> Operand:
        """The same items, of one vector."""
        check_count(items.size)
        numbers, indices = np.divmod(items, 1 << ITEM_BITS)
        if numbers.min() == numbers.max():
            return Operand(self.vectors[numbers.min()], indices)
        return Operand(self.copy(items), np.arange(items.size).reshape(items.shape))

    def apply(self, formula: Formula, *values: Value) -> Tensor:
        """Broadcasts the values."""
        shape = np.broadcast_shapes(*(value.shape for value in values))
        check_count(int(np.prod(shape)))
        given = [self.operand(self.tensor(value).items) for value in values]
        arguments = [
            Operand(one.vector, np.broadcast_to(one.indices, shape).ravel()) for one in given
        ]
        return self.add(Elementwise(arguments[0].indices.size, formula, arguments), shape)

    def reduce(self, combine: np.ufunc, x: Value, axes: list[int]) -> Tensor:
        """Keeps those axes, with a length of one."""
        items = self.tensor(x).items
        axes = sorted(np.lib.array_utils.normalize_axis_tuple(axes, items.ndim))
        shape = tuple(1 if axis in axes else length for axis, length in enumerate(items.shape))
        rows = np.moveaxis(items, axes, range(-len(axes), 0)).reshape(int(np.prod(shape)), -1)
        if rows.shape[1] == 1:
            return Tensor(items)
        terms = self.operand(rows)
        return self.add(Reduction(len(rows), combine, terms), shape)

    def weighted_sums(
        self, weights: NDArray[Any], weight_at: Indices, x: Value, x_at: Indices
    ) -> Tensor:
        """Sums flat weights times flat items of `x` along the last axis of the two indices."""
        shape = np.broadcast_shapes(weight_at.shape, x_at.shape)
        check_count(int(np.prod(shape)))
        weight_at, x_at = (
            np.broadcast_to(at, shape).reshape(-1, shape[-1]) for at in (weight_at, x_at)
        )
        items = self.tensor(x).items.ravel()
        used = np.unique(items[np.unique(x_at)])
        dense_size = len(x_at) * used.size
        is_small = dense_size <= max(2 * weights.size, 4096)
        may_unroll = dense_size <= min(16 * weights.size, MAX_ITEMS)
        self.could_unroll |= may_unroll and not is_small
        if dense_size <= MAX_ITEMS and (is_small or (may_unroll and self.unrolls)):
            columns = np.searchsorted(used, items).clip(max=used.size - 1)[x_at]
            at = (np.arange(len(x_at))[:, None] * used.size + columns).ravel()
            sums = np.bincount(at, weights.ravel()[weight_at].ravel(), dense_size)
            # Adding zero turns a weight that is a negative zero into a plain one.
            dense = sums.astype(np.float32) + np.float32(0)
            dense[np.bincount(at, None, dense_size) == 0] = ABSENT
            return self.multiply(dense.reshape(-1, used.size), used).reshape(*shape[:-1])
        stored = self.add(Copy(items.size, self.pieces(items)))
        factors = self.tensor(weights.ravel())[weight_at], stored[x_at]
        return self.reduce(np.add, self.apply(np.multiply, *factors), [1]).reshape(*shape[:-1])

    def multiply(self, weights: Floats, items: Indices) -> Tensor:
        """Columns for constants, such as padding, become a bias."""
        is_constant = np.array(
            [isinstance(self.vectors[number], Constant) for number in items >> ITEM_BITS]
        )
        if is_constant.all() or not is_constant.any():
            is_sparse = bool(is_absent(weights).any())
            return self.add(Product(len(weights), weights, self.copy(items), is_sparse))
        bias = np.zeros(len(weights), np.float32)
        for at, fixed in self.pieces(items[is_constant]):
            assert isinstance(fixed.vector, Constant)
            bias += product_of(weights[:, is_constant][:, at], fixed.vector.values[fixed.indices])
        return self.apply(
            np.add, self.multiply(weights[:, ~is_constant], items[~is_constant]), bias
        )

    def linear(self, x: Value, weights: NDArray[Any]) -> Tensor:
        """`x @ weights.T`."""
        rows, columns = weights.shape
        if x.shape[-1:] != (columns,):
            raise Unsupported(f"it multiplies the shape {x.shape} by {columns} rows")
        x_at = np.arange(np.prod(x.shape)).reshape(*x.shape[:-1], 1, columns)
        return self.weighted_sums(
            weights, np.arange(rows * columns).reshape(rows, columns), x, x_at
        )
