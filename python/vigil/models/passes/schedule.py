"""Runs the passes that do not depend on the number of blocks."""

from dataclasses import dataclass, replace
from functools import cached_property

from ..ir.expressions import HALF
from ..ir.nodes import Constant, Input, LoopEnd, LoopStart, Program, State
from ..messages import Signature
from .costs import Costs
from .fusion import fuse
from .in_place import with_updates_in_place
from .layouts import Layout, choose_layouts, layout_with
from .memory import Owner, lifetimes_of
from .operands import (
    is_only_multiplied,
    with_long_reductions_in_parts,
    with_matrices,
    with_terms_inlined,
)
from .packing import pack_weights
from .phases import Phase, phases_of
from .pruning import narrowed, without_unused_histories, without_unused_nodes
from .stages import Stage

# A larger state stays in L2, because every block would have to move all of it on in each step.
MAX_STATE_ON_CHIP = 16384


@dataclass(frozen=True)
class Schedule:
    program: Program
    signature: Signature
    stages: list[Stage]
    layouts: dict[int, Layout]
    has_batches: bool
    in_halves: bool

    @cached_property
    def states(self) -> list[State]:
        return states_of(self.program)

    @cached_property
    def constants(self) -> list[Constant]:
        """The smallest come first, as they are the first to get room on the chip."""
        of_matrices = {stage.weights for stage in self.stages if stage.is_matrix}
        nodes = (self.program[number] for number in self.layouts)
        used = [node for node in nodes if isinstance(node, Constant)]
        return sorted(used, key=lambda node: (node in of_matrices, node.size, node.number))

    @cached_property
    def lifetimes(self) -> dict[Owner, range]:
        return lifetimes_of(self.stages)

    @cached_property
    def costs(self) -> dict[Stage, Costs]:
        work = (one for one in self.stages if not isinstance(one.root, LoopStart | LoopEnd))
        return {stage: Costs(stage, self.layouts) for stage in work}


def states_of(program: Program) -> list[State]:
    return [node for node in program.values() if isinstance(node, State)]


def keeps_state_on_chip(program: Program, signature: Signature) -> bool:
    size = sum(layout_with(node).bytes for node in states_of(program))
    return size <= MAX_STATE_ON_CHIP and not signature.has_streams


def simplified(program: Program) -> Program:
    for change in without_unused_nodes, narrowed, without_unused_histories, with_terms_inlined:
        program = change(program)
    return with_long_reductions_in_parts(without_unused_nodes(program))


def with_half_input(program: Program, signature: Signature) -> tuple[Program, Signature]:
    """A single input that only matrices read is rounded by the caller, and has half the bytes."""
    inputs = [node for node in program.values() if isinstance(node, Input)]
    if len(signature.inputs) != 1 or not inputs or signature.inputs[0].dtype.name != "float32":
        return program, signature
    if not is_only_multiplied(inputs[0].number, program):
        return program, signature
    return (
        program | {inputs[0].number: replace(inputs[0], dtype=HALF)},
        replace(signature, inputs=[replace(signature.inputs[0], dtype=HALF)]),
    )


def make_schedule(
    program: Program, signature: Signature, in_halves: bool, has_matrices: bool, has_batches: bool
) -> Schedule:
    """Without `has_matrices`, every product reads its weights from where there is room."""
    if in_halves:
        program, signature = with_half_input(program, signature)
    states = states_of(program)
    if has_matrices:
        inputs = signature.packed_inputs
        in_place = {
            node.number
            for node in program.values()
            if isinstance(node, Input)
            and not inputs.view_bytes
            and inputs.offsets[node.position] % 16 == 0
        }
        if keeps_state_on_chip(program, signature):
            in_place |= {node.number for node in states}
        program = with_matrices(program, in_halves, in_place)
    stages = fuse(program, phases_of(program, bool(states)), signature.has_streams)
    far_states = [] if keeps_state_on_chip(program, signature) else states
    stages = with_updates_in_place(stages, program, {node.number for node in far_states})
    # A batch has no time after its reply. The work that needs only the state still comes first,
    # where it waits for no other stage.
    for stage in stages if has_batches else ():
        stage.phase = Phase.STEP
    program = pack_weights(program, stages)
    layouts = choose_layouts(program, stages, has_batches)
    layouts |= {node.number: layout_with(node) for node in states}
    return Schedule(program, signature, stages, layouts, has_batches, in_halves)
