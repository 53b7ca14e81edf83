"""Orders a network's work in stages, and fuses element-wise work into the stage before it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np

from .graph import (
    Constant,
    Copy,
    Elementwise,
    Floats,
    Indices,
    Input,
    Operand,
    Product,
    Reduction,
    State,
    Vector,
)
from .lowering import Network


@dataclass(eq=False)
class Term:
    """Items of a vector, one for each index of a stage: computed from `arguments`, or else read."""

    vector: Vector
    indices: Indices
    arguments: list["Term"] = field(default_factory=list)


def walk(*roots: Term) -> list[Term]:
    """Each term once, after its arguments."""
    order: dict[Term, None] = {}

    def visit(term: Term) -> None:
        if term not in order:
            for argument in term.arguments:
                visit(argument)
            order[term] = None

    for root in roots:
        visit(root)
    return list(order)


@dataclass(eq=False)
class MatrixStage:
    x: Vector
    sums: list[Term]
    """Rows of products with `x`. Each is a matrix of the stack."""
    stores: list[Term]

    @property
    def is_sparse(self) -> bool:
        return any(isinstance(term.vector, Product) and term.vector.is_sparse for term in self.sums)

    @property
    def weights(self) -> Floats:
        return np.concatenate(
            [
                term.vector.weights[term.indices]
                for term in self.sums
                if isinstance(term.vector, Product)
            ]
        )


@dataclass(eq=False)
class LoopStage:
    target: Vector
    places: Indices
    value: Term
    combine: np.ufunc | None = None
    """If given, the value's indices have a row for each place."""


Stage = MatrixStage | LoopStage


def targets_of(stage: Stage) -> list[Vector]:
    return (
        [stage.target] if isinstance(stage, LoopStage) else [term.vector for term in stage.stores]
    )


def operands_of(stage: Stage) -> list[Vector]:
    """The stored vectors that it reads."""
    if isinstance(stage, LoopStage):
        return [term.vector for term in walk(stage.value) if not term.arguments]
    read = (term for term in walk(*stage.stores) if not term.arguments and term not in stage.sums)
    return [stage.x, *(term.vector for term in read)]


@dataclass
class Schedule:
    step: list[Stage] = field(default_factory=list)
    """From the request to the outputs."""
    commit: list[Stage] = field(default_factory=list)
    """After the reply: the rest of the next state."""
    prepare: list[Stage] = field(default_factory=list)
    """Then what depends on the state alone."""

    @property
    def stages(self) -> list[Stage]:
        return self.step + self.commit + self.prepare


def needed_for(results: Iterable[Vector]) -> list[Vector]:
    """In the graph's order."""
    found = set(results)
    unread = list(found)
    while unread:
        fresh = {operand.vector for operand in unread.pop().operands} - found
        found |= fresh
        unread += fresh
    return sorted(found, key=lambda vector: vector.number)


