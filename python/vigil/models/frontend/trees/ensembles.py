"""Checks the trees of a file, and adds them to a graph as a forest."""

from dataclasses import dataclass

import numpy as np

from ...ir.evaluation import Array
from ...ir.expressions import FLOAT, Load
from ...ir.graph import Graph
from ...ir.nodes import Forest
from ...ir.tensors import Tensor, Unsupported
from ...ir.trees import LEAF, Nodes, Trees
from ..values import converted

MAX_NODES = 1 << 25


@dataclass(frozen=True)
class Weights:
    """Each is added to its output when a row reaches its leaf. A leaf may have any number."""

    leaves: Array
    outputs: Array
    values: Array


def damaged(cause: str) -> Unsupported:
    return Unsupported(f"its trees are damaged: {cause}")


def check_range(numbers: Array, count: int, subject: str) -> None:
    if (wrong := numbers[(numbers < 0) | (numbers >= count)]).size:
        raise damaged(f"{subject} {wrong[0]}, which is out of range for {count}")


def check_lengths(**arrays: Array) -> None:
    if len({len(one) for one in arrays.values()}) > 1:
        lengths = ", ".join(f"{len(one)} {name}" for name, one in arrays.items())
        raise damaged(f"they are cut off, with {lengths}")


def children_of(nodes: Nodes, parents: Array) -> Array:
    parents = parents[nodes.left[parents] != LEAF]
    return np.concatenate([nodes.left[parents], nodes.right[parents]])


def check_for_cycles(nodes: Nodes) -> None:
    """Nodes without a parent are removed until none is left, or all that are left have one."""
    count = len(nodes.left)
    parents = np.bincount(children_of(nodes, np.arange(count)), minlength=count)
    level = np.flatnonzero(parents == 0)
    while level.size:
        children, times = np.unique(children_of(nodes, level), return_counts=True)
        parents[children] -= times
        level = children[parents[children] == 0]
    if parents.any():
        raise damaged("they have a cycle")


def distinct(numbers: Array) -> Array:
    """In order. None of the numbers is negative."""
    ordered = np.sort(numbers)
    return np.compress(np.diff(ordered, prepend=-1) != 0, ordered)


def members_of(nodes: Nodes, roots: Array) -> Array:
    """Each tree with each node that it reaches, as `tree * count of nodes + node`, in order."""
    count = len(nodes.left)
    levels = [np.arange(len(roots)) * count + roots]
    total = 0
    while (level := levels[-1]).size:
        if (total := total + level.size) > MAX_NODES:
            raise Unsupported(f"its trees have more than the limit of {MAX_NODES:,} nodes")
        level = level[nodes.left[level % count] != LEAF]
        own = level % count
        levels.append(distinct(np.tile(level - own, 2) + children_of(nodes, own)))
    return distinct(np.concatenate(levels))


def with_one_output_each(nodes: Nodes, roots: Array, weights: Weights) -> Trees:
    """A tree is copied once for each output that its leaves have weights for."""
    count, members = len(nodes.left), members_of(nodes, roots)
    tree, source = np.divmod(members, count)
    copies, values, outputs, total = [], [], [], 0
    for output in distinct(weights.outputs):
        own = weights.outputs == output
        has_weight = np.bincount(weights.leaves[own], minlength=count) > 0
        is_copied = np.bincount(tree[has_weight[source]], minlength=len(roots)) > 0
        copies.append(copied := np.flatnonzero(is_copied[tree]))
        values.append(np.bincount(weights.leaves[own], weights.values[own], count)[source[copied]])
        outputs.append(np.full(copied.size, output))
        if (total := total + copied.size) > MAX_NODES:
            raise Unsupported(f"its trees have more than the limit of {MAX_NODES:,} nodes")
    if total == 0:
        raise Unsupported("it has no trees")
    copied, output_of = np.concatenate(copies), np.concatenate(outputs)
    old, is_leaf = source[copied], nodes.left[source[copied]] == LEAF

    def renumbered(children: Array) -> Array:
        """A copy of a tree keeps the order of its nodes, and so their distances."""
        distance = np.searchsorted(members, members[copied] - old + children[old]) - copied
        return np.where(is_leaf, LEAF, np.arange(total) + distance)

    with np.errstate(over="ignore"):
        value = np.where(is_leaf, np.concatenate(values), nodes.value[old]).astype(np.float32)
    made = Nodes(
        renumbered(nodes.left),
        renumbered(nodes.right),
        nodes.feature[old],
        value,
        nodes.missing_goes_left[old],
        nodes.first_category[old],
        nodes.category_count[old],
        nodes.categories,
    )
    new_roots = np.flatnonzero(old == roots[tree[copied]])
    return Trees(made, new_roots, output_of[new_roots])


def sums_of(
    graph: Graph, x: Tensor, nodes: Nodes, roots: Array, weights: Weights, outputs: int
) -> Tensor:
    """For each row of `x` and each output, the sum of the weights of the leaves that it reaches."""
    if x.ndim not in (1, 2):
        raise Unsupported(f"its input has the shape {x.shape}, and must be rows of features")
    rows = converted(graph, x.reshape(-1, x.shape[-1]), FLOAT)
    if not isinstance(rows.expression, Load):
        # Every split reads a feature, so a view that joins or pads them is copied first.
        rows = graph.apply(lambda x: x + 0, rows)
    check_range(nodes.feature, rows.shape[1], "a split reads the feature")
    check_range(weights.outputs, outputs, "a leaf has a weight for the output")
    check_for_cycles(nodes)
    trees = with_one_output_each(nodes, roots, weights)
    if np.isnan(trees.nodes.value).any():
        raise damaged("a leaf has a weight that is not a number")
    fields = rows.expression, rows.shape[1], trees
    return graph.tensor_of(graph.add(Forest, (rows.shape[0], outputs), FLOAT, *fields))
