"""Writes every kind of split with the two that a forest has, so that each float32 goes its way."""

from dataclasses import fields, replace

import numpy as np

from ...ir.evaluation import Array
from ...ir.trees import LEAF, Nodes


def at_most(thresholds: Array) -> Array:
    """The greatest float32 that is not above each."""
    with np.errstate(over="ignore"):
        rounded = np.asarray(thresholds).astype(np.float32)
        return np.where(rounded > thresholds, np.nextafter(rounded, np.float32(-np.inf)), rounded)


def below(thresholds: Array) -> Array:
    """The greatest float32 that is less than each, or a NaN if there is none."""
    rounded = at_most(thresholds)
    with np.errstate(over="ignore"):
        less = np.where(rounded < thresholds, rounded, np.nextafter(rounded, np.float32(-np.inf)))
    return np.where(thresholds == -np.inf, np.float32(np.nan), less)


class Splits:
    """Begins with a leaf for each node of a file. Every method takes arrays of many splits.

    A method makes the nodes `at` into splits, and adds any further nodes that those need.
    """

    def __init__(self, count: int) -> None:
        self.nodes = self._leaves(count)

    @staticmethod
    def _leaves(count: int) -> Nodes:
        return Nodes(
            left=np.full(count, LEAF),
            right=np.full(count, LEAF),
            feature=np.zeros(count, np.int64),
            value=np.zeros(count, np.float32),
            missing_goes_left=np.zeros(count, bool),
            first_category=np.zeros(count, np.int64),
            category_count=np.zeros(count, np.int64),
            categories=np.zeros(0, np.int64),
        )

    def add(self, count: int) -> Array:
        """Returns the numbers of that many new nodes."""
        first, both = len(self.nodes.left), (self.nodes, self._leaves(count))
        if count:
            names = (field.name for field in fields(Nodes))
            self.nodes = Nodes(*(np.concatenate([getattr(n, one) for n in both]) for one in names))
        return np.arange(first, first + count)

    def _set(self, at: Array, feature: Array, left: Array, right: Array, missing: Array) -> None:
        nodes = self.nodes
        nodes.feature[at], nodes.left[at], nodes.right[at] = feature, left, right
        nodes.missing_goes_left[at] = missing == left

    def compare(
        self, at: Array, feature: Array, limit: Array, yes: Array, no: Array, missing: Array
    ) -> None:
        """Tests whether the feature is at most the limit, which a NaN limit never passes.

        `missing` is the child that a NaN goes to.
        """
        # Every number is at most infinity, so such a split only tells the NaNs from the rest.
        never = np.isnan(limit)
        self._set(at, feature, np.where(never, no, yes), np.where(never, yes, no), missing)
        self.nodes.value[at] = np.where(never, np.inf, limit)

    def between(
        self,
        at: Array,
        feature: Array,
        bounds: tuple[Array, Array],
        yes: Array,
        no: Array,
        missing: Array,
    ) -> None:
        """Tests whether the feature lies from the first bound to the second, both included."""
        upper = self.add(len(at))
        self.compare(at, feature, below(bounds[0]), no, upper, upper)
        self.compare(upper, feature, at_most(bounds[1]), yes, no, missing)

    def among(
        self, at: Array, feature: Array, sets: list[Array], yes: Array, no: Array, missing: Array
    ) -> None:
        """Tests by bisection whether the feature equals a member of its set, which is not empty."""
        ordered = [np.unique(one) for one in sets]
        members, counts = np.concatenate([[], *ordered]), np.array([*map(len, ordered)], np.int64)
        first, split = np.cumsum(counts) - counts, np.arange(len(at))
        while len(at):
            last = counts == 1
            own, value = split[last], members[first[last]]
            self.between(at[last], feature[own], (value, value), yes[own], no[own], missing[own])
            at, first, counts, split = (one[~last] for one in (at, first, counts, split))
            half, lower, upper = counts // 2, self.add(len(at)), self.add(len(at))
            limit = at_most(members[first + half - 1])
            self.compare(at, feature[split], limit, lower, upper, upper)
            at, split = np.concatenate([lower, upper]), np.tile(split, 2)
            first, counts = np.append(first, first + half), np.append(half, counts - half)

    def categorise(
        self,
        at: Array,
        feature: Array,
        sets: tuple[Array, Array, Array],
        yes: Array,
        no: Array,
        missing: Array,
    ) -> None:
        """Tests whether the truncated feature is in its set. It is called at most once.

        `sets` are all the categories, and each split's first and count.
        """
        categories, first, counts = sets
        self._set(at, feature, yes, no, missing)
        self.nodes.first_category[at], self.nodes.category_count[at] = first, counts
        self.nodes = replace(self.nodes, categories=categories)
        empty = counts == 0
        never = np.full(empty.sum(), np.nan)
        self.compare(at[empty], feature[empty], never, yes[empty], no[empty], missing[empty])