class Scheduler:
    def __init__(self, results: list[Vector]) -> None:
        self.results = set(results)
        self.vectors = needed_for(results)
        self.stored: set[Vector] = {
            one for one in self.vectors if isinstance(one, Input | State | Constant)
        }
        self.readers: dict[Vector, set[Vector]] = defaultdict(set)
        for vector in self.vectors:
            for operand in vector.operands:
                self.readers[operand.vector].add(vector)
        self.stages: list[Stage] = []

    def take(self, results: Iterable[Vector]) -> list[Stage]:
        """The stages that store these."""
        results = list(results)
        # In order, so that a deep network needs no deep recursion.
        for vector in needed_for(results):
            if isinstance(vector, Product):
                self.store(vector.x)
        for vector in results:
            self.store(vector)
        stages, self.stages = self.stages, []
        return stages

    def expand(self, operand: Operand) -> Term:
        """Through all element-wise work that has not been stored."""
        terms: dict[tuple[Vector, bytes], Term] = {}

        def term_of(vector: Vector, indices: Indices) -> Term:
            key = vector, indices.tobytes()
            if key not in terms:
                inner = (
                    vector.arguments
                    if isinstance(vector, Elementwise) and vector not in self.stored
                    else []
                )
                terms[key] = Term(
                    vector, indices, [term_of(one.vector, one.indices[indices]) for one in inner]
                )
            return terms[key]

        return term_of(operand.vector, operand.indices)

    def missing(self, root: Term) -> Iterator[Term]:
        return (
            term for term in walk(root) if not term.arguments and term.vector not in self.stored
        )

    def store(self, vector: Vector) -> None:
        everything = np.arange(vector.size)
        if vector in self.stored:
            return
        if isinstance(vector, Reduction):
            self.stages.append(
                LoopStage(vector, everything, self.readable(vector.terms), vector.combine)
            )
        elif isinstance(vector, Copy):
            self.stages += [
                LoopStage(vector, places, self.readable(piece))
                for places, piece in list(vector.pieces)
            ]
        else:
            while vector not in self.stored and (
                earlier := self.try_one_stage(Operand(vector, everything))
            ):
                self.store(earlier)
        self.stored.add(vector)

    def readable(self, operand: Operand) -> Term:
        """A term that needs no stage but its own."""
        missing = [term.vector for term in self.missing(self.expand(operand))]
        is_whole = np.unique(operand.indices).size == operand.vector.size
        for vector in (
            [operand.vector]
            if is_whole and any(isinstance(one, Product) for one in missing)
            else missing
        ):
            self.store(vector)
        return self.expand(operand)

    def try_one_stage(self, whole: Operand) -> Vector | None:
        """Adds the stage that stores a vector, or else returns what must be stored first."""
        root = self.expand(whole)
        missing = list(self.missing(root))
        if not missing:
            self.stages.append(LoopStage(whole.vector, whole.indices, root))
            return None
        for term in missing:
            if not isinstance(term.vector, Product):
                return term.vector
        products = [term.vector for term in missing if isinstance(term.vector, Product)]
        x = max(products, key=lambda product: product.x.number).x
        if x not in self.stored:
            return x
        for product in products:
            rows = np.concatenate([term.indices for term in missing if term.vector is product])
            if product.x is not x or np.unique(rows).size < rows.size or len(missing) > 8:
                return product

        # What needs the sums and is also read elsewhere is stored now, while they are at hand.
        fused: list[Term] = []
        for term in walk(root):
            if term in missing or any(argument in fused for argument in term.arguments):
                fused.append(term)
        inside = {term.vector for term in fused}
        stores = [root]
        for term in fused[:-1]:
            is_whole = Operand(term.vector, term.indices).is_whole
            if term.vector in self.results or self.readers[term.vector] - inside:
                if not is_whole:
                    return term.vector
                stores.append(term)
        self.stages.append(MatrixStage(x, missing, stores))
        self.stored.update(term.vector for term in stores)
        return None


def without_inputs(vectors: list[Vector]) -> set[Vector]:
    found: set[Vector] = set()
    for vector in vectors:
        if not isinstance(vector, Input) and all(
            operand.vector in found for operand in vector.operands
        ):
            found.add(vector)
    return found


def make_schedule(network: Network) -> Schedule:
    outputs = [vector for _, vector in network.outputs]
    following = [vector for _, vector in network.states]
    scheduler = Scheduler(outputs + following)
    known = without_inputs(scheduler.vectors)
    early = [
        vector
        for vector in scheduler.vectors
        if vector in known
        and (scheduler.readers[vector] - known or vector in scheduler.results)
        and any(isinstance(one, Product | Reduction | Copy) for one in needed_for([vector]))
    ]
    schedule = Schedule(prepare=scheduler.take(early))
    schedule.step = scheduler.take(outputs)
    schedule.commit = scheduler.take(following)
    return schedule
