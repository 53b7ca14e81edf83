"""Joins nodes into stages. From the last node on, each joins the first stage that reads it."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from ..ir.evaluation import Evaluator
from ..ir.expressions import Expression, Load, indices_in, is_float, substitute, tables_in, walk
from ..ir.graph import MAX_INDEX_LENGTH
from ..ir.indices import Lookup, count_of, flatten, indices_of, joined
from ..ir.nodes import (
    Computed,
    Forest,
    LoopEnd,
    LoopStart,
    Map,
    Mutable,
    Node,
    Output,
    Program,
    Recurrence,
    Reduce,
    State,
    Store,
)
from .operands import MatrixProduct, Vectors
from .phases import Phase
from .products import Product, product_in, product_of, suits_tensor_cores
from .stages import Stage

MAX_USES = 8
"""Of one node in one stage, such as the gates of a cell."""
MAX_STACK = 4
# The first block alone writes a response, so it would be left alone with any more products.
MAX_PRODUCTS_FOR_OUTPUT = 8192


def is_permutation(load: Load, node: Node, stage: Stage) -> bool:
    """Whether the stage reaches each of the node's items exactly once."""
    offset = flatten(load.at, node.shape)
    if stage.size != node.size or not offset.variables <= {*stage.space}:
        return False
    if offset == joined(stage.space):
        return True
    if any(isinstance(atom, Lookup) for atom in offset.atoms()):
        return False
    grid = np.indices([one.extent for one in stage.space], sparse=True)
    reached = np.zeros(node.size, bool)
    reached[Evaluator(np.asarray, dict(zip(stage.space, grid, strict=True))).index(offset)] = True
    return bool(reached.all())


