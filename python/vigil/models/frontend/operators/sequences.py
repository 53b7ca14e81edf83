"""Sequences whose lengths and positions are constant, with which PyTorch exports `split`."""

from itertools import accumulate

import numpy as np

from ...ir.tensors import Tensor, Unsupported
from ..values import Value, Values, declare
from .registry import Node, operator
from .shapes import concatenate
from .views import axis_in


@operator("SequenceConstruct", "SequenceEmpty")
def construct(node: Node, /, *items: Value, dtype: int = 0) -> Values:
    return Values(items)


@operator("SplitToSequence")
def split(
    node: Node, x: Value, given: Tensor | None = None, /, *, axis: int = 0, keepdims: int = 1
) -> Values:
    length = x.shape[axis_in(axis, x.ndim)]
    sizes = node.integers(given, "its sizes") or [1]
    if given is None or given.ndim == 0:
        ends = [*range(0, length, sizes[0]), length]
    else:
        ends = [0, *accumulate(sizes)]
    if min(sizes) < 0 or ends[-1] != length:
        raise Unsupported(f"it splits {length} items into the sizes {sizes!s:.80}")
    parts = [x.slice(axis, range(*ends[i : i + 2])) for i in range(len(ends) - 1)]
    if given is None and not keepdims:
        parts = [one.take(axis, 0) for one in parts]
    return Values(tuple(declare(one, x.declared) for one in parts))


@operator("SequenceAt")
def item_at(node: Node, sequence: Values, position: Tensor, /) -> Value:
    return sequence.items[node.integers(position, "its position")[0]]


@operator("SequenceInsert")
def insert(node: Node, sequence: Values, x: Value, position: Tensor | None = None, /) -> Values:
    (at,) = node.integers(position, "its position") or [len(sequence.items)]
    return Values((*sequence.items[:at], x, *sequence.items[at:]))


@operator("SequenceLength")
def length_of(node: Node, sequence: Values, /) -> Tensor:
    return node.graph.constant(np.int64(len(sequence.items)))


@operator("ConcatFromSequence")
def join(node: Node, sequence: Values, /, *, axis: int, new_axis: int = 0) -> Value:
    parts: list[Tensor] = list(sequence.items)
    if new_axis:
        axis = axis_in(axis, parts[0].ndim + 1)
        parts = [one.reshape(*one.shape[:axis], 1, *one.shape[axis:]) for one in parts]
    return declare(concatenate(node, *parts, axis=axis), sequence.items[0].declared)
