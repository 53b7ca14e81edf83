"""Recognises the reductions that are products of matrices."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..ir.expressions import Apply, Expression, Op, is_float, is_view, nodes_in, variables_in
from ..ir.indices import Variable, count_of
from ..ir.nodes import Constant, Program, Reduce

Variables = tuple[Variable, ...]


@dataclass(frozen=True)
class Product:
    """Only the left side depends on the rows, and only the right side on the columns."""

    lefts: tuple[Expression, ...]
    """Several are a stack, which multiplies the same columns."""
    right: Expression
    groups: Variables
    rows: Variables
    columns: Variables
    terms: Variables
    has_weights: bool
    """Whether the left side is known at load."""

    @property
    def depth(self) -> int:
        return count_of(self.terms)

    @property
    def left_items(self) -> int:
        return len(self.lefts) * count_of((*self.groups, *self.rows, *self.terms))


def is_weights(side: Expression, own: Sequence[Variable], program: Program) -> bool:
    nodes = [program[number] for number in nodes_in(side)]
    return all(isinstance(one, Constant) for one in nodes) and variables_in(side) <= {*own}


def product_of(
    term: Expression, space: Sequence[Variable], terms: Variables, program: Program
) -> Product | None:
    """The sum of `term` as a product, if it has that form."""
    if not (isinstance(term, Apply) and term.op is Op.MULTIPLY and is_float(term.dtype)):
        return None
    left, right = term.arguments
    if not all(is_view(side) and variables_in(side) & {*terms} for side in (left, right)):
        return None
    if is_weights(right, (*space, *terms), program):
        left, right = right, left
    of_left, of_right = variables_in(left), variables_in(right)
    return Product(
        (left,),
        right,
        tuple(one for one in space if one in of_left and one in of_right),
        tuple(one for one in space if one in of_left and one not in of_right),
        tuple(one for one in space if one not in of_left and one.extent > 1),
        terms,
        is_weights(left, (*space, *terms), program),
    )


def product_in(node: Reduce, program: Program) -> Product | None:
    return (
        product_of(node.expression, node.axes, node.terms, program) if node.op is Op.ADD else None
    )


def is_tiny(product: Product) -> bool:
    """A plain reduction does it as fast as a matrix, and takes a third of the time to compile."""
    return not product.columns and product.left_items <= 512


def suits_tensor_cores(product: Product, has_streams: bool) -> bool:
    """Otherwise too much of a tile would be padding, as in a depthwise convolution."""
    rows, columns = count_of(product.rows), count_of(product.columns)
    is_tall = product.has_weights and not is_tiny(product) and rows >= (2 if has_streams else 8)
    return product.depth >= 4 and (rows >= 2 and columns >= 2 or is_tall)
