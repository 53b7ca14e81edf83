"""Decides where a block keeps each vector that stages store."""

from collections import defaultdict

import numpy as np

from ..jit.structs import is_dense_vector
from .graph import Constant, Input, Vector
from .lowering import Network
from .schedule import MatrixStage, Schedule, Stage, operands_of, targets_of


def vectors_of(stage: Stage) -> set[Vector]:
    return {*targets_of(stage), *operands_of(stage)}


def only_multiplied(network: Network, schedule: Schedule) -> set[Vector]:
    """The vectors that nothing but matrices read, and that may so be kept in their precision."""
    exact = {vector for _, vector in network.outputs}
    exact.update(vector for pair in network.states for vector in pair)
    read = set()
    for stage in schedule.stages:
        read.update(operands := operands_of(stage))
        exact.update(operands[1:] if isinstance(stage, MatrixStage) else operands)
    return read - exact


def multiplying_copies(network: Network, schedule: Schedule, in_halves: bool) -> set[MatrixStage]:
    """The stages whose vector is not stored as their matrix needs it."""
    rounded = only_multiplied(network, schedule)

    def is_ready(stage: MatrixStage) -> bool:
        x = stage.x
        if not isinstance(x, Input):
            return not isinstance(x, Constant) and (x in rounded or not in_halves)
        port = network.inputs[x.position]
        is_aligned = len(network.inputs) == 1 and is_dense_vector(np.dtype((port.dtype, x.size)))
        return stage in schedule.step and is_aligned and (port.dtype == np.float16) == in_halves

    matrices = (stage for stage in schedule.stages if isinstance(stage, MatrixStage))
    return {stage for stage in matrices if stage.is_sparse or not is_ready(stage)}


def reuse_storage(network: Network, schedule: Schedule) -> dict[Vector, Vector]:
    """For a vector that lives within a step, the earlier one whose place it takes."""
    lasting = {vector for _, vector in (*network.outputs, *network.states)}
    lasting |= {one for stage in schedule.commit + schedule.prepare for one in vectors_of(stage)}
    multiplied = only_multiplied(network, schedule)
    last_stage = {vector: stage for stage in schedule.step for vector in vectors_of(stage)}

    places: dict[Vector, Vector] = {}
    # By their type in C++: what is multiplied may be in halves.
    free: dict[tuple[int, bool], list[Vector]] = defaultdict(list)
    for stage in schedule.step:
        for vector in targets_of(stage):
            if vector not in lasting and vector not in places:
                spare = free[vector.size, vector in multiplied]
                places[vector] = spare.pop() if spare else vector
        for vector in sorted(vectors_of(stage) & places.keys(), key=lambda one: one.number):
            if last_stage[vector] is stage:
                free[vector.size, vector in multiplied].append(places[vector])
    return {vector: place for vector, place in places.items() if place is not vector}


def only_replied(network: Network, schedule: Schedule, shared: set[Stage]) -> set[Vector]:
    """The outputs that a block can write straight into its response."""
    outputs = [vector for _, vector in network.outputs]
    written = {one for stage in schedule.step if stage not in shared for one in targets_of(stage)}
    read = {vector for stage in schedule.stages for vector in operands_of(stage)}
    read |= {vector for _, vector in network.states}
    return {vector for vector in written - read if outputs.count(vector) == 1}
