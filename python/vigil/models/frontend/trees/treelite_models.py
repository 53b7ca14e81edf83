"""Turns a model that Treelite has read into a forest, and what its library does with the sums."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import Any

import numpy as np

from ...ir.evaluation import Array
from ...ir.expressions import FLOAT, Expression, Op
from ...ir.graph import Graph
from ...ir.tensors import Tensor, Unsupported
from ...ir.trees import Nodes
from ..operators.ranking import extreme_position, leading, picked
from ..operators.scores import softmax
from ..values import converted
from .ensembles import Weights, check_range, sums_of
from .splits import Splits, at_most, below

# LightGBM takes a feature for zero if its magnitude is at most this.
LIGHTGBM_ZERO = float(np.float32(1e-35))
# These are the bits of a LightGBM split's `decision_type`.
DEFAULT_LEFT, MISSING_TYPE, ZERO_IS_MISSING = 2, 12, 4

LINKS: dict[str, Callable[[Expression], Expression]] = {
    "exponential": Op.EXP,
    "hinge": lambda x: (x > 0).astype(FLOAT),
    "identity": lambda x: x,
    "identity_multiclass": lambda x: x,
    "logarithm_one_plus_exp": lambda x: Op.MAXIMUM(x, 0) + Op.LOG1P(Op.EXP(-abs(x))),
    "signed_square": lambda x: x * abs(x),
}


class NodeType(IntEnum):
    LEAF = 0
    NUMERICAL = 1
    CATEGORICAL = 2


@dataclass(frozen=True)
class TreeliteModel:
    library: str
    """The name of the module that has trained it: "xgboost" or "lightgbm"."""
    model: Any
    """For LightGBM, each split has its `decision_type` in place of its gain."""
    source: bytes
    """The file, as that module can read it."""
    objective: str = ""
    """XGBoost's, of which Treelite keeps only the link function."""
    rounds: int = 0
    """Unless this is 0, the trees of later rounds do not count, and `model` has them score 0."""

    @property
    def gives_class(self) -> bool:
        """Whether the library predicts the index of a class, and not its probability."""
        return self.objective == "multi:softmax"

    @property
    def sorts_outputs(self) -> bool:
        """XGBoost does so to keep quantiles from crossing."""
        return self.objective == "reg:quantileerror"

    def header(self, name: str) -> Any:
        return self.model.get_header_accessor().get_field(name)

    @cached_property
    def _trees(self) -> list[Any]:
        return [self.model.get_tree_accessor(i) for i in range(self.model.num_tree)]

    def field(self, name: str) -> tuple[Array, Array]:
        """The items of all trees in one array, and how many each tree has."""
        parts = [tree.get_field(name) for tree in self._trees]
        return np.concatenate(parts), np.array([len(part) for part in parts])

    def items(self, name: str) -> Array:
        return self.field(name)[0]

    def lists(self, name: str, sizes: Array) -> tuple[Array, Array, Array]:
        """The items of a list that each node has, and each node's first and count."""
        items, counts = self.field(name)
        begin, end = (self.items(f"{name}_{one}").astype(np.int64) for one in ("begin", "end"))
        return items, begin + np.repeat(np.cumsum(counts) - counts, sizes), end - begin


def nodes_of(file: TreeliteModel, types: Array, sizes: Array) -> Nodes:
    first = np.repeat(np.cumsum(sizes) - sizes, sizes)
    left, right = (file.items(name) + first for name in ("cleft", "cright"))
    feature, threshold = file.items("split_index"), file.items("threshold")
    missing = np.where(file.items("default_left"), left, right)
    splits, at = Splits(len(types)), np.flatnonzero(types == NodeType.NUMERICAL)
    if file.library == "xgboost":
        splits.compare(at, feature[at], below(threshold[at]), left[at], right[at], missing[at])
    else:
        add_lightgbm_splits(splits, file, at, (left, right, missing))

    if (at := np.flatnonzero(types == NodeType.CATEGORICAL)).size:
        are_right = file.items("category_list_right_child")[at]
        yes, no = np.where(are_right, right[at], left[at]), np.where(are_right, left[at], right[at])
        categories, begin, counts = file.lists("category_list", sizes)
        sets = categories, begin[at], counts[at]
        splits.categorise(at, feature[at], sets, yes, no, missing[at])
    return splits.nodes


