"""The tree ensembles of `ai.onnx.ml`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from enum import IntEnum
from typing import Any

import numpy as np

from ...ir.evaluation import Array
from ...ir.expressions import Op
from ...ir.tensors import Tensor, Unsupported
from ...ir.trees import Nodes
from ..trees.ensembles import Weights, check_lengths, check_range, damaged, sums_of
from ..trees.splits import Splits, at_most, below
from ..values import Value
from .registry import Node, ml_operator
from .scores import (
    TRANSFORMS,
    floats,
    label_by_limit,
    label_of_best,
    labels_of,
    of_both_classes,
    transformed,
)

Attributes = Mapping[str, Any]
AVERAGE, SUM = 0, 1


class Mode(IntEnum):
    """As `TreeEnsemble` numbers them. Only the older operators have a mode for leaves."""

    BRANCH_LEQ = 0
    BRANCH_LT = 1
    BRANCH_GTE = 2
    BRANCH_GT = 3
    BRANCH_EQ = 4
    BRANCH_NEQ = 5
    BRANCH_MEMBER = 6
    LEAF = 7


def integers(given: Attributes, name: str) -> Array:
    return np.array(given.get(name, ()), np.int64)


def numbers(given: Attributes, name: str) -> Array:
    """From the attribute of that name, or from the tensor that may stand for it."""
    return np.array(given.get(f"{name}_as_tensor", given.get(name, ())), np.float64).ravel()


def rounded_as(x: Value, given: dict[str, Any]) -> dict[str, Any]:
    """Rows of float64 are rounded, so a value on a threshold stays there only if that is too."""
    if x.declared != np.float64:
        return given
    names = "nodes_splits", "nodes_values_as_tensor", "membership_values"
    with np.errstate(over="ignore"):
        return {**given, **{n: given[n].astype(np.float32) for n in names if n in given}}


def nodes_from(
    given: Attributes, count: int, modes: Array, thresholds: Array, yes: Array, no: Array
) -> Nodes:
    """The first of `count` nodes are those of the attributes, and the others are leaves."""
    feature = integers(given, "nodes_featureids")
    tracks_true = integers(given, "nodes_missing_value_tracks_true")
    tracks_true = tracks_true if tracks_true.size else np.zeros_like(modes)
    check_lengths(modes=modes, features=feature, thresholds=thresholds, defaults=tracks_true)
    missing = np.where((tracks_true != 0) | (modes == Mode.BRANCH_NEQ), yes, no)
    is_negated = np.isin(modes, [Mode.BRANCH_GT, Mode.BRANCH_GTE, Mode.BRANCH_NEQ])
    # No number is above or below a NaN, so a comparison with one is not the opposite of another.
    is_negated &= ~np.isnan(thresholds) | (modes == Mode.BRANCH_NEQ)
    yes, no, splits = np.where(is_negated, no, yes), np.where(is_negated, yes, no), Splits(count)

    at = np.flatnonzero(modes <= Mode.BRANCH_GT)
    is_strict = np.isin(modes[at], [Mode.BRANCH_LT, Mode.BRANCH_GTE])
    limit = np.where(is_strict, below(thresholds[at]), at_most(thresholds[at]))
    splits.compare(at, feature[at], limit, yes[at], no[at], missing[at])

    at = np.flatnonzero((modes == Mode.BRANCH_EQ) | (modes == Mode.BRANCH_NEQ))
    splits.between(at, feature[at], (thresholds[at],) * 2, yes[at], no[at], missing[at])

    if (at := np.flatnonzero(modes == Mode.BRANCH_MEMBER)).size:
        # A NaN ends each set. It also stands for the members of an empty one, as nothing equals it.
        members = numbers(given, "membership_values")
        parts = np.split(members, np.flatnonzero(np.isnan(members)) + 1)
        sets = [part[: max(len(part) - 1, 1)] for part in parts[:-1]]
        if len(sets) != len(at):
            raise damaged(f"they have {len(sets)} sets for {len(at)} tests of membership")
        splits.among(at, feature[at], sets, yes[at], no[at], missing[at])
    return splits.nodes


def listed_trees(given: Attributes, prefix: str) -> tuple[Nodes, Array, Weights]:
    """The nodes, the roots and the weights of an operator that names nodes by tree and number."""
    trees, ids = integers(given, "nodes_treeids"), integers(given, "nodes_nodeids")
    yes, no = integers(given, "nodes_truenodeids"), integers(given, "nodes_falsenodeids")
    codes = {mode.name: int(mode) for mode in Mode if mode is not Mode.BRANCH_MEMBER}
    if unknown := set(names := given.get("nodes_modes", ())) - codes.keys():
        raise Unsupported(f"its split mode {min(unknown)!r:.80} is not supported")
    modes = np.fromiter(map(codes.__getitem__, names), np.int64)
    check_lengths(modes=modes, trees=trees, nodes=ids, true_children=yes, false_children=no)
    if not modes.size:
        raise Unsupported("it has no trees")

    def keys_of(trees: Array, ids: Array) -> Array:
        check_range(np.append(trees, ids), 1 << 31, "they name the tree or the node")
        return trees << 32 | ids

    order = np.argsort(keys := keys_of(trees, ids), kind="stable")
    if not np.diff(keys := keys[order]).all():
        raise damaged("two nodes of a tree have the same number")

    def positions(trees: Array, ids: Array) -> Array:
        found = np.minimum(np.searchsorted(keys, wanted := keys_of(trees, ids)), len(keys) - 1)
        if (lost := np.flatnonzero(keys[found] != wanted)).size:
            raise damaged(f"the tree {trees[lost[0]]} has no node {ids[lost[0]]}")
        return order[found]

    at = modes != Mode.LEAF
    yes[at], no[at] = positions(trees[at], yes[at]), positions(trees[at], no[at])
    nodes = nodes_from(given, len(modes), modes, numbers(given, "nodes_values"), yes, no)
    owners, leaves, outputs = (
        integers(given, f"{prefix}_{name}") for name in ("treeids", "nodeids", "ids")
    )
    values = numbers(given, f"{prefix}_weights")
    check_lengths(trees=owners, leaves=leaves, outputs=outputs, weights=values)
    # A tree's root is the first of its nodes.
    roots = np.unique(trees, return_index=True)[1]
    return nodes, roots, Weights(positions(owners, leaves), outputs, values)


def averaged(weights: Weights, roots: Array) -> Weights:
    return replace(weights, values=weights.values / len(roots))


def with_base(node: Node, sums: Tensor, base: Array) -> Tensor:
    """A base of zeros is added too, because `update` may bring another."""
    if len(base) not in (0, sums.shape[1]):
        raise Unsupported(f"it has {len(base)} base values for {sums.shape[1]} outputs")
    items = base if len(base) else np.zeros(sums.shape[1])
    return node.graph.apply(Op.ADD, sums, floats(node.graph, items))


@ml_operator("TreeEnsemble", aggregate_function=(AVERAGE, SUM), post_transform=range(5))
def tree_ensemble(
    node: Node,
    x: Value,
    /,
    *,
    n_targets: int,
    aggregate_function: int = SUM,
    post_transform: int = 0,
    **given: Any,
) -> Tensor:
    given = rounded_as(x, given)
    modes, roots = integers(given, "nodes_modes").ravel(), integers(given, "tree_roots")
    outputs, values = integers(given, "leaf_targetids"), numbers(given, "leaf_weights")
    check_lengths(outputs=outputs, weights=values)
    check_range(modes, Mode.LEAF, "a split has the mode")
    check_range(roots, len(modes), "a root is the node")

    def children(side: str) -> Array:
        """The leaves come after the splits."""
        ids, are_leaves = (integers(given, f"nodes_{side}{one}") for one in ("nodeids", "leafs"))
        check_lengths(modes=modes, children=ids, leaf_flags=are_leaves)
        check_range(ids[are_leaves == 0], len(modes), "a child is the node")
        check_range(ids[are_leaves != 0], len(values), "a child is the leaf")
        return np.where(are_leaves, ids + len(modes), ids)

    count, thresholds = len(modes) + len(values), numbers(given, "nodes_splits")
    nodes = nodes_from(given, count, modes, thresholds, children("true"), children("false"))
    weights = Weights(np.arange(len(modes), count), outputs, values)
    weights = averaged(weights, roots) if aggregate_function == AVERAGE else weights
    sums = sums_of(node.graph, x, nodes, roots, weights, n_targets)
    return transformed(node.graph, sums, TRANSFORMS[post_transform])


@ml_operator(
    "TreeEnsembleRegressor", aggregate_function=("AVERAGE", "SUM"), post_transform=TRANSFORMS
)
def regress_with_trees(
    node: Node,
    x: Value,
    /,
    *,
    n_targets: int = 1,
    aggregate_function: str = "SUM",
    post_transform: str = "NONE",
    **given: Any,
) -> Tensor:
    nodes, roots, weights = listed_trees(rounded_as(x, given), "target")
    weights = averaged(weights, roots) if aggregate_function == "AVERAGE" else weights
    sums = sums_of(node.graph, x, nodes, roots, weights, n_targets)
    scores = with_base(node, sums, numbers(given, "base_values"))
    return transformed(node.graph, scores, post_transform)


@ml_operator("TreeEnsembleClassifier", post_transform=TRANSFORMS)
def classify_with_trees(
    node: Node,
    x: Value,
    /,
    *,
    classlabels_int64s: Sequence[int] = (),
    classlabels_strings: Sequence[str] = (),
    post_transform: str = "NONE",
    **given: Any,
) -> list[Tensor]:
    graph, labels = node.graph, labels_of(classlabels_int64s, classlabels_strings)
    nodes, roots, weights = listed_trees(rounded_as(x, given), "class")
    base = numbers(given, "base_values")
    if len(labels) != 2:
        scores = with_base(node, sums_of(graph, x, nodes, roots, weights, len(labels)), base)
        return [label_of_best(graph, scores, labels), transformed(graph, scores, post_transform)]

    if len(base) > 1:
        raise Unsupported("two base values for two classes are not defined; export it with one")
    # Weights that are never negative are taken for probabilities, and any others for margins.
    are_probabilities = bool((weights.values >= 0).all())
    limit = floats(graph, 0.5 * are_probabilities)
    if not weights.outputs.any():
        # Exporters give the weights of the second class under the number of the first.
        score = with_base(node, sums_of(graph, x, nodes, roots, weights, 1), base)
        scores = of_both_classes(graph, score, floats(graph, are_probabilities), post_transform)
        return [label_by_limit(graph, score, limit, labels), scores]
    sums = sums_of(graph, x, nodes, roots, weights, 2)
    if weights.outputs.all():
        label = label_by_limit(graph, sums.slice(1, range(1, 2)), limit, labels)
        return [label, transformed(graph, sums, post_transform)]
    scores = with_base(node, sums, np.array([base.sum(), 0]))
    label = label_by_limit(graph, scores.slice(1, range(1, 2)), floats(graph, 0), [0, 1])
    return [label, transformed(graph, scores, post_transform)]
