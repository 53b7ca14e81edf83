"""Puts the weights of each product and recurrence in the order in which a GPU reads them."""

from collections.abc import Sequence

import numpy as np

from ..ir.evaluation import Array, Evaluator
from ..ir.expressions import FLOAT, Expression, Load
from ..ir.indices import Index, Variable, count_of
from ..ir.nodes import Constant, Forest, Program, Recurrence
from .forests import reserved_words
from .operands import fresh_numbers
from .products import is_weights
from .stages import Stage

Variables = Sequence[Variable]


def stacked(program: Program, lefts: Sequence[Expression], *parts: Variables) -> Array:
    """As (group, row, term), for the variables of those three."""

    def items_of(number: int) -> Array:
        node = program[number]
        assert isinstance(node, Constant)
        return node.values

    evaluator, variables = Evaluator(items_of, {}), [one for part in parts for one in part]
    levels = [evaluator.over(left, variables).reshape(*map(count_of, parts)) for left in lefts]
    with np.errstate(over="ignore"):
        return np.concatenate(levels, 1, dtype=FLOAT, casting="unsafe")


def in_steps(matrices: Array) -> Array:
    """As (group, step, row, 16), so that a warp reads neighbouring bytes in each step."""
    padded = np.pad(matrices, [(0, 0), (0, 0), (0, -matrices.shape[2] % 16)])
    return padded.reshape(*padded.shape[:2], -1, 16).swapaxes(1, 2)


def packed_item(weights: Constant, group: Index, row: Index, term: Index) -> Load:
    """Of what `in_steps` has made."""
    return Load(FLOAT, weights.number, (group, term // 16, row, term % 16))


def pack_weights(program: Program, stages: list[Stage]) -> Program:
    """Sets the stages' `weights`, and returns the program with those."""
    numbers, added = fresh_numbers(program), {}
    for stage in stages:
        product, root = stage.product, stage.root
        if product is not None and product.has_weights:
            values = stacked(program, product.lefts, product.groups, product.rows, product.terms)
            values = values[0] if stage.is_matrix else in_steps(values)
        elif isinstance(root, Recurrence) and all(
            is_weights(one, (*root.axes, root.term), program) for one in root.weights
        ):
            parts = root.axes[:1], root.axes[2:], [root.term]
            values = in_steps(stacked(program, root.weights, *parts))
        elif isinstance(root, Forest):
            # Its trees are packed once the number of blocks is known.
            values = np.zeros(reserved_words(root), FLOAT)
        else:
            continue
        stage.weights = Constant(next(numbers), values.shape, FLOAT, values)
        added[stage.weights.number] = stage.weights
    return {**program, **added}
