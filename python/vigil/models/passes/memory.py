"""Gives every stored node its place. The placement and the emitter both read the result."""

from bisect import insort
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import Enum, auto

from ..ir.nodes import LoopEnd, LoopStart, Store
from .stages import Stage


class Home(Enum):
    CHIP = auto()
    """Shared memory, of which each block has its own."""
    DEVICE = auto()
    """Device memory, which stays in L2, and which all blocks share."""
    STREAM = auto()
    RESIDENT = auto()
    """Each block's copy of the first weights."""
    WEIGHTS = auto()
    INPUTS = auto()
    OUTPUTS = auto()


@dataclass(frozen=True)
class Place:
    home: Home
    offset: int
    bytes: int

    def overlaps(self, other: "Place") -> bool:
        return (
            self.home is other.home
            and self.offset < other.offset + other.bytes
            and other.offset < self.offset + self.bytes
        )


Owner = int | Stage
"""A node's number, or the stage that needs some room while it runs."""

COPIED_INPUTS = 0
"""It owns the copy of inputs that come in a view. Each item should cross the bus only once."""


def lifetimes_of(stages: list[Stage]) -> dict[Owner, range]:
    """The positions of the stages during which each must keep its place."""
    first: dict[Owner, int] = {}
    last: dict[Owner, int] = {}
    loops: list[tuple[int, set[int]]] = []
    changing = {stage.root.target for stage in stages if isinstance(stage.root, Store)}
    for position, stage in enumerate(stages):
        used = {*stage.reads, *stage.targets}
        if isinstance(stage.root, LoopStart):
            loops.append((position, set()))
        elif isinstance(stage.root, LoopEnd):
            # The next step may use again what was there before the loop, or outlasts it.
            start, inside = loops.pop()
            for number in inside & changing:
                first[number] = min(first[number], start)
            used = {number for number in inside if first[number] <= start}
        owners: list[Owner] = [*sorted(used), stage]
        for owner in owners:
            first.setdefault(owner, position)
            last[owner] = position
        for _, inside in loops[-1:]:
            inside |= used
    return {owner: range(first[owner], last[owner] + 1) for owner in first}


def in_a_row(sizes: Iterable[tuple[int, int]], home: Home, offset: int = 0) -> dict[Owner, Place]:
    places: dict[Owner, Place] = {}
    for number, size in sizes:
        places[number] = Place(home, offset, size)
        offset += size
    return places


def allocate(
    sizes: Mapping[Owner, int], lifetimes: Mapping[Owner, range], home: Home, start: int
) -> dict[Owner, Place]:
    """Each takes the lowest place from `start` on that is free for its lifetime."""
    places: dict[Owner, Place] = {}
    taken: list[tuple[int, int]] = []
    ending: dict[int, list[tuple[int, int]]] = defaultdict(list)
    now = 0
    for owner in sorted(sizes, key=lambda one: lifetimes[one].start):
        while now < lifetimes[owner].start:
            now += 1
            for span in ending.pop(now, ()):
                taken.remove(span)
        offset = start
        for low, high in taken:
            if offset + sizes[owner] <= low:
                break
            offset = high
        insort(taken, span := (offset, offset + sizes[owner]))
        ending[lifetimes[owner].stop].append(span)
        places[owner] = Place(home, offset, sizes[owner])
    return places


def extent_of(places: Mapping[Owner, Place], home: Home) -> int:
    return max((one.offset + one.bytes for one in places.values() if one.home is home), default=0)
