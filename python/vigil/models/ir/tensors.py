"""A value of the model: a type, a shape, and a view of the nodes that hold its items."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import prod

import numpy as np

from .expressions import DType, Expression, substitute
from .indices import Index, axes_of, flatten, indices_of, unflatten


class Unsupported(Exception):
    """The front end adds the node's name."""


@dataclass(frozen=True, eq=False)
class Tensor:
    shape: tuple[int, ...]
    expression: Expression
    """It has no arithmetic, so an operator that only moves items about costs nothing."""

    @staticmethod
    def of(shape: Sequence[int], item: Callable[..., Expression]) -> "Tensor":
        """`item` takes an index for each axis."""
        lengths = tuple(map(int, shape))
        return Tensor(lengths, item(*indices_of(axes_of(lengths))))

    @property
    def dtype(self) -> DType:
        return self.expression.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return prod(self.shape)

    def __getitem__(self, at: Sequence[Index | int] | Index | int) -> Expression:
        """One item."""
        given = map(Index.of, at if isinstance(at, Sequence) else [at])
        return substitute(self.expression, dict(zip(axes_of(self.shape), given, strict=True)))

    def reshape(self, *shape: int) -> "Tensor":
        """One length may be -1."""
        lengths = np.broadcast_to(False, self.shape).reshape(shape).shape
        if lengths == self.shape or self.size == 0:
            return Tensor(lengths, self.expression)
        return Tensor.of(lengths, lambda *at: self[unflatten(flatten(at, lengths), self.shape)])

    def transpose(self, *order: int) -> "Tensor":
        axes = np.lib.array_utils.normalize_axis_tuple(order, self.ndim)
        return Tensor.of(
            [self.shape[axis] for axis in axes],
            lambda *at: self[[at[axes.index(axis)] for axis in range(self.ndim)]],
        )

    def slice(self, axis: int, kept: range) -> "Tensor":
        axis %= self.ndim
        return Tensor.of(
            (*self.shape[:axis], len(kept), *self.shape[axis + 1 :]),
            lambda *at: self[*at[:axis], at[axis] * kept.step + kept.start, *at[axis + 1 :]],
        )

    def take(self, axis: int, index: Index | int) -> "Tensor":
        """Without that axis."""
        axis %= self.ndim
        return Tensor.of(
            self.shape[:axis] + self.shape[axis + 1 :],
            lambda *at: self[*at[:axis], index, *at[axis:]],
        )

    def broadcast(self, at: Sequence[Index]) -> Expression:
        """The item at the coordinates of a shape that this one broadcasts to."""
        own = zip(at[len(at) - self.ndim :], self.shape, strict=True)
        return self[[index if length != 1 else 0 for index, length in own]]
