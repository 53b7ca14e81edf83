"""From a model to the source and the weights of its handler."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from string import Template

import numpy as np

from ..dtypes import MAX_MESSAGE_BYTES, DType, Messages, view
from ..errors import ModelError
from .graph import Floats, Input, Vector
from .lowering import Network, lower
from .placement import Chip, Placement, place
from .reading import BoundModel, Port
from .schedule import MatrixStage, Schedule, make_schedule, operands_of
from .statements import Writer, each, indented

PRECISIONS = (None, "fp32", "fp16")


@dataclass(frozen=True)
class Plan:
    source: str
    weights: Floats
    inputs: list[Port]
    """As they travel."""
    outputs: list[Port]
    schedule: Schedule
    placement: Placement

    @property
    def requests(self) -> dict[str, Messages]:
        request, response = message_of(self.inputs, "input"), message_of(self.outputs, "output")
        return {
            "Step": Messages(
                np.uint8 if request is None else request,
                response,
                reply_only=True,
                first_block_replies=True,
            ),
            "Reset": Messages([("unused", "u1")], None),
            "Update": Messages([("weights", view(np.float32))], None),
        }


def message_of(ports: list[Port], prefix: str, is_flat: bool = True) -> DType | None:
    """An array, or for several a record of them."""
    arrays = [
        np.dtype((port.dtype, (int(np.prod(port.shape)),) if is_flat else port.shape))
        for port in ports
    ]
    if len(arrays) <= 1:
        return arrays[0] if arrays else None
    return np.dtype([(f"{prefix}_{i}", array) for i, array in enumerate(arrays)], align=True)


def write_prepare(writer: Writer, network: Network, schedule: Schedule) -> list[str]:
    writer.has_request = False
    commit = writer.write(schedule.commit)
    states = [state for state, _ in network.states]
    following: list[Vector] = []
    for _, vector in network.states:
        # One state may be the next value of another.
        if vector in states:
            kept = Vector(vector.size)
            kept.number = len(network.graph.vectors) + len(following)
            commit += writer.copy(writer.name_of(kept), vector)
            vector = kept
        following.append(vector)
    for state, vector in zip(states, following, strict=True):
        commit += writer.copy(writer.name_of(state), vector)
    if commit:
        commit = [
            "if (own.has_stepped) {",
            *indented([*commit, "if (team.block().rank() == 0) own.has_stepped = false;"]),
            "}",
        ]
    return commit


def handler_source(parts: Mapping[str, str]) -> str:
    return Template(Path(__file__).with_name("handler.cu.in").read_text()).substitute(parts)


def write_handler(network: Network, schedule: Schedule, placement: Placement) -> tuple[str, Floats]:
    writer = Writer(network, placement, schedule)
    writer.has_request = False
    early = writer.write(schedule.prepare)
    early += [
        line
        for vector in sorted(writer.in_shares, key=lambda one: one.number)
        for line in writer.gather(vector)
    ]

    writer.has_request = True
    step = writer.write(schedule.step)
    for name, vector in writer.outputs:
        step += writer.copy(name, vector)
    prepare = write_prepare(writer, network, schedule) + early
    writer.has_request = True
    for saved in writer.saved_inputs:
        step += writer.copy(writer.names[saved], saved)
    if network.states:
        step.append("if (team.block().rank() == 0) own.has_stepped = true;")

    def body(lines: list[str]) -> str:
        return "\n".join(indented(indented(lines)))

    registers = writer.fields["registers"]
    zeroes = [each(state.size, f"{writer.name_of(state)}[i] = 0;") for state, _ in network.states]
    source = handler_source(
        dict(
            blocks=str(placement.blocks),
            resident=body(writer.fields["resident"]),
            registers=f"  struct registers {{\n{body(registers)}\n  }};" if registers else "",
            block_state=body(writer.fields["block_state"]),
            step=body(step),
            prepare=PREPARE.format(body(prepare)) if prepare else "",
            reset=body(zeroes),
            load=body(writer.loads),
            const_fast=", const registers& fast" if registers else "",
            fast=", registers& fast" if registers else "",
            fast_argument=", fast" if registers else "",
        )
    )
    return source, np.concatenate([*writer.weights, np.zeros(1, np.float32)])


PREPARE = """
  /// After a reply: moves on to the next state, and does the work that needs nothing else.
  VIGIL_HOST_DEVICE void prepare(vigil::grid team, [[maybe_unused]] const resident& net,
                                 block_state& own) const {{
    team.block().sync();
{}
  }}
"""


def check_messages(network: Network) -> None:
    for ports, what in (network.inputs, "input"), ([port for port, _ in network.outputs], "output"):
        message = message_of(ports, what)
        if message is not None and message.itemsize > MAX_MESSAGE_BYTES:
            raise ModelError(
                f"vigil: the model's {what}s have {message.itemsize:,} bytes, and the limit is "
                f"{MAX_MESSAGE_BYTES:,}; keep what recurs on the chip with state="
            )


def with_half_inputs(network: Network, schedule: Schedule) -> Network:
    """An input that only matrices read is rounded by the caller, and has half as many bytes."""
    exact = {vector for _, vector in (*network.outputs, *network.states)}
    read = set()
    for stage in schedule.stages:
        read.update(operands := operands_of(stage))
        exact.update(operands[1:] if isinstance(stage, MatrixStage) else operands)
    if len(network.inputs) != 1 or not any(isinstance(vector, Input) for vector in read - exact):
        return network
    return replace(network, inputs=[replace(network.inputs[0], dtype=np.dtype(np.float16))])


def make_plan(model: BoundModel, chip: Chip, precision: str | None, blocks: int | None) -> Plan:
    if precision not in PRECISIONS:
        raise ValueError(f"vigil: precision is {precision!r}; choose from {PRECISIONS}")
    networks = [lower(model, unrolls=False)]
    check_messages(networks[0])
    if networks[0].graph.could_unroll:
        networks.append(lower(model, unrolls=True))
    in_halves = precision == "fp16" or (precision is None and networks[0].has_half_weights)
    options, refusals = [], []
    for network in networks:
        try:
            schedule = make_schedule(network)
            options.append((network, schedule, place(network, schedule, chip, in_halves, blocks)))
        except ModelError as refusal:
            refusals.append(refusal)
        except RecursionError:
            refusals.append(
                ModelError(
                    "vigil: the model has a chain of hundreds of element-wise nodes; shorten it"
                )
            )
    if not options:
        raise refusals[0]
    network, schedule, placement = min(options, key=lambda option: option[2].microseconds)
    matrices = [stage.weights for stage in schedule.stages if isinstance(stage, MatrixStage)]
    if in_halves and any(np.abs(weights).max() > np.finfo(np.float16).max for weights in matrices):
        raise ModelError(
            'vigil: the model has weights beyond the range of fp16; use precision="fp32"'
        )
    if in_halves:
        network = with_half_inputs(network, schedule)
    source, weights = write_handler(network, schedule, placement)
    return Plan(
        source, weights, network.inputs, [port for port, _ in network.outputs], schedule, placement
    )
