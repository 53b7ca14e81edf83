"""Chooses the order of each stored node's axes, so that neighbouring threads read neighbours."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import prod

from ...dtypes import round_up
from ..ir.expressions import DType, Expression, Load, computed_as, loads_in
from ..ir.indices import Index, Variable, count_of, joined, offset_of
from ..ir.nodes import Input, Map, Mutable, Node, Output, Program, Reduce
from ..messages import Port
from .operands import Vectors
from .stages import Stage

# From here on, the threads that share a reduction's result read along its terms.
LEAST_SHARED_TERMS = 16


@dataclass(frozen=True)
class Layout:
    item: DType
    strides: tuple[int, ...]
    bytes: int
    """A multiple of 16."""

    def offset(self, at: Sequence[Index]) -> Index:
        """In items."""
        return offset_of(at, self.strides)


def item_of(node: Node) -> DType:
    if isinstance(node, Input | Output):
        return Port("", node.shape, node.dtype).item
    return node.dtype if isinstance(node, Vectors) else computed_as(node.dtype)


def layout_with(node: Node, inner: Sequence[int] = (), pitch: int = 0) -> Layout:
    """The `inner` axes come last, and together take at least `pitch` items."""
    strides, size = [0] * len(node.shape), 1
    for axes in inner, [axis for axis in range(len(node.shape)) if axis not in inner]:
        for axis in reversed(axes):
            strides[axis], size = size, size * node.shape[axis]
        size = max(size, pitch)
    item = item_of(node)
    return Layout(item, tuple(strides), round_up(size * item.itemsize, 16))


def vector_pitch(length: int, item: DType, are_several: bool) -> int:
    """In items, as `dense_vectors` spaces them."""
    size = round_up(length * item.itemsize, 16)
    is_spaced = are_several and item.itemsize == 2 and size > 32
    return (round_up(size - 32, 128) + 32 if is_spaced else size) // item.itemsize


def axes_with(load: Load, variables: Iterable[Variable]) -> list[int]:
    wanted = set(variables)
    return [axis for axis, index in enumerate(load.at) if index.variables & wanted]


def shared_pitch(stage: Stage, load: Load, layout: Layout) -> int | None:
    """The distance in items between the node's vectors, if a matrix stage writes them whole."""
    assert stage.product is not None
    rows, columns = stage.product.rows, stage.product.columns
    size = layout.bytes // layout.item.itemsize
    pitch = size // count_of(columns)
    is_whole = layout.offset(load.at) == joined(columns) * pitch + joined(rows)
    is_aligned = pitch * count_of(columns) == size and pitch * layout.item.itemsize % 16 == 0
    return pitch if is_whole and is_aligned else None


class Layouts:
    """The first reader to ask decides, and those that gain most ask first."""

    def __init__(self, program: Program, has_batches: bool) -> None:
        self.program = program
        self.has_batches = has_batches
        self.chosen: dict[int, Layout] = {}

    def is_open(self, number: int) -> bool:
        return number not in self.chosen and isinstance(
            self.program[number], Map | Reduce | Mutable
        )

    def ask_for_vectors(self, stage: Stage, load: Load, along: Sequence[Variable]) -> None:
        assert stage.product is not None
        if self.is_open(load.node):
            node, inner = self.program[load.node], axes_with(load, along)
            are_several = self.has_batches or bool(stage.product.columns)
            pitch = vector_pitch(prod(node.shape[i] for i in inner), item_of(node), are_several)
            self.chosen[load.node] = layout_with(node, inner, pitch)

    def ask_for_last(self, expression: Expression, fastest: Variable, is_spaced: bool) -> None:
        for load in loads_in(expression):
            axes = [i for i, index in enumerate(load.at) if index.terms.get(fastest) == 1]
            if axes and self.is_open(load.node):
                node = self.program[load.node]
                length = node.shape[axes[-1]]
                # An odd multiple of 16 bytes spreads neighbouring rows over all banks.
                pitch = (round_up(length, 4) | 4) if is_spaced and 4 <= length < node.size else 0
                self.chosen[load.node] = layout_with(node, axes[-1:], pitch)

    def of(self, number: int) -> Layout:
        if number not in self.chosen:
            self.chosen[number] = layout_with(self.program[number])
        return self.chosen[number]

    def order_loop(self, stage: Stage) -> None:
        """It runs in the order of what it stores, and what it reads follows that."""
        target = next(iter(stage.stores))
        factors = self.of(target.node).offset(target.at).terms
        stage.space = tuple(sorted(stage.space, key=lambda one: -factors.get(one, 0)))
        terms = stage.reduction.terms if stage.reduction else ()
        if terms and (terms[-1].extent >= LEAST_SHARED_TERMS or not stage.space):
            self.ask_for_last(next(iter(stage.sums.values())), terms[-1], True)
        for expression in (*stage.sums.values(), *stage.item_wise) if stage.space else ():
            self.ask_for_last(expression, stage.space[-1], False)


def choose_layouts(program: Program, stages: list[Stage], has_batches: bool) -> dict[int, Layout]:
    """For every node that a stage reads or writes. It also orders the stages' loops."""
    layouts = Layouts(program, has_batches)
    products = [(stage, stage.product) for stage in stages if stage.product is not None]
    for stage, product in products:
        if stage.is_matrix and isinstance(product.right, Load):
            layouts.ask_for_vectors(stage, product.right, product.terms)
    for stage, product in products:
        for target in stage.stores if stage.is_matrix else ():
            layouts.ask_for_vectors(stage, target, product.rows)
    for _, product in products:
        for side in (product.right, *product.lefts):
            layouts.ask_for_last(side, product.terms[-1], True)
    for stage in reversed(stages):
        if stage.stores and stage.product is None:
            layouts.order_loop(stage)
    stored = [number for stage in stages for number in (*stage.reads, *stage.targets)]
    stored += [stage.weights.number for stage in stages if stage.weights]
    return {number: layouts.of(number) for number in stored}
