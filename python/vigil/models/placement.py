"""Chooses the number of blocks, and which stages they share, by a model of their times."""

from dataclasses import dataclass
from math import ceil

from ..errors import ModelError
from .graph import Constant, Input, Vector
from .lowering import Network
from .schedule import LoopStage, MatrixStage, Schedule, Stage, operands_of, targets_of
from .storage import multiplying_copies, reuse_storage

THREADS = 256
BLOCK_COUNTS = (1, 2, 4, 6, 8, 10, 12, 15, 20, 24, 32, 48, 64, 96, 128)
MAX_GATHERED_ITEMS = 8192
MAX_RESIDENT_CONSTANT = 4096
REGISTER_BYTES = 128 << 10
# Vigil's own shared memory, but for the messages and each matrix's partial sums.
RESERVED_BYTES = 11 << 10

# In microseconds, as bench/model_costs.py prints them on an H200.
CLUSTER_EXCHANGE = 0.22
PER_CLUSTER_BLOCK = 0.0084
L2_EXCHANGE = 0.66
MATRIX_STAGE = 0.11
PER_KILOBYTE = 0.0064
LOOP_STAGE = 0.06
PER_TERM = 0.0063
WARP_REDUCTION = 0.13
L2_READ = 0.16
# What an empty request takes longer outside a cluster, as in the benchmark's `wide` scenario.
L2_REQUEST = 0.35
# More blocks must save more than the model's error, as they are taken from other work.
TOLERANCE = 1.05
# Of the time after the reply, which is hidden unless the next request comes at once.
WEIGHT_OF_PREPARE = 0.2


@dataclass(frozen=True)
class Chip:
    multiprocessors: int = 132
    shared_bytes: int = 227 << 10
    has_clusters: bool = True


@dataclass(frozen=True)
class Placement:
    blocks: int
    in_halves: bool
    shared: set[Stage]
    """Each block does its share of these. It does all of any other."""
    in_registers: set[Stage]
    block_bytes: int
    microseconds: float


def round_up(value: int, step: int) -> int:
    return ceil(value / step) * step


def share_of(count: int, blocks: int) -> int:
    """As `share_size` in C++."""
    return count // blocks if count % blocks == 0 else round_up(ceil(count / blocks), 2)


def block_rows(stage: MatrixStage, blocks: int, in_halves: bool) -> int:
    return round_up(
        len(stage.sums) * share_of(stage.sums[0].indices.size, blocks), 16 if in_halves else 1
    )


def matrix_bytes(stage: MatrixStage, blocks: int, in_halves: bool) -> int:
    row_bytes = 2 * round_up(stage.x.size, 16) if in_halves else 4 * round_up(stage.x.size, 4)
    return block_rows(stage, blocks, in_halves) * row_bytes


def stays_in_l2(vector: Vector) -> bool:
    return isinstance(vector, Constant) and vector.size > MAX_RESIDENT_CONSTANT


def vector_bytes(network: Network, schedule: Schedule, in_halves: bool) -> int:
    """Of each block's shared memory, with room for indices and copies."""
    stored = {vector for stage in schedule.stages for vector in targets_of(stage)}
    stored |= {vector for pair in network.states for vector in pair}
    stored |= {stage.x for stage in schedule.stages if isinstance(stage, MatrixStage)}
    stored |= {
        vector
        for stage in schedule.stages
        for vector in operands_of(stage)
        if isinstance(vector, Input | Constant) and not stays_in_l2(vector)
    }
    stored -= reuse_storage(network, schedule).keys()
    messages = sum(vector.size for _, vector in network.outputs) + sum(
        one.size for one in stored if isinstance(one, Input)
    )
    copies = {stage.x.size for stage in multiplying_copies(network, schedule, in_halves)}
    copy_bytes = sum(round_up(size * (2 if in_halves else 4), 16) for size in copies)
    return 4 * (sum(round_up(vector.size, 4) for vector in stored) + 2 * messages) + copy_bytes


def time_of(stage: Stage, blocks: int, in_halves: bool) -> float:
    if isinstance(stage, MatrixStage):
        fixed = MATRIX_STAGE + LOOP_STAGE * stage.is_sparse
        return fixed + PER_KILOBYTE * matrix_bytes(stage, blocks, in_halves) / 1024
    return LOOP_STAGE + min(loop_times(stage, blocks))


