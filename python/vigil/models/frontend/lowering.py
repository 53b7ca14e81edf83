"""Turns a model into a program, or refuses it with every reason."""

from collections import ChainMap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import prod

import onnx

from ..ir.expressions import FLOAT, HALF, computed_as
from ..ir.graph import MAX_ITEMS, Graph
from ..ir.nodes import Program
from ..ir.tensors import Unsupported
from ..messages import MAX_BYTES, Port
from .obstacles import Missing, Obstacle, obstacles_behind, refusal
from .reading import BoundModel
from .traversal import Entry, Scope, Traversal
from .trees.library_files import INPUT
from .trees.treelite_models import TreeliteModel, predictions
from .values import Value, Values, converted, declare, is_half, is_sent, type_named


@dataclass(frozen=True)
class Network:
    program: Program
    inputs: list[Port]
    outputs: list[Port]
    """The nodes of the inputs and outputs have the types in which their ports travel."""
    states: list[Port]
    """Their nodes have the types in which they are computed, so all floats are float32."""
    multiplies_halves: bool
    """Whether the model computes all its products in float16."""
    has_half_values: bool
    """Whether it computes anything in 16 bits, where runtimes round at different places."""


def too_large(ports: Sequence[Port], what: str) -> Iterator[str]:
    if (size := sum(port.bytes for port in ports)) > MAX_BYTES:
        yield f"the {what} have {size:,} bytes, and the limit is {MAX_BYTES:,}"


def output_ports(model: BoundModel, results: dict[str, Entry]) -> list[Port]:
    """Of those that could be computed."""
    types = {one.name: one.type.tensor_type.elem_type for one in model.proto.graph.output}
    # A label that is a string is served as its index.
    types = {name: 0 if one == onnx.TensorProto.STRING else one for name, one in types.items()}
    return [
        Port(name, value.shape, type_named(types[name]) if types[name] else value.declared)
        for name in model.outputs
        if isinstance(value := results[name], Value)
    ]


def objections_to_results(
    model: BoundModel, outputs: list[Port], states: list[Port], results: dict[str, Entry]
) -> Iterator[str]:
    yield from too_large(outputs, "outputs")
    for name, value in results.items():
        if isinstance(value, Values):
            yield f"the output {name!r} is a sequence; leave it out with outputs="
    for port in outputs:
        if 0 in port.shape or not is_sent(port.dtype):
            what = "empty" if 0 in port.shape else f"of the type {port.dtype}, which is not served"
            yield f"the output {port.name!r} is {what}; leave it out with outputs="
    for port in states:
        name = model.state[port.name]
        if not isinstance(following := results[name], Value):
            continue
        if following.shape != port.shape:
            yield (
                f"the state {port.name!r} has the shape {port.shape}, but {name!r} has "
                f"{following.shape}"
            )
        if following.dtype != computed_as(port.dtype):
            yield f"the state {port.name!r} is {port.dtype}, but {name!r} is {following.declared}"


def predicted(graph: Graph, rows: Entry, trees: TreeliteModel) -> Entry:
    try:
        return declare(predictions(graph, rows, trees), FLOAT) if isinstance(rows, Value) else rows
    except Unsupported as problem:
        return Missing([Obstacle(f"cannot serve the model: {problem}")])


def lower(model: BoundModel) -> Network:
    graph = Graph()
    traversal = Traversal(model, graph)
    inputs = [port for port in model.inputs if port.name not in model.state]
    states = [port for port in model.inputs if port.name in model.state]
    oversize = list(too_large(inputs, "inputs")) + [
        f"the state {port.name!r} has {prod(port.shape):,} items, far more than fit on the chip"
        for port in states
        if prod(port.shape) > MAX_ITEMS
    ]

    # Nothing is built on an input that is refused, but the nodes that read it are still checked.
    initialised = {tensor.name for tensor in model.proto.graph.initializer}
    values: dict[str, Entry] = {
        one.name: Missing() for one in model.proto.graph.input if one.name not in initialised
    }
    values |= {name: traversal.constant(name, array) for name, array in model.constants.items()}
    for position, port in enumerate(() if oversize else inputs):
        given = graph.input(position, port.shape, port.item)
        values[port.name] = declare(converted(graph, given, computed_as(port.item)), port.dtype)
    kept = [
        graph.state(position, port.shape, computed_as(port.dtype))
        for position, port in enumerate(() if oversize else states)
    ]
    values |= {port.name: declare(one, port.dtype) for port, one in zip(states, kept, strict=False)}

    wanted = [*model.outputs, *model.state.values()]
    if model.trees is None:
        found = traversal.run(model.proto.graph, wanted, Scope(ChainMap(values), model.opset))
    else:
        found = [predicted(graph, values[INPUT], model.trees)] * len(wanted)
    results = dict(zip(wanted, found, strict=True))
    outputs = output_ports(model, results)
    obstacles = [
        *map(Obstacle, (*model.obstacles, *oversize)),
        *obstacles_behind([one for one in found if isinstance(one, Missing)]),
        *map(Obstacle, objections_to_results(model, outputs, states, results)),
    ]
    if obstacles:
        raise refusal(obstacles)
    made = {name: one for name, one in results.items() if isinstance(one, Value)}
    program = graph.finish(
        [(made[port.name], port.item) for port in outputs],
        [(old, made[model.state[port.name]]) for port, old in zip(states, kept, strict=True)],
    )
    return Network(
        program,
        inputs,
        outputs,
        states,
        multiplies_halves=traversal.product_types == {HALF},
        has_half_values=any(map(is_half, traversal.value_types)),
    )
