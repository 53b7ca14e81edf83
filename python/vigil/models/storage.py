"""Decides where a block keeps each vector that stages store."""

from collections import defaultdict

from .graph import Vector
from .lowering import Network
from .schedule import MatrixStage, Schedule, Stage, operands_of, targets_of


def vectors_of(stage: Stage) -> set[Vector]:
    return {*targets_of(stage), *operands_of(stage)}


def reuse_storage(network: Network, schedule: Schedule) -> dict[Vector, Vector]:
    """For a vector that lives within a step, the earlier one whose place it takes."""
    lasting = {vector for _, vector in (*network.outputs, *network.states)}
    lasting |= {one for stage in schedule.commit + schedule.prepare for one in vectors_of(stage)}
    multiplied = {stage.x for stage in schedule.stages if isinstance(stage, MatrixStage)}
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
