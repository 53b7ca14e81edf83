"""Prepares what stages read: the terms of reductions, and the vectors of matrices."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import count

from ..ir.evaluation import identity_of
from ..ir.expressions import (
    FLOAT,
    HALF,
    Expression,
    Literal,
    Load,
    Select,
    loads_in,
    rewrite,
    select,
    substitute,
    walk,
)
from ..ir.graph import is_short
from ..ir.indices import Index, Variable, axes_of, count_of, joined, split
from ..ir.nodes import Constant, Input, Map, Mutable, Node, Program, Reduce, State
from .products import Product, is_tiny, product_in

MAX_MATRIX_COLUMNS = 8
# For several columns, fewer weights are faster on the tensor cores, which need no copy of them.
LEAST_WEIGHTS_FOR_COLUMNS = 16384
MAX_TERM_PARTS = 24
WARPS = 16
LEAST_TERMS_FOR_PARTS = 384


@dataclass(frozen=True, eq=False)
class Vectors(Map):
    """What a resident matrix multiplies, as (column, term). It is stored, and in its own type."""


@dataclass(frozen=True, eq=False)
class MatrixProduct(Reduce):
    """Its weights stay on the chip, and its right side is a plain load of whole vectors."""


def fresh_numbers(program: Program) -> Iterator[int]:
    return count(max(program, default=0) + 1)


def with_terms_inlined(program: Program) -> Program:
    """A reduction computes its terms itself where that saves a stage, as for a variance."""
    readers = Counter(number for node in program.values() for number in set(node.reads))

    def is_inlined(source: Node, reduction: Reduce) -> bool:
        if type(source) is not Map or reduction.size * count_of(reduction.terms) > source.size:
            return False
        others = (program[number] for number in source.reads)
        follows_reduction = any(
            one.size < source.size and isinstance(one, Map | Reduce) for one in others
        )
        return readers[source.number] == 1 or follows_reduction

    def inlined(reduction: Reduce) -> Reduce:
        def expanded(load: Load) -> Expression:
            source = program[load.node]
            if not is_inlined(source, reduction):
                return load
            return substitute(source.expressions[0], dict(zip(source.axes, load.at, strict=True)))

        while not any(isinstance(part, Select) for part, _ in walk(reduction.expression)):
            term = rewrite(reduction.expression, load=expanded)
            is_long = len(list(walk(term))) > MAX_TERM_PARTS or not is_short(term)
            if is_long or term == reduction.expression:
                break
            reduction = replace(reduction, expression=term)
        return reduction

    return {
        number: inlined(node)
        if isinstance(node, Reduce) and product_in(node, program) is None
        else node
        for number, node in program.items()
    }


def with_long_reductions_in_parts(program: Program) -> Program:
    """At most a warp shares a result, so few results of many terms are first combined in parts."""
    numbers = fresh_numbers(program)
    made: Program = {}
    for number, node in program.items():
        product = product_in(node, program) if isinstance(node, Reduce) else None
        if isinstance(node, Reduce) and not (product and product.has_weights):
            terms = count_of(node.terms)
            parts = min(max(WARPS, terms // 512) // node.size, terms // 32)
            if terms >= LEAST_TERMS_FOR_PARTS and parts >= 4:
                shape, each = (*node.shape, parts), Variable("k0", -(-terms // parts))
                flat = Index.of(axes_of(shape)[-1]) * each.extent + Index.of(each)
                term = select(
                    terms - 1 - flat,
                    substitute(node.expression, split(flat, node.terms)),
                    Literal(node.dtype, identity_of(node.op, node.dtype)),
                )
                first = Reduce(next(numbers), shape, node.dtype, term, node.op, (each,))
                made[first.number] = first
                part = Variable("k0", parts)
                term = Load(node.dtype, first.number, (*node.whole.at, Index.of(part)))
                node = replace(node, expression=term, terms=(part,))
        made[number] = node
    return made


def suits_matrix(product: Product, in_halves: bool) -> bool:
    columns = count_of(product.columns)
    if not in_halves and is_tiny(product):
        return False
    is_large = product.left_items >= LEAST_WEIGHTS_FOR_COLUMNS
    has_few = columns == 1 or (columns <= MAX_MATRIX_COLUMNS and is_large)
    return product.has_weights and not product.groups and has_few


def is_whole_vectors(product: Product, source: Node) -> bool:
    """Whether the right side is all of that node, with an axis of terms and one of columns."""
    assert isinstance(product.right, Load)
    wanted = [joined(part) for part in (product.columns, product.terms) if part]
    longer = [(i, n) for i, n in zip(product.right.at, source.shape, strict=True) if n > 1]
    return longer == [(index, index.high + 1) for index in wanted]


def with_matrices(program: Program, in_halves: bool, in_place: set[int]) -> Program:
    """Turns products with few columns into resident matrices.

    `in_place` are the inputs and states that a matrix can read where they are.
    """
    numbers, item = fresh_numbers(program), HALF if in_halves else FLOAT
    made: Program = {}
    for number, node in program.items():
        product = product_in(node, program) if isinstance(node, Reduce) else None
        if isinstance(node, Reduce) and product is not None and suits_matrix(product, in_halves):
            right = product.right
            source = program[right.node] if isinstance(right, Load) else None
            if isinstance(source, Input | State):
                is_ready = source.number in in_place and not product.columns
                is_ready &= (source.dtype if isinstance(source, Input) else FLOAT) == item
            else:
                is_ready = isinstance(source, Map | Reduce | Mutable) and not in_halves
            if source is None or not (is_ready and is_whole_vectors(product, source)):
                shape = count_of(product.columns), product.depth
                column, term = map(Index.of, axes_of(shape))
                values = split(column, product.columns) | split(term, product.terms)
                vectors = Vectors(next(numbers), shape, item, substitute(right, values))
                made[vectors.number] = vectors
                right = Load(item, vectors.number, (joined(product.columns), joined(product.terms)))
            term_of_sum = product.lefts[0] * right
            node = MatrixProduct(number, node.shape, node.dtype, term_of_sum, node.op, node.terms)
        made[number] = node
    return made


def is_only_multiplied(number: int, program: Program) -> bool:
    """Whether nothing but matrices reads that node, so that it may be rounded beforehand."""
    readers = [node for node in program.values() if number in node.reads]
    products = [product_in(one, program) if isinstance(one, Reduce) else None for one in readers]
    return bool(readers) and all(
        product is not None
        and suits_matrix(product, in_halves=True)
        and all(not isinstance(program[load.node], Constant) for load in loads_in(product.right))
        for product in products
    )
