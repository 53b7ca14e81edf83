"""Rows that take all ways through a forest, which uniform random numbers seldom do."""

import numpy as np

from .ir.evaluation import Array
from .ir.expressions import FLOAT, nodes_in
from .ir.nodes import Forest, Input
from .ir.trees import LEAF, Nodes
from .passes.forests import forests_in
from .plan import Plan

SPECIAL_VALUES = np.array([np.nan, np.inf, -np.inf, 0, -0.5], FLOAT)


def forest_on_input(plan: Plan, is_library_file: bool) -> Forest | None:
    """The forest whose features are the model's only input, if there is one."""
    program, inputs = plan.placement.schedule.program, plan.signature.inputs
    for forest in forests_in(program) if len(inputs) == 1 and inputs[0].dtype == FLOAT else ():
        reads_input = isinstance(program[nodes_in(forest.rows)[0]], Input) or is_library_file
        if reads_input and inputs[0].shape[-1:] == (forest.features,):
            return forest
    return None


def rows_on_thresholds(nodes: Nodes, features: int, count: int) -> Array:
    """Each feature is a threshold or a category of one of its splits."""
    random, rows = np.random.default_rng(1), np.zeros((count, features), FLOAT)
    splits = np.flatnonzero((nodes.left != LEAF) & np.isfinite(nodes.value))
    splits = splits[np.argsort(nodes.feature[splits])]
    used, first, counts = np.unique(nodes.feature[splits], return_index=True, return_counts=True)
    chosen = splits[first + random.integers(counts, size=(count, len(used)))]
    values, has_set = nodes.value[chosen], nodes.category_count[chosen] > 0
    own = chosen[has_set]
    values[has_set] = nodes.categories[
        nodes.first_category[own] + random.integers(nodes.category_count[own])
    ]
    rows[:, used] = values
    return rows


def with_whole_categories(rows: Array, nodes: Nodes) -> Array:
    """Rounds the features that are tested for equality, where ONNX Runtime may truncate them."""
    lower = np.flatnonzero(nodes.left != LEAF)
    upper = nodes.right[lower]
    is_equality = (nodes.left[upper] != LEAF) & (nodes.feature[upper] == nodes.feature[lower])
    is_equality &= nodes.value[upper] == next_above(nodes.value[lower])
    is_category = np.isin(np.arange(rows.shape[1]), nodes.feature[lower[is_equality]])
    return np.where(is_category, np.round(rows), rows)


def next_above(values: Array) -> Array:
    with np.errstate(over="ignore"):
        return np.asarray(np.nextafter(values, np.inf))


def varied_rows(forest: Forest, count: int) -> Array:
    """They lie a little above the thresholds, where all predictors agree."""
    rows = rows_on_thresholds(forest.trees.nodes, forest.features, count)
    rows = np.clip(rows, -1e30, 1e30)
    return with_whole_categories(rows + (abs(rows) * 1e-6 + 1e-6), forest.trees.nodes)


def hard_rows(forest: Forest, count: int) -> Array:
    """They lie on the thresholds or just above, and a tenth of their items are special values."""
    random = np.random.default_rng(2)
    rows = rows_on_thresholds(forest.trees.nodes, forest.features, count)
    rows = np.where(random.random(rows.shape) < 0.5, rows, next_above(rows))
    rows = np.where(
        random.random(rows.shape) < 0.1, random.choice(SPECIAL_VALUES, rows.shape), rows
    )
    return with_whole_categories(rows, forest.trees.nodes)


def as_steps(rows: Array, shape: tuple[int, ...]) -> list[list[Array]]:
    return [[step] for step in rows.reshape(-1, *shape)]