def loop_times(stage: LoopStage, blocks: int) -> tuple[float, float]:
    """If a thread takes each result, and if a warp does."""
    results = ceil(stage.places.size / blocks)
    terms = stage.value.indices.size // stage.places.size
    first = L2_READ * any(map(stays_in_l2, operands_of(stage)))
    return (
        ceil(results / THREADS) * (first + PER_TERM * terms),
        ceil(results / (THREADS / 32)) * (first + PER_TERM * ceil(terms / 32) + WARP_REDUCTION),
    )


def can_share(stage: Stage) -> bool:
    target = targets_of(stage)[0]
    return target.size <= MAX_GATHERED_ITEMS and (
        isinstance(stage, MatrixStage)
        or stage.places.size == target.size
        and stage.combine is not None
    )


def place_on(
    blocks: int, schedule: Schedule, other_bytes: int, chip: Chip, in_halves: bool
) -> Placement:
    is_cluster = chip.has_clusters and blocks <= 15
    exchange = CLUSTER_EXCHANGE + PER_CLUSTER_BLOCK * blocks if is_cluster else L2_EXCHANGE
    matrices = [stage for stage in schedule.stages if isinstance(stage, MatrixStage)]

    def saving(stage: Stage) -> float:
        return (
            time_of(stage, 1, in_halves)
            - time_of(stage, blocks, in_halves)
            - exchange * len(targets_of(stage))
        )

    shared = {
        stage for stage in schedule.stages if blocks > 1 and can_share(stage) and saving(stage) > 0
    }
    while True:
        parts = {stage: blocks if stage in shared else 1 for stage in schedule.stages}
        sizes = {stage: matrix_bytes(stage, parts[stage], in_halves) for stage in matrices}
        in_registers: set[Stage] = set()
        room = REGISTER_BYTES if in_halves else 0
        for stage in sorted(matrices, key=sizes.__getitem__, reverse=True):
            # A warp's tiles are rounded up, and it keeps them whether it has a task or not.
            taken = (
                round_up(block_rows(stage, parts[stage], True), 128)
                * 2
                * round_up(stage.x.size, 16)
                // max(128 // block_rows(stage, parts[stage], True), 1)
            )
            if stage in schedule.step and sizes[stage] >= 16 << 10 and taken <= room:
                in_registers.add(stage)
                room -= taken
        total = other_bytes + sum(
            (0 if stage in in_registers else sizes[stage])
            + 4 * max(block_rows(stage, parts[stage], in_halves), THREADS)
            for stage in matrices
        )
        whole = [
            stage for stage in matrices if blocks > 1 and stage not in shared and can_share(stage)
        ]
        if total <= chip.shared_bytes or not whole:
            break
        shared.add(max(whole, key=sizes.__getitem__))

    microseconds = 0 if is_cluster else L2_REQUEST
    for one in schedule.stages:
        taken_us = (
            MATRIX_STAGE if one in in_registers else time_of(one, parts[one], in_halves)
        ) + exchange * (one in shared)
        microseconds += taken_us * (1 if one in schedule.step else WEIGHT_OF_PREPARE)
    return Placement(blocks, in_halves, shared, in_registers, total, microseconds)


def place(
    network: Network, schedule: Schedule, chip: Chip, in_halves: bool, blocks: int | None
) -> Placement:
    other_bytes = RESERVED_BYTES + vector_bytes(network, schedule, in_halves)
    counts = (
        [count for count in BLOCK_COUNTS if count < chip.multiprocessors]
        if blocks is None
        else [blocks]
    )
    options = [place_on(count, schedule, other_bytes, chip, in_halves) for count in counts]
    if fitting := [option for option in options if option.block_bytes <= chip.shared_bytes]:
        enough = TOLERANCE * min(option.microseconds for option in fitting)
        return next(option for option in fitting if option.microseconds <= enough)
    largest = options[-1]
    if other_bytes > chip.shared_bytes:
        advice = "every block keeps the vectors between layers, so make those shorter"
    elif blocks is not None:
        advice = "ask for more blocks, or leave them out"
    else:
        advice = "use a smaller model" if in_halves else 'try precision="fp16", or a smaller model'
    raise ModelError(
        f"vigil: the model does not fit on the chip: on {largest.blocks} blocks, each needs "
        f"{largest.block_bytes:,} bytes, "
        f"of which {other_bytes:,} are not weights, and has {chip.shared_bytes:,}; {advice}"
    )