def add_lightgbm_splits(
    splits: Splits, file: TreeliteModel, at: Array, children: tuple[Array, Array, Array]
) -> None:
    left, right, missing = (one[at] for one in children)
    feature, threshold = file.items("split_index")[at], file.items("threshold")[at]
    # What counts as zero goes one way, even if the threshold lies among those numbers.
    zero = np.full(len(at), LIGHTGBM_ZERO)
    beside_zero = np.where(threshold < 0, below(-zero), at_most(zero))
    limit = np.where(abs(threshold) <= zero, beside_zero, at_most(threshold))

    # The gains of a tree end with its last split, so each tree's are found on their own.
    gains, counts = file.field("gain")
    sizes = file.field("node_type")[1]
    shift = np.repeat(np.cumsum(counts - sizes) - (counts - sizes), sizes)
    decision = gains[at + shift[at]].astype(np.int64)
    zero_is_missing = decision & MISSING_TYPE == ZERO_IS_MISSING
    missing = np.where(zero_is_missing, np.where(decision & DEFAULT_LEFT, left, right), missing)

    # Where zero is missing, but lies on the other side, that side tests for it once more.
    zero_is_left = threshold >= 0
    side = np.where(zero_is_left, left, right)
    again = np.flatnonzero(zero_is_missing & (side != missing))
    tests, bounds = splits.add(len(again)), (-zero[again], zero[again])
    splits.between(tests, feature[again], bounds, missing[again], side[again], missing[again])
    left[again] = np.where(zero_is_left[again], tests, left[again])
    right[again] = np.where(zero_is_left[again], right[again], tests)
    splits.compare(at, feature, limit, left, right, missing)


def weights_of(file: TreeliteModel, types: Array, sizes: Array, outputs: int) -> Weights:
    leaves = np.flatnonzero(types == NodeType.LEAF)
    classes = int(file.header("num_class").max())
    # A tree whose leaves have a weight for each target or each class names none of those.
    targets, own = (np.maximum(file.header(name), 0) for name in ("target_id", "class_id"))
    first, length = targets * classes + own, int(file.header("leaf_vector_shape").prod())
    if length == 1:
        values = file.items("leaf_value")[leaves]
    else:
        vectors, begin, counts = file.lists("leaf_vector", sizes)
        if (counts[leaves] != length).any():
            raise Unsupported("only some of its trees have a weight for each output")
        values = vectors[begin[leaves, None] + np.arange(length)].ravel()
    output = (np.repeat(first, sizes)[leaves, None] + np.arange(length)).ravel()
    check_range(output, outputs, "a leaf has a weight for the output")
    if file.header("average_tree_output")[0]:
        trees = np.bincount((first[:, None] + np.arange(length)).ravel())
        values = values / trees[output]
    return Weights(np.repeat(leaves, length), output, values)


def with_truncated_categories(graph: Graph, x: Tensor, features: Array) -> Tensor:
    """LightGBM takes a number between -1 and 0 for the category 0, and a forest for none."""
    lows = graph.constant(-np.isin(np.arange(x.shape[-1]), features).astype(np.float32))
    return graph.apply(lambda x, low: Op.WHERE((x > low) & (x < 0), 0, x), x, lows)


def predictions(graph: Graph, x: Tensor, file: TreeliteModel) -> Tensor:
    """As the library's `predict` gives them, with one axis if each row has one output."""
    if file.model.num_tree == 0:
        raise Unsupported("it has no trees")
    types, sizes = file.field("node_type")
    base = graph.constant(file.header("base_scores").astype(np.float32))
    nodes, weights = nodes_of(file, types, sizes), weights_of(file, types, sizes, base.size)
    if file.library == "lightgbm" and (types == NodeType.CATEGORICAL).any():
        x = with_truncated_categories(
            graph, x, file.items("split_index")[types == NodeType.CATEGORICAL]
        )
    sums = sums_of(graph, x, nodes, np.cumsum(sizes) - sizes, weights, base.size)
    margins, link = graph.apply(Op.ADD, sums, base), file.header("postprocessor")
    if file.gives_class:
        made = converted(graph, extreme_position(graph, Op.MAXIMUM, margins, 1), FLOAT)
    elif file.sorts_outputs and base.size > 1:
        made = picked(graph, margins, leading(graph, graph.apply(lambda x: -x, margins), base.size))
    elif link == "softmax":
        made = softmax(graph, margins)
    elif link in ("sigmoid", "multiclass_ova"):
        slope = graph.constant(file.header("sigmoid_alpha").copy())
        made = graph.apply(lambda x, slope: Op.SIGMOID(x * slope), margins, slope)
    elif link in LINKS:
        made = graph.apply(LINKS[link], margins)
    else:
        raise Unsupported(f"its link function {link!r} is not supported")
    return made.take(1, 0) if made.shape[1] == 1 else made
