"""From a model to the source and the weights of its handler."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from math import prod
from pathlib import Path
from string import Template

import numpy as np

from ..dtypes import MAX_MESSAGE_BYTES, DType, Messages, view
from ..errors import ModelError
from .graph import Floats, Input, Vector
from .lowering import Network, lower
from .placement import Chip, Placement, place
from .reading import BoundModel, Port
from .schedule import MatrixStage, Schedule, make_schedule
from .statements import Writer, each, indented
from .storage import only_multiplied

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
    has_half_values: bool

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
    is_sparse = any(isinstance(one, MatrixStage) and one.is_sparse for one in schedule.stages)
    step = ["if (team.block().rank() == 0) own.has_non_finite = false;"] * is_sparse
    step += writer.write(schedule.step)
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
    parts = dict(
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
    # The fingerprint comes last, so that a file which is cut off lacks it.
    fingerprint = fingerprint_of(parts, network.inputs, [port for port, _ in network.outputs])
    weights = np.concatenate([*writer.weights, fingerprint])
    parts["weight_count"] = str(weights.size)
    parts["fingerprint"] = ", ".join(f"{int(item)}.f" for item in fingerprint)
    return handler_source(parts), weights


def fingerprint_of(parts: Mapping[str, str], inputs: list[Port], outputs: list[Port]) -> Floats:
    """Four whole numbers, none of them zero, that depend on the graph but not on its weights."""
    shapes = [[(port.shape, port.dtype.name) for port in ports] for ports in (inputs, outputs)]
    digest = hashlib.sha256(repr((parts, shapes)).encode()).digest()
    return (np.frombuffer(digest[:16], "<u4") >> 8 | 1).astype(np.float32)


PREPARE = """
  /// After a reply: moves on to the next state, and does the work that needs nothing else.
  VIGIL_HOST_DEVICE void prepare(vigil::grid team, const resident& net, block_state& own) const {{
    if (!net.has_weights) return;
    team.block().sync();
{}
  }}
"""


def check_message(ports: list[Port], what: str) -> None:
    size = sum(prod(port.shape) * port.dtype.itemsize for port in ports)
    # NumPy has no dtype for the largest, and adds padding to the others.
    if size <= MAX_MESSAGE_BYTES and (message := message_of(ports, what)) is not None:
        size = message.itemsize
    if size > MAX_MESSAGE_BYTES:
        raise ModelError(
            f"vigil: the model's {what}s have {size:,} bytes, and the limit is "
            f"{MAX_MESSAGE_BYTES:,}; keep what recurs on the chip with state="
        )


def with_half_inputs(network: Network, schedule: Schedule) -> Network:
    """An input that only matrices read is rounded by the caller, and has half as many bytes."""
    rounded = only_multiplied(network, schedule)
    if len(network.inputs) != 1 or not any(isinstance(vector, Input) for vector in rounded):
        return network
    return replace(network, inputs=[replace(network.inputs[0], dtype=np.dtype(np.float16))])


def make_plan(model: BoundModel, chip: Chip, precision: str | None, blocks: int | None) -> Plan:
    if precision not in PRECISIONS:
        raise ValueError(f"vigil: precision is {precision!r}; choose from {PRECISIONS}")
    check_message([port for port in model.inputs if port.name not in model.state], "input")
    networks = [lower(model, unrolls=False)]
    check_message([port for port, _ in networks[0].outputs], "output")
    if networks[0].graph.could_unroll:
        networks.append(lower(model, unrolls=True))
    in_halves = precision == "fp16" or (precision is None and networks[0].multiplies_halves)
    options, refusals = [], []
    for network in networks:
        try:
            schedule = make_schedule(network)
            network = with_half_inputs(network, schedule) if in_halves else network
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
    if in_halves and any(
        (np.abs(weights) > np.finfo(np.float16).max).any() for weights in matrices
    ):
        raise ModelError(
            'vigil: the model has weights beyond the range of fp16; use precision="fp32"'
        )
    source, weights = write_handler(network, schedule, placement)
    outputs = [port for port, _ in network.outputs]
    return Plan(
        source, weights, network.inputs, outputs, schedule, placement, network.has_half_values
    )
