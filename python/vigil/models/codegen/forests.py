"""Writes what a handler needs for its forests: their members, their loading and their calls."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from ...dtypes import round_up
from ..ir.evaluation import Array
from ..ir.indices import axes_of
from ..ir.nodes import Forest
from ..passes.forests import least_bytes, outgrown, packed, reserved_words, shape_of
from ..passes.memory import Home
from ..passes.placement import Placement
from ..passes.stages import Stage

if TYPE_CHECKING:
    from .stages import StageWriter

# A forest reads its deep levels faster if its words begin at a multiple of this.
ALIGNMENT = 32


def forests_of(placement: Placement) -> Iterator[tuple[str, Stage, Forest]]:
    """Each with the name of its member of `resident`."""
    stages = placement.schedule.stages
    found = [(stage, stage.root) for stage in stages if isinstance(stage.root, Forest)]
    return ((f"forest{i}", stage, forest) for i, (stage, forest) in enumerate(found))


def span_of(placement: Placement, stage: Stage, forest: Forest) -> tuple[int, int]:
    """The first of its words among the weights, and how many it may have."""
    assert stage.weights is not None
    first = round_up(placement.fit.places[stage.weights.number].offset, ALIGNMENT) // 4
    return first, reserved_words(forest) - ALIGNMENT // 4


def pack_forests(placement: Placement, weights: Array) -> None:
    for _, stage, forest in forests_of(placement):
        words = packed(forest, placement.fit.blocks)
        first, count = span_of(placement, stage, forest)
        if words.size > count:
            raise outgrown(
                f"{words.nbytes:,} bytes, and the loaded model has room for {4 * count:,}"
            )
        weights.view(np.uint32)[first : first + words.size] = words


def forest_members(placement: Placement) -> Iterator[str]:
    fit = placement.fit
    for name, stage, forest in forests_of(placement):
        size = least_bytes(forest, fit.blocks) + fit.methods[stage].chip_bytes
        fields = (*shape_of(forest, fit.blocks), size // 32 * 32 - 32)
        yield f"vigil::forest<vigil::forest_shape{{{str(fields)[1:-1].lower()}}}> {name};"


def forest_loads(placement: Placement) -> Iterator[str]:
    """A forest goes on reading its words, so it loads them from the handler's own copy."""
    for name, stage, forest in forests_of(placement):
        first, count = span_of(placement, stage, forest)
        yield "team.sync();"
        yield f"if (!net.{name}.load(team, weights.data() + {first}, {count})) {{"
        yield "  if (team.block().rank() == 0) net.has_weights = false;"
        yield "  return team.fail(wrong_weights);"
        yield "}"


def prediction(writer: "StageWriter", stage: Stage, forest: Forest) -> tuple[str, str, str]:
    """The beginning of the call, and the statements that read a feature and take a sum."""
    name = next(name for name, own, _ in forests_of(writer.placement) if own is stage)
    (row, output), feature = forest.axes, axes_of((forest.shape[0], forest.features))[1]
    of_row = writer.spread("row", (writer.slots, row))
    read = writer.scope(of_row | writer.spread("feature", [feature])).text(forest.rows)
    store = writer.scope(of_row | writer.spread("output", [output])).store(forest.whole, "sum")
    # Every block gets the sums, and only one may write what all of them share.
    if writer.fit.places[forest.number].home is Home.DEVICE:
        store = f"if (team.block_index() == 0) {store}"
    return f"net.{name}.predict(team, {writer.count([row])}", f"return {read};", store
