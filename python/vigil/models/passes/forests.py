"""Reserves room for each forest, predicts its time, and packs its trees.

A plan depends only on a forest's capacity, so that `update` can bring trees of another shape.
"""

from collections.abc import Sequence
from dataclasses import replace
from math import ceil, log2

import numpy as np

from ... import _native
from ...dtypes import round_up
from ...errors import ModelError
from ..ir.evaluation import Array
from ..ir.nodes import Forest, Program
from ..ir.trees import LEAF, Capacity, Trees

HEADROOM = 2
"""A later forest may have this many times the trees and the bytes of the first."""
LEAST_TREES = 32
LEAST_BYTES = 64 << 10
# Each of up to 128 blocks may have an empty tree of 48 bytes for each output.
PADDING = 128 * 48
# This word of a packed forest has the bytes with which each block keeps all its trees on chip.
WHOLE_SIZE_WORD = 7
# Whole trees do not divide evenly among blocks.
UNEVEN_SHARES = 1.1
# Few rows go deeper than this, so further levels add nothing to the predicted time.
MOST_LEVELS = 32

# In microseconds:
FOREST_STAGE = 0.3
ROUND = 0.15
LEVEL_ON_CHIP = 0.03
LEVEL_IN_L2 = 0.2
LEVEL_WITH_SETS = 0.035


def forests_in(program: Program) -> list[Forest]:
    return [node for node in program.values() if isinstance(node, Forest)]


def capacity_of(forest: Forest) -> Capacity:
    assert forest.capacity is not None
    return forest.capacity


def shape_of(forest: Forest, blocks: int) -> tuple[int, int, int, int, bool]:
    """The first fields of `forest_shape` in C++."""
    capacity = capacity_of(forest)
    trees = capacity.trees_per_output
    return forest.features, forest.shape[1], blocks, trees, capacity.has_categories


def packed(forest: Forest, blocks: int) -> Array:
    trees, nodes = forest.trees, forest.trees.nodes
    try:
        return _native.pack_forest(
            nodes.left.astype(np.int32),
            nodes.right.astype(np.int32),
            nodes.feature.astype(np.uint32),
            nodes.value,
            nodes.missing_goes_left,
            nodes.first_category.astype(np.int32),
            np.where(nodes.category_count, nodes.category_count, -1).astype(np.int32),
            nodes.categories.astype(np.uint32),
            trees.roots.astype(np.int32),
            trees.outputs.astype(np.uint32),
            shape_of(forest, blocks),
        )
    except _native.Error as problem:
        raise ModelError(str(problem)) from None


def levels_of(trees: Trees) -> int:
    """Returns the depth of the deepest tree, because the others wait for it."""
    nodes, level = trees.nodes, trees.roots
    for depth in range(MOST_LEVELS):
        if not (splits := level[nodes.left[level] != LEAF]).size:
            return depth
        level = np.union1d(nodes.left[splits], nodes.right[splits])
    return MOST_LEVELS


def with_headroom(forest: Forest) -> Forest:
    trees = forest.trees
    most = max(HEADROOM * int(np.bincount(trees.outputs).max()), LEAST_TREES)
    has_categories = bool(trees.nodes.category_count.any())
    capacity = Capacity(most, has_categories, 0, 0, 0)
    words = packed(replace(forest, capacity=capacity), 1)
    capacity = replace(
        capacity,
        bytes=max(HEADROOM * words.nbytes, LEAST_BYTES),
        usual_bytes=int(words[WHOLE_SIZE_WORD]),
        levels=levels_of(trees),
    )
    return replace(forest, capacity=capacity)


def outgrown(what: str) -> ModelError:
    return ModelError(f"vigil: the new forest has {what}; load it anew")


def within(forest: Forest, capacity: Capacity) -> Forest:
    if (most := np.bincount(forest.trees.outputs).max()) > capacity.trees_per_output:
        raise outgrown(
            f"{most:,} trees for an output, and the loaded model has room for "
            f"{capacity.trees_per_output:,}"
        )
    if forest.trees.nodes.category_count.any() and not capacity.has_categories:
        raise outgrown("categorical splits, and the loaded model has none")
    return replace(forest, capacity=capacity)


def with_capacities(program: Program, loaded: Sequence[Capacity]) -> Program:
    """For an update, `loaded` are those of the model that is being served."""
    forests = forests_in(program)
    are_given = len(loaded) == len(forests)
    made = map(within, forests, loaded) if are_given else map(with_headroom, forests)
    return program | {forest.number: forest for forest in made}


def least_bytes(forest: Forest, blocks: int) -> int:
    """Of each block's shared memory, which always holds the roots."""
    return _native.forest_bytes(shape_of(forest, blocks), 0)


def reserved_words(forest: Forest) -> int:
    """Each block's part is padded, so there is some room for that too."""
    return round_up(capacity_of(forest).bytes + PADDING * (4 + forest.shape[1]), 32) // 4


def usual_bytes(forest: Forest, blocks: int) -> int:
    """With these a block keeps all its trees of the first forest on chip."""
    return ceil(capacity_of(forest).usual_bytes / blocks * (UNEVEN_SHARES if blocks > 1 else 1))


def chip_bytes_of(forests: Sequence[Forest], blocks: int, room: int) -> list[int]:
    """Divides the shared memory that is free beyond their `least_bytes`."""
    wanted = [HEADROOM * usual_bytes(forest, blocks) for forest in forests]
    share = min(room / max(sum(wanted), 1), 1)
    return [int(share * size) // 32 * 32 for size in wanted]


def walking_time(forest: Forest, blocks: int, threads: int, requests: int, kept: int) -> float:
    """Without the exchange of the sums. Each block has `kept` bytes of its trees on chip."""
    capacity = capacity_of(forest)
    # Each tree that there is room for takes a thread, but the last ones are empty and end at once.
    own, sums = ceil(capacity.trees_per_output / blocks), forest.size * requests
    rounds, walks = (ceil(own * count / threads) for count in (sums, sums - 1 + 1 / HEADROOM))
    excess = usual_bytes(forest, blocks) / max(kept, 32)
    far = min(2 + 1.5 * log2(excess), capacity.levels) if excess > 1 else 0
    walk = LEVEL_ON_CHIP * (capacity.levels - far) + LEVEL_IN_L2 * far
    walk += LEVEL_WITH_SETS * capacity.levels * capacity.has_categories
    return FOREST_STAGE + ROUND * rounds + walk * walks
