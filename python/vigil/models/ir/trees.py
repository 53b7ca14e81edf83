"""The trees of a forest, in the one form that the C++ part takes."""

from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]

LEAF = -1
"""A leaf has this in place of each child."""


@dataclass(frozen=True, eq=False)
class Nodes:
    """Each array but `categories` has an item for each node. Parents may share a child.

    A NaN goes as `missing_goes_left` says. At a split that has categories, any other feature goes
    left if it is not negative, and is one of them once truncated. At any other split it goes left
    if it is at most `value`.
    """

    left: Array
    right: Array
    feature: Array
    value: Array
    """A split's threshold or a leaf's weight, in float32."""
    missing_goes_left: Array
    first_category: Array
    category_count: Array
    categories: Array


@dataclass(frozen=True, eq=False)
class Trees:
    """Each tree adds the weight of one leaf to one of the forest's outputs."""

    nodes: Nodes
    roots: Array
    outputs: Array


@dataclass(frozen=True)
class Capacity:
    """All that a plan knows of a forest's trees. An update keeps that of the first forest."""

    trees_per_output: int
    has_categories: bool
    bytes: int
    """The most that its packed words may take."""
    usual_bytes: int
    """The shared memory that all of the first forest needs."""
    levels: int
    """How deep a row is expected to go in the first forest's deepest tree."""
