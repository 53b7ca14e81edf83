"""Walks a model's nodes, and builds its graph."""

from collections import ChainMap
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx

from ..errors import ModelError
from . import folding
from .element_types import magnitude_of, with_types
from .graph import Graph, Input, State, Tensor, Unsupported, Value, Vector, check_count
from .operators import OPERATORS, Node
from .operators.recurrent import MAX_STEPS
from .operators.registry import constant
from .reading import FLOATS, STANDARD_DOMAINS, BoundModel, Port, dtype_of, opset_of
from .weights import array_of, load_external_data

MAX_NODES = 5000
PRODUCTS = ("Conv", "GRU", "Gemm", "LSTM", "MatMul")

Values = ChainMap[str, Any]
"""A function's input that its caller has left out is `None`."""


@dataclass(frozen=True)
class Network:
    graph: Graph
    inputs: list[Port]
    outputs: list[tuple[Port, Vector]]
    states: list[tuple[State, Vector]]
    """Each with its next value."""
    multiplies_halves: bool
    """Whether the model computes all its products in half precision."""
    has_half_values: bool
    """Whether it computes anything in half precision, where runtimes round at different places."""


def attribute_value(attribute: onnx.AttributeProto) -> Any:
    value = onnx.helper.get_attribute_value(attribute)
    if isinstance(value, list):
        return [one.decode() if isinstance(one, bytes) else one for one in value]
    return value.decode() if isinstance(value, bytes) else value


@dataclass(frozen=True)
class Scope:
    """What the nodes of a model's graph, or of one call of a local function, can refer to."""

    values: Values
    opset: int
    attributes: Mapping[str, onnx.AttributeProto] = field(default_factory=dict)

    def nested(self, values: dict[str, Any]) -> "Scope":
        return Scope(self.values.new_child(values), self.opset, self.attributes)

    def resolve(self, node: onnx.NodeProto) -> onnx.NodeProto:
        """The node with the caller's attributes in place of references to them."""
        if not any(attribute.ref_attr_name for attribute in node.attribute):
            return node
        resolved = onnx.NodeProto()
        resolved.CopyFrom(node)
        del resolved.attribute[:]
        for own in node.attribute:
            given = self.attributes.get(own.ref_attr_name) if own.ref_attr_name else own
            if given is not None:
                resolved.attribute.append(given)
                resolved.attribute[-1].name = own.name
        return resolved


