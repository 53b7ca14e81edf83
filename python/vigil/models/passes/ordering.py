"""Finds the exchanges and syncs that make each stage see what the earlier ones have written."""

from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass
from enum import IntEnum

from ..ir.expressions import loads_in, tables_in
from ..ir.indices import count_of, joined
from ..ir.nodes import LoopEnd, LoopStart
from .layouts import Layout, shared_pitch
from .memory import Home, Owner, Place
from .phases import Phase
from .stages import Stage

# Independent stages need no sync. This many accesses get one anyway, to keep the search short.
MAX_UNSYNCED = 64
MAX_GATHERED_BYTES = 32768


class Sync(IntEnum):
    NONE = 0
    BLOCK = 1
    GRID = 2


@dataclass(frozen=True)
class Shares:
    """A node of which each block has written only its share of every vector."""

    node: int
    vectors: int
    length: int
    pitch: int


@dataclass(frozen=True)
class Step:
    """First the exchanges, then the sync, and then the stage. The last of a phase has no stage."""

    phase: Phase
    gathers: list[Shares]
    sync: Sync
    stage: Stage | None


def shares_of(stage: Stage, layouts: Mapping[int, Layout]) -> list[Shares]:
    """Those of a matrix stage's targets that the blocks could exchange."""
    if not stage.is_matrix or stage.product is None:
        return []
    sizes = count_of(stage.product.columns), count_of(stage.product.rows)
    pitches = {load.node: shared_pitch(stage, load, layouts[load.node]) for load in stage.stores}
    return [
        Shares(number, *sizes, pitch)
        for number, pitch in pitches.items()
        if pitch is not None
        and layouts[number].item.itemsize in (2, 4)
        and sizes[1] * layouts[number].item.itemsize <= MAX_GATHERED_BYTES
    ]


def reads_own_share(stage: Stage, shares: Shares, layout: Layout) -> bool:
    """For a stage that the blocks share."""
    product = stage.product
    if not stage.is_matrix or product is None or count_of(product.rows) != shares.length:
        return False
    if any(load.node == shares.node for load in loads_in(product.right)):
        return False
    own = joined(product.columns) * shares.pitch + joined(product.rows)
    return all(
        shares.node not in tables_in(expression)
        and all(layout.offset(x.at) == own for x in loads_in(expression) if x.node == shares.node)
        for expression in stage.item_wise
    )


class Ordering:
    def __init__(
        self,
        layouts: Mapping[int, Layout],
        places: Mapping[Owner, Place],
        split: set[Stage],
        blocks: int,
    ) -> None:
        self.layouts, self.places, self.split = layouts, places, split
        self.widest = Sync.GRID if blocks > 1 else Sync.BLOCK
        self.reads: list[Place] = []
        self.writes: list[Place] = []
        """Both since the last sync that has ordered them."""
        self.in_shares: dict[int, Shares] = {}

    def sync_for(self, place: Place) -> Sync:
        return Sync.BLOCK if place.home is Home.CHIP else self.widest

    def places_of(self, owners: list[Owner]) -> list[Place]:
        found = (self.places[owner] for owner in owners if owner in self.places)
        return [place for place in found if place.home in (Home.CHIP, Home.DEVICE, Home.STREAM)]

    def note_sync(self, sync: Sync) -> Sync:
        self.reads = [place for place in self.reads if self.sync_for(place) > sync]
        self.writes = [place for place in self.writes if self.sync_for(place) > sync]
        return sync

    def sync_for_all(self) -> Sync:
        return self.note_sync(max(map(self.sync_for, self.reads + self.writes), default=Sync.NONE))

    def gather(self, numbers: list[int]) -> list[Shares]:
        if numbers:
            # A block sends its share only after all its earlier reads.
            self.reads = []
            self.note_sync(Sync.BLOCK)
        return [self.in_shares.pop(number) for number in numbers]

    def needed_whole(self, readers: list[Stage]) -> list[int]:
        needed = (
            number
            for stage in readers
            for number in stage.reads
            if number in self.in_shares
            and not (
                stage in self.split
                and reads_own_share(stage, self.in_shares[number], self.layouts[number])
            )
        )
        return list(dict.fromkeys(needed))

    def step_for(self, stage: Stage, body: list[Stage]) -> Step:
        """`body` are the stages of the loop that it starts, if any."""
        gathers = self.gather(self.needed_whole([stage, *body]))
        if isinstance(stage.root, LoopStart | LoopEnd):
            return Step(stage.phase, gathers, self.sync_for_all(), stage)
        reads, writes = self.places_of([*stage.reads]), self.places_of([*stage.targets, stage])
        if stage.is_matrix:
            self.note_sync(Sync.BLOCK)  # A matrix begins with its own.
        conflicts = [
            self.sync_for(place)
            for now, earlier in ((reads, self.writes), (writes, self.reads + self.writes))
            for place in now
            if any(map(place.overlaps, earlier))
        ]
        is_long = len(self.reads) + len(self.writes) > MAX_UNSYNCED
        sync = self.sync_for_all() if is_long else self.note_sync(max(conflicts, default=Sync.NONE))
        self.reads += reads
        self.writes += writes
        if stage in self.split:
            shares = shares_of(stage, self.layouts)
            self.in_shares |= {s.node: s for s in shares if self.places[s.node].home is Home.CHIP}
        return Step(stage.phase, gathers, sync, stage)

    def enter_loop(self, body: list[Stage]) -> None:
        """A step may leave a carried value in shares, and so every step takes it to be."""
        trial = copy(self)
        trial.reads, trial.writes, trial.in_shares = [], [], dict(self.in_shares)
        for stage in body:
            trial.step_for(stage, [])
        written: set[int] = set()
        for stage in body:
            carried = [n for n in stage.reads if n in trial.in_shares and n not in written]
            self.in_shares |= {number: trial.in_shares[number] for number in carried}
            written.update(stage.targets)

    def end_of(self, phase: Phase, later: list[Stage]) -> Step:
        """Each phase is followed by a sync of the block."""
        gathers = self.gather(self.needed_whole(later))
        self.note_sync(Sync.BLOCK)
        return Step(phase, gathers, self.sync_for_all(), None)


def order(stages: list[Stage], ordering: Ordering) -> list[Step]:
    ends = {
        stage.root.start: position
        for position, stage in enumerate(stages)
        if isinstance(stage.root, LoopEnd)
    }
    steps = []
    # A request begins only once every block has finished the last one, but for its `prepare`.
    prepares = any(stage.phase is not Phase.STEP for stage in stages)
    for position, stage in enumerate(stages):
        body = stages[position + 1 : ends.get(stage.root.number, position)]
        steps.append(ordering.step_for(stage, body))
        if body:
            ordering.enter_loop(body)
        if position + 1 == len(stages):
            steps += [ordering.end_of(Phase.COMMIT, [])] if prepares else []
        elif stage.phase is Phase.EARLY and stages[position + 1].phase is not Phase.EARLY:
            steps.append(ordering.end_of(Phase.EARLY, stages[position + 1 :]))
    return steps
