"""Drops the nodes and the items that no output needs."""

from collections import defaultdict
from dataclasses import replace
from math import gcd

from ..ir.expressions import Expression, Load, loads_in, rewrite, substitute, tables_in
from ..ir.indices import Index, axes_of
from ..ir.nodes import (
    Fail,
    LoopEnd,
    LoopStart,
    Map,
    Node,
    Output,
    Program,
    Recurrence,
    Reduce,
    State,
)


def without_unused_nodes(program: Program) -> Program:
    writers = defaultdict(list)
    for node in program.values():
        for target in node.writes:
            writers[target].append(node.number)
    unread = [n for n, node in program.items() if isinstance(node, Output | State | Fail)]
    needed = set(unread)
    while unread:
        node = program[unread.pop()]
        fresh = {*node.reads, *node.writes, *writers[node.number]} - needed
        needed |= fresh
        unread += fresh
    kept: Program = {}
    for number, node in program.items():
        if isinstance(node, LoopEnd) and next(reversed(kept)) == node.start:
            del kept[node.start]
        elif number in needed or isinstance(node, LoopStart | LoopEnd):
            kept[number] = node
    return kept


def without_unused_histories(program: Program) -> Program:
    """Of a recurrence's steps, many models read only the last, which is its final value too."""
    by_history = {node.history: node for node in program.values() if isinstance(node, Recurrence)}

    def from_final(load: Load) -> Expression:
        if (node := by_history.get(load.node)) and load.at[0] == Index(node.step.extent - 1):
            return Load(load.dtype, node.finals[0], load.at[1:])
        return load

    made = {
        number: node
        if by_history.keys().isdisjoint(node.reads)
        else node.changed(lambda expression: rewrite(expression, load=from_final))
        for number, node in program.items()
    }
    read = {number for node in made.values() for number in node.reads}
    return {
        number: replace(node, history=None)
        if isinstance(node, Recurrence) and node.history not in read
        else node
        for number, node in made.items()
    }


def range_of(coordinates: list[Index], length: int) -> range:
    """The shortest that has every value of the coordinates within the axis."""
    first = coordinates[0].constant
    step = (
        gcd(*(n for one in coordinates for n in (*one.terms.values(), one.constant - first))) or 1
    )
    low = max(min(one.low for one in coordinates), 0)
    high = min(max(one.high for one in coordinates), length - 1)
    return range(low + (first - low) % step, high + 1, step) or range(length)


def narrowed(program: Program) -> Program:
    """Computes only the items that are read, such as those of a last token."""
    loads: dict[int, list[Load]] = defaultdict(list)
    tables: set[int] = set()
    ranges: dict[int, list[range]] = {}
    nodes: list[Node] = []
    for node in reversed(program.values()):
        if isinstance(node, Map | Reduce) and node.number not in tables:
            if not loads[node.number]:
                continue
            kept = [
                range_of([load.at[axis] for load in loads[node.number]], length)
                for axis, length in enumerate(node.shape)
            ]
            if (shape := tuple(map(len, kept))) != node.shape:
                ranges[node.number] = kept
                moved = zip(node.axes, axes_of(shape), kept, strict=True)
                values = {old: Index.of(new) * one.step + one.start for old, new, one in moved}
                node = replace(node, shape=shape, expression=substitute(node.expression, values))
        for expression in node.expressions:
            tables.update(tables_in(expression))
            for load in loads_in(expression):
                loads[load.node].append(load)
        nodes.append(node)

    def moved_load(load: Load) -> Expression:
        if load.node not in ranges:
            return load
        pairs = zip(load.at, ranges[load.node], strict=True)
        at = (Index() if len(kept) == 1 else (i - kept.start) // kept.step for i, kept in pairs)
        return replace(load, at=tuple(at))

    return {
        node.number: node
        if ranges.keys().isdisjoint(node.reads)
        else node.changed(lambda expression: rewrite(expression, load=moved_load))
        for node in reversed(nodes)
    }