class Lowering:
    def __init__(self, model: BoundModel, graph: Graph) -> None:
        self.model = model
        self.graph = graph
        self.nodes_left = MAX_NODES
        self.product_types: set[np.dtype[Any]] = set()
        self.value_types: set[np.dtype[Any]] = set()
        self.functions = {
            (one.domain, one.name, one.overload): one for one in model.proto.functions
        }

    def run(self, body: onnx.GraphProto, scope: Scope) -> list[Value]:
        for tensor in body.initializer:
            scope.values.maps[0].setdefault(tensor.name, array_of(tensor, self.model.path))
        return self.run_nodes(body.node, [output.name for output in body.output], scope)

    def run_nodes(self, nodes: Any, outputs: list[str], scope: Scope) -> list[Value]:
        values = scope.values
        for index, node in enumerate(nodes):
            try:
                results = self.lower(scope.resolve(node), scope)
                if any(node.output[len(results) :]):
                    raise Unsupported(f"only its first {len(results)} outputs are supported")
            except ModelError:
                raise
            except Exception as problem:
                reason = (
                    str(problem)
                    if isinstance(problem, Unsupported)
                    else f"its inputs or attributes are not supported ({problem!r:.300})"
                )
                name = repr(node.name) if node.name else f"number {index}"
                raise ModelError(
                    f"vigil: cannot serve the node {name}, of type {node.op_type!r}: {reason}"
                ) from None
            values.update(zip(node.output, results, strict=False))
        if missing := [name for name in outputs if name not in values]:
            raise ModelError(
                f"vigil: no node makes the output {missing[0]!r}; export the model again"
            )
        return [values[name] for name in outputs]

    def lower(self, node: onnx.NodeProto, scope: Scope) -> list[Value]:
        self.nodes_left -= 1
        if self.nodes_left < 0:
            raise Unsupported(f"a model may have {MAX_NODES} nodes")
        if missing := [name for name in node.input if name and name not in scope.values]:
            raise Unsupported(f"no earlier node makes its input {missing[0]!r}")
        inputs: list[Any] = [scope.values[name] if name else None for name in node.input]
        if (function := self.functions.get((node.domain, node.op_type, node.overload))) is not None:
            return self.call(function, node, inputs, scope)
        if node.domain not in STANDARD_DOMAINS:
            raise Unsupported(
                f"it is of the domain {node.domain!r}; export the model with standard operators, "
                "as docs/models.md shows"
            )
        if not onnx.defs.has(node.op_type, scope.opset):
            raise Unsupported(f"opset {scope.opset} has no such operator, so the file is invalid")
        schema = onnx.defs.get_schema(node.op_type, scope.opset)
        for attribute in node.attribute:
            load_external_data(attribute.t, self.model.path)
        attributes = {attribute.name: attribute_value(attribute) for attribute in node.attribute}
        if unknown := attributes.keys() - schema.attributes.keys():
            raise Unsupported(f"opset {scope.opset} has no attribute {min(unknown)!r}")

        if node.op_type == "If":
            branch = "then_branch" if constant(inputs[0], "its condition").item() else "else_branch"
            return self.run(attributes[branch], scope.nested({}))
        if node.op_type == "Loop":
            return self.unroll(attributes["body"], scope, *inputs)
        if node.op_type == "CastLike":
            inputs[1] = np.empty(0, scope.values[node.input[1]].dtype)
        return self.compute(node, schema, scope.opset, inputs, attributes)

    def compute(
        self,
        node: onnx.NodeProto,
        schema: onnx.defs.OpSchema,
        opset: int,
        inputs: list[Any],
        attributes: dict[str, Any],
    ) -> list[Value]:
        name = node.op_type
        is_constant = not any(isinstance(one, Tensor) for one in inputs)
        if is_constant and opset >= folding.BY_REFERENCE.get(name, np.inf):
            if name == "ConstantOfShape":
                check_count(max(int(np.prod(inputs[0], dtype=float)), 1))
            return list(folding.by_reference(node, opset, inputs))
        if name not in OPERATORS:
            raise Unsupported(
                "that operator is not supported; compute it outside the model, or see "
                "docs/models.md for those that are"
            )
        graph = Graph(folds=True) if is_constant else self.graph
        made = OPERATORS[name](Node(graph, name, opset, list(node.output)), *inputs, **attributes)
        results = with_types(schema, inputs, attributes, made if isinstance(made, list) else [made])
        if is_constant:
            arrays = folding.evaluate(graph, [one for one in results if isinstance(one, Tensor)])
            return [arrays.pop(0) if isinstance(one, Tensor) else one for one in results]
        self.value_types.update(one.dtype for one in results)
        if name in PRODUCTS:
            self.product_types.add(results[0].dtype)
        return results

    def call(
        self, function: onnx.FunctionProto, node: onnx.NodeProto, inputs: list[Any], scope: Scope
    ) -> list[Value]:
        values = dict.fromkeys(function.input) | dict(zip(function.input, inputs, strict=False))
        attributes = {one.name: one for one in (*function.attribute_proto, *node.attribute)}
        inner = Scope(ChainMap(values), opset_of(function) or scope.opset, attributes)
        return self.run_nodes(function.node, list(function.output), inner)

    def unroll(
        self, body: onnx.GraphProto, scope: Scope, limit: Any, condition: Any, *carried: Any
    ) -> list[Value]:
        most = np.inf if limit is None else constant(limit, "its number of steps").item()
        goes_on = np.array(True) if condition is None else condition
        steps: list[list[Value]] = []
        while len(steps) < most and constant(goes_on, "its condition").item():
            if len(steps) == MAX_STEPS:
                raise Unsupported(
                    f"it takes more than {MAX_STEPS} steps; export one step, with its state as "
                    "an input"
                )
            counters = (
                np.full([1] * len(port.type.tensor_type.shape.dim), value)
                for port, value in zip(body.input, (len(steps), True), strict=False)
            )
            given = zip(body.input, (*counters, *carried), strict=True)
            results = self.run(body, scope.nested({port.name: one for port, one in given}))
            goes_on, carried = results[0], tuple(results[1 : 1 + len(carried)])
            steps.append(results[1 + len(carried) :])
        if condition is None and len(steps) < most:
            raise Unsupported("it has no condition, but its body ends it; runtimes differ on that")
        return [*carried, *map(self.stack, zip(*steps, strict=True))]

    def stack(self, parts: tuple[Any, ...]) -> Value:
        if any(isinstance(part, Tensor) for part in parts):
            items = np.stack([self.graph.tensor(part).items for part in parts])
            return Tensor(items, parts[0].dtype, max(map(magnitude_of, parts)))
        return np.stack(parts)


def lower(model: BoundModel, unrolls: bool) -> Network:
    graph = Graph(unrolls=unrolls)
    body = model.proto.graph
    values: Values = ChainMap(dict(model.constants))
    inputs = [port for port in model.inputs if port.name not in model.state]
    states = {}
    for port in model.inputs:
        size = int(np.prod(port.shape, dtype=float))
        if size > 1 << 20:
            raise ModelError(
                f"vigil: the input {port.name!r} has {size:,} items, far more than fit on the chip"
            )
        if port.name in model.state:
            states[port.name] = State(size)
        given = graph.add(states.get(port.name) or Input(size, inputs.index(port)), port.shape)
        values[port.name] = Tensor(given.items, port.dtype)

    lowering = Lowering(model, graph)
    results = dict(
        zip(
            (output.name for output in body.output),
            lowering.run(body, Scope(values, model.opset)),
            strict=True,
        )
    )
    outputs = []
    for output in body.output:
        if output.type.tensor_type.elem_type not in FLOATS or 0 in results[output.name].shape:
            raise ModelError(
                f"vigil: the output {output.name!r} is empty or not of floats; compute it outside "
                "the model"
            )
        if output.name not in model.state.values():
            tensor = graph.tensor(results[output.name])
            outputs.append(
                (Port(output.name, tensor.shape, dtype_of(output)), graph.copy(tensor.items))
            )
    updates = []
    for name, state in states.items():
        following = graph.tensor(results[model.state[name]])
        if following.shape != values[name].shape:
            raise ModelError(
                f"vigil: the state {name!r} has the shape {values[name].shape}, but "
                f"{model.state[name]!r} has {following.shape}"
            )
        updates.append((state, graph.copy(following.items)))
    half = np.dtype(np.float16)
    multiplies_halves = lowering.product_types == {half}
    return Network(graph, inputs, outputs, updates, multiplies_halves, half in lowering.value_types)
