"""Builds a program. What depends only on constants is computed at once."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from math import prod
from typing import Any, TypeVar

import numpy as np

from .evaluation import Array, Evaluator, identity_of
from .expressions import (
    BOOL,
    INT32,
    Coordinate,
    DType,
    Expression,
    Literal,
    Load,
    Op,
    indices_in,
    is_view,
    loads_in,
    nodes_in,
    variables_in,
    walk,
)
from .indices import Index, Lookup, Variable, axes_of, indices_of, terms_of, total
from .nodes import (
    Computed,
    Constant,
    Fail,
    Input,
    LoopEnd,
    LoopStart,
    Map,
    Mutable,
    Node,
    Output,
    Program,
    Reduce,
    State,
    Store,
)
from .tensors import Tensor, Unsupported

MAX_ITEMS = 1 << 26
"""Of one tensor, so that a model which cannot fit is refused before it fills the memory."""
# A view beyond these is copied, so that no expression grows with the depth of a model.
MAX_VIEW_LOADS = 4
MAX_VIEW_PARTS = 32
MAX_INDEX_LENGTH = 240

At = tuple[Index, ...]
Body = Callable[[Index, list[Tensor]], tuple[list[Tensor], list[Tensor]]]
SomeNode = TypeVar("SomeNode", bound=Node)

TRUE = Tensor((), Literal(BOOL, True))


def check_size(shape: Sequence[int]) -> None:
    if (size := prod(map(int, shape))) > MAX_ITEMS:
        raise Unsupported(f"it works on {size:,} items, and the limit is {MAX_ITEMS:,}")


def is_short(expression: Expression) -> bool:
    return (
        len(set(loads_in(expression))) <= MAX_VIEW_LOADS
        and len(list(walk(expression))) <= MAX_VIEW_PARTS
        and all(len(index.text) <= MAX_INDEX_LENGTH for index in indices_in(expression))
    )


class Graph:
    def __init__(self) -> None:
        self.nodes: dict[int, Node] = {}
        self._numbers = count(1)
        self._bodies: list[list[Node]] = [[]]
        """The program so far, and then the body of each loop that is being built."""
        self._depths: dict[int | Variable, int] = {}
        """The innermost of those that each node and each loop's step belongs to."""
        self._is_valid = TRUE
        self._evaluator = Evaluator(self._items_of, {})

    def input(self, position: int, shape: Sequence[int], dtype: DType) -> Tensor:
        return self.tensor_of(self.add(Input, shape, dtype, position))

    def state(self, position: int, shape: Sequence[int], dtype: DType) -> Tensor:
        return self.tensor_of(self.add(State, shape, dtype, position))

    def constant(self, values: Any) -> Tensor:
        array = np.asarray(values)
        return self.tensor_of(self.add(Constant, array.shape, array.dtype, array))

    def value_of(self, x: Tensor) -> Array | None:
        """Its items, if they are known at load."""
        if x.size == 0:
            return np.empty(x.shape, x.dtype)
        if not self.is_constant(x.expression):
            return None
        if isinstance(x.expression, Load):
            node = self.nodes[x.expression.node]
            if (node.whole, node.shape) == (x.expression, x.shape):
                return self._items_of(node.number)
        return self._evaluator.over(x.expression, axes_of(x.shape)).astype(x.dtype)

    def build(self, shape: Sequence[int], item: Callable[..., Expression]) -> Tensor:
        """`item` takes an index for each axis."""
        check_size(shape)
        made = Tensor.of(shape, item)
        if made.size == 0:
            return self.constant(np.empty(made.shape, made.dtype))
        if is_view(made.expression) and is_short(made.expression):
            return made
        return self._compute(Map, made.shape, made.expression)

    def apply(self, formula: Callable[..., Expression], *operands: Tensor) -> Tensor:
        """Item by item, with broadcasting."""
        shape = np.broadcast_shapes(*(one.shape for one in operands))
        return self.build(shape, lambda *at: formula(*(one.broadcast(at) for one in operands)))

    def reduce(
        self,
        op: Op,
        shape: Sequence[int],
        lengths: Sequence[int],
        term: Callable[[At, At], Expression],
    ) -> Tensor:
        """Each item combines `term(at, k)` over all coordinates `k` below the lengths.

        A sum of `a * b` is a product of matrices, whatever views `a` and `b` are.
        """
        check_size(shape)
        terms = terms_of([int(length) for length in lengths])
        made = Tensor.of(shape, lambda *at: term(at, indices_of(terms)))
        if 0 in lengths or made.size == 0:
            return self.build(shape, lambda *_: Literal(made.dtype, identity_of(op, made.dtype)))
        if not (terms := tuple(one for one in terms if one.extent > 1)):
            return self.build(shape, lambda *_: made.expression)
        return self._compute(Reduce, made.shape, made.expression, op, terms)

    def positions(self, indices: Tensor, length: int) -> Callable[[Sequence[Index]], Index]:
        """Makes a tensor of integers usable as coordinates of an axis of that length.

        A negative one counts from the end. One that is out of range fails the request.
        """
        own = indices.expression
        if isinstance(own, Coordinate) and 0 <= own.index.low <= own.index.high < length:
            axes = axes_of(indices.shape)
            return lambda at: own.index.substitute(dict(zip(axes, at, strict=True)))
        if (known := self.value_of(indices)) is None:
            wide = self.apply(lambda i: i.astype(np.dtype(np.int64)), indices)
            self.require(self.apply(lambda i: (i >= -length) & (i < length), wide))

            def clamped(i: Expression) -> Expression:
                from_start = Op.WHERE(i < 0, i + length, i)
                return Op.MINIMUM(Op.MAXIMUM(from_start, 0), length - 1).astype(INT32)

            table = self.apply(clamped, wide)
        else:
            if ((known < -length) | (known >= length)).any():
                raise Unsupported(f"it has an index outside an axis of length {length}")
            known = np.asarray(known.astype(np.int64) % max(length, 1))
            if (strides := strides_in(known)) is not None:
                first = int(known.flat[0]) if known.size else 0
                return lambda at: total(zip(at, strides, strict=True), first)
            table = self.constant(known.astype(INT32))
        (number,) = nodes_in(table.expression)
        return lambda at: Index.of(Lookup(number, tuple(at), length))

    def require(self, condition: Tensor) -> None:
        """Unless all its items are true, the request fails, and leaves the state as it was."""
        holds = self.reduce(Op.MINIMUM, (), condition.shape, lambda _, k: condition[k])
        is_first = self._is_valid is TRUE
        self._is_valid = holds if is_first else self.apply(Op.MINIMUM, self._is_valid, holds)

    @contextmanager
    def only_if(self, condition: Tensor) -> Iterator[None]:
        """What is required meanwhile counts only if that one truth value is true."""
        outer, self._is_valid = self._is_valid, TRUE
        try:
            yield
        finally:
            inner, self._is_valid = self._is_valid, outer
        if inner is not TRUE:
            self.require(self.apply(lambda counts, holds: ~counts | holds, condition, inner))

    def loop(
        self, steps: int, initial: Sequence[Tensor], body: Body
    ) -> tuple[list[Tensor], list[Tensor]]:
        """`body(step, carried)` returns the next carried values, and those to collect.

        Returns the last carried values, and the collected ones with a first axis of steps.
        There is at least one step.
        """
        if steps == 1:
            following, each = body(Index(), list(initial))
            return following, [one.reshape(1, *one.shape) for one in each]
        carried = [self._mutable(one) for one in initial]
        depth = len(self._bodies)
        step = Variable(f"step{next(self._numbers)}", steps)
        self._depths |= dict.fromkeys([step, *(node.number for node in carried)], depth)
        outer, self._is_valid = self._is_valid, TRUE
        self._bodies.append([])
        try:
            following, each = body(Index.of(step), [self.tensor_of(node) for node in carried])
            for node, value in zip(carried, following, strict=True):
                if node.shape != value.shape:
                    raise Unsupported(f"a step changes a shape from {node.shape} to {value.shape}")
            collected = [self.add(Mutable, (steps, *one.shape), one.dtype) for one in each]
            for node, value in zip(collected, each, strict=True):
                self._store(node, value, Index.of(step))
            if checks := self._is_valid is not TRUE:
                checked = self.add(Mutable, (steps,), BOOL)
                self._store(checked, self._is_valid, Index.of(step))
            self._store_together(carried, following)
        finally:
            nodes = self._bodies.pop()
            self._is_valid = outer
        start = self.add(LoopStart, (), BOOL, step, depth=depth - 1)
        self._bodies[-1] += nodes
        self.add(LoopEnd, (), BOOL, start.number, depth=depth - 1)
        self._depths |= {node.number: depth - 1 for node in (*carried, *collected)}
        if checks:
            self._depths[checked.number] = depth - 1
            self.require(self.tensor_of(checked))
        return list(map(self.tensor_of, carried)), list(map(self.tensor_of, collected))

    def finish(
        self, outputs: Sequence[tuple[Tensor, DType]], states: Sequence[tuple[Tensor, Tensor]]
    ) -> Program:
        """Each output comes with the type it is sent in, and each state with its next value."""
        for position, (value, dtype) in enumerate(outputs):
            self._store(self.add(Output, value.shape, dtype, position), value)
        following = [value for _, value in states]
        if self._is_valid is not TRUE:
            self.add(Fail, (), BOOL, ~self._is_valid.expression)
            following = [self.apply(Op.WHERE, self._is_valid, new, old) for old, new in states]
        # The state moves on after the reply, when the inputs are gone.
        inputs = [node for node in self._bodies[0] if isinstance(node, Input)]
        targets = [self.nodes[nodes_in(old.expression)[0]] for old, _ in states]
        self._store_together(targets, following, inputs)
        return {node.number: node for node in self._bodies[0]}

    def add(
        self, kind: type[SomeNode], shape: Sequence[int], dtype: DType, *fields: Any, depth: int = 0
    ) -> SomeNode:
        """A node joins the outermost loop that it can, unless `depth` names a further one."""
        check_size(shape)
        node = kind(next(self._numbers), tuple(map(int, shape)), dtype, *fields)
        depth = max([depth, *map(self.depth_of, node.expressions)])
        self.nodes[node.number], self._depths[node.number] = node, depth
        self._bodies[depth].append(node)
        return node

    def depth_of(self, expression: Expression) -> int:
        parts: tuple[int | Variable, ...] = (*nodes_in(expression), *variables_in(expression))
        return max((self._depths.get(part, 0) for part in parts), default=0)

    @staticmethod
    def tensor_of(node: Node) -> Tensor:
        return Tensor(node.shape, node.whole)

    def _compute(
        self, kind: type[Computed], shape: tuple[int, ...], expression: Expression, *fields: Any
    ) -> Tensor:
        node = kind(0, shape, expression.dtype, expression, *fields)
        terms = prod(one.extent for one in node.terms) if isinstance(node, Reduce) else 1
        if self.is_constant(expression) and node.size * terms <= MAX_ITEMS:
            return self.constant(self._evaluator.node(node).astype(node.dtype))
        return self.tensor_of(self.add(kind, shape, node.dtype, expression, *fields))

    def is_constant(self, expression: Expression) -> bool:
        reads = (self.nodes[number] for number in nodes_in(expression))
        return all(isinstance(one, Constant) for one in reads) and not self.depth_of(expression)

    def _items_of(self, number: int) -> Array:
        node = self.nodes[number]
        assert isinstance(node, Constant)
        return node.values

    def _mutable(self, initial: Tensor) -> Mutable:
        self._store(node := self.add(Mutable, initial.shape, initial.dtype), initial)
        return node

    def _store(self, target: Node, value: Tensor, *leading: Index) -> None:
        if value.size != 0:
            fields = value.expression, target.number, leading
            self.add(Store, value.shape, value.dtype, *fields, depth=len(self._bodies) - 1)

    def _store_together(
        self, targets: Sequence[Node], values: Sequence[Tensor], others: Sequence[Node] = ()
    ) -> None:
        """A value that is a view of a target, or of one of the others, is copied first."""
        numbers = {node.number for node in (*targets, *others)}
        changes = [
            (target, value)
            if numbers.isdisjoint(nodes_in(value.expression))
            else (target, self._compute(Map, value.shape, value.expression))
            for target, value in zip(targets, values, strict=True)
            if value.expression != target.whole
        ]
        for target, value in changes:
            self._store(target, value)


def strides_in(indices: Array) -> list[int] | None:
    """If the indices are the first of them plus a multiple of each coordinate."""
    if indices.size == 0:
        return [0] * indices.ndim
    first = indices.flat[0]
    strides = [
        int(np.diff(indices, axis=axis).flat[0]) if length > 1 else 0
        for axis, length in enumerate(indices.shape)
    ]
    grid: tuple[Array, ...] = np.indices(indices.shape, sparse=True)
    expected = sum((n * at for n, at in zip(strides, grid, strict=True)), first)
    return strides if (indices == expected).all() else None
