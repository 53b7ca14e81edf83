"""Moves work out of a request's way: what only the next state needs, or needs only the state."""

from enum import IntEnum

from ..ir.nodes import Fail, Input, LoopEnd, LoopStart, Mutable, Node, Output, Program, State


class Phase(IntEnum):
    """After a reply come `COMMIT`, and then the next request's `EARLY`."""

    EARLY = 0
    STEP = 1
    COMMIT = 2


def phases_of(program: Program, works_after_reply: bool) -> dict[int, Phase]:
    if not works_after_reply:
        return dict.fromkeys(program, Phase.STEP)
    writes_state = {
        number
        for number, node in program.items()
        if any(isinstance(program[target], State) for target in node.writes)
    }

    def is_for_step(node: Node) -> bool:
        """A request is gone after its reply, and a loop is kept in one piece."""
        if node.number in writes_state:
            return False
        reads_input = any(isinstance(program[number], Input) for number in node.reads)
        own_kind = isinstance(node, Input | Output | Fail | Mutable | LoopStart | LoopEnd)
        return reads_input or own_kind or bool(node.writes)

    phases: dict[int, Phase] = {}
    depth = 0
    for number, node in program.items():
        depth += isinstance(node, LoopStart) - isinstance(node, LoopEnd)
        if depth > 0 or is_for_step(node):
            phases[number] = Phase.STEP
        elif number not in writes_state and all(phases[n] is Phase.EARLY for n in node.reads):
            phases[number] = Phase.EARLY
        else:
            phases[number] = Phase.COMMIT
    for number, node in reversed(program.items()):
        for read in node.reads:
            phases[read] = min(phases[read], phases[number])
    return phases