class Fusion:
    def __init__(self, program: Program, phases: dict[int, Phase], has_streams: bool) -> None:
        self.has_streams = has_streams
        self.program = program
        self.phases = phases
        self.stages: list[Stage] = []
        self.order: dict[Stage, int] = {}
        self.uses: dict[int, dict[Stage, dict[Load | None, None]]] = defaultdict(dict)
        """How each stage reads each node. `None` stands for a read that needs it stored."""

    def run(self) -> list[Stage]:
        loops = [0]
        for node in reversed(sorted(self.program.values(), key=lambda n: self.phases[n.number])):
            if isinstance(node, LoopStart):
                loops.pop()
            if isinstance(node, Map | Reduce):
                if self.uses[node.number] and not self.join_first_reader(node, loops[-1]):
                    self.add_computing_stage(node, loops[-1])
            elif isinstance(node, Computed | Forest | Recurrence | LoopStart | LoopEnd):
                stage = self.add_stage(node, loops[-1])
                if isinstance(node, Store):
                    at = (*node.leading, *indices_of(node.axes))
                    stage.stores[Load(node.dtype, node.target, at)] = node.expression
                for expression in node.expressions:
                    self.note_reads(stage, expression, is_stored=not isinstance(node, Store))
            if isinstance(node, LoopEnd):
                loops.append(node.start)
        return self.stages[::-1]

    def add_stage(self, root: Node, loop: int) -> Stage:
        space = tuple(one for one in root.axes if one.extent > 1)
        self.stages.append(stage := Stage(root, self.phases[root.number], loop, space))
        self.order[stage] = -len(self.stages)
        return stage

    def add_computing_stage(self, node: Map | Reduce, loop: int) -> None:
        stage = self.add_stage(node, loop)
        stage.stores[node.whole] = node.whole
        self.include(stage, node, {node.whole: node.expression}, self.own_product(node))

    def own_product(self, node: Map | Reduce) -> Product | None:
        product = product_in(node, self.program) if isinstance(node, Reduce) else None
        is_matrix = isinstance(node, MatrixProduct)
        return (
            product
            if product and (is_matrix or suits_tensor_cores(product, self.has_streams))
            else None
        )

    def note_reads(self, stage: Stage, expression: Expression, is_stored: bool) -> None:
        for number in tables_in(expression):
            self.uses[number].setdefault(stage, {})[None] = None
        for part, is_guarded in walk(expression):
            if isinstance(part, Load):
                use = None if is_stored or is_guarded else part
                self.uses[part.node].setdefault(stage, {})[use] = None

    def include(
        self, stage: Stage, node: Node, items: dict[Load, Expression], product: Product | None
    ) -> None:
        if isinstance(node, Reduce):
            stage.sums |= items
            stage.reduction, stage.product = node, product
        else:
            stage.values |= items
        for expression in items.values():
            self.note_reads(stage, expression, is_stored=isinstance(node, Reduce))

    def join_first_reader(self, node: Map | Reduce, loop: int) -> bool:
        uses = self.uses[node.number]
        stage = min(uses, key=self.order.__getitem__)
        loads = [load for load in uses[stage] if load is not None]
        if (
            isinstance(node, Vectors)
            or (stage.phase, stage.loop) != (self.phases[node.number], loop)
            or None in uses[stage]
            or len(loads) > MAX_USES
            or len(loads) * stage.size > node.size
        ):
            return False
        is_also_stored = len(uses) > 1
        if isinstance(stage.root, Store) and (is_also_stored or not self.may_store(node, stage)):
            return False
        if is_also_stored and not (len(loads) == 1 and is_permutation(loads[0], node, stage)):
            return False
        items = {
            load: substitute(node.expression, dict(zip(node.axes, load.at, strict=True)))
            for load in loads
        }
        if any(len(i.text) > MAX_INDEX_LENGTH for one in items.values() for i in indices_in(one)):
            return False
        product = None
        if (own := self.own_product(node)) is not None:
            if (product := self.product_for(stage, node, own, list(items.values()))) is None:
                return False
        elif isinstance(node, Reduce) and len(stage.sums) + len(items) > 1:
            return False
        self.include(stage, node, items, product)
        if is_also_stored:
            stage.stores[loads[0]] = loads[0]
        return True

    def may_store(self, node: Map | Reduce, stage: Stage) -> bool:
        """Whether the node may be computed by a stage that writes an output or a changing node."""
        if isinstance(self.program[stage.root.writes[0]], Output):
            terms = count_of(node.terms) if isinstance(node, Reduce) else 0
            return stage.size * terms <= MAX_PRODUCTS_FOR_OUTPUT
        # That stage, or one before it, may already have overwritten what the node reads.
        sources = (self.program[number] for number in node.reads)
        return isinstance(node, Map) and not any(isinstance(n, State | Mutable) for n in sources)

    def product_for(
        self, stage: Stage, node: Node, own: Product, terms: list[Expression]
    ) -> Product | None:
        """The stage's product with these sums added, if they are still one product there."""
        is_matrix = isinstance(node, MatrixProduct)
        if stage.reduction is not None and (stage.product is None or stage.is_matrix != is_matrix):
            return None
        whole = stage.product
        for term in terms:
            found = product_of(term, stage.space, own.terms, self.program)
            if found is None or count_of(found.groups) > count_of(own.groups):
                return None
            if whole is not None:
                if replace(found, lefts=whole.lefts) != whole or not whole.has_weights:
                    return None
                found = replace(found, lefts=whole.lefts + found.lefts)
            whole = found
        assert whole is not None
        if not is_matrix:
            return whole if len(whole.lefts) <= MAX_STACK else None
        # A matrix takes its vectors whole and in order, and blocks exchange only floats.
        is_whole = whole.has_weights and same_vectors(own, whole)
        return whole if is_whole and all(is_float(one.dtype) for one in stage.stores) else None


def same_vectors(own: Product, fused: Product) -> bool:
    assert isinstance(own.right, Load) and isinstance(fused.right, Load)
    column = joined(own.columns)
    wanted = [joined(fused.columns) if own.columns and i == column else i for i in own.right.at]
    return list(fused.right.at) == wanted and count_of(fused.columns) == count_of(own.columns)


def fuse(program: Program, phases: dict[int, Phase], has_streams: bool) -> list[Stage]:
    """In the order in which they run."""
    return Fusion(program, phases, has_streams).run()
