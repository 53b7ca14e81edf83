"""Walks a model's nodes, and builds its graph. ONNX's own implementation folds the constants."""

import re
from collections import ChainMap
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx.reference import ReferenceEvaluator

from ..errors import ModelError
from .graph import Graph, Input, State, Tensor, Unsupported, Value, Vector, check_count
from .operators import OPERATORS, Node
from .operators.recurrent import MAX_STEPS
from .operators.registry import constant
from .reading import FLOATS, BoundModel, Port, dtype_of

MAX_NODES = 5000
NOT_CONSTANT = re.compile("Random.*|Bernoulli|Multinomial|Dropout|Scan")

Values = ChainMap[str, Value]


@dataclass(frozen=True)
class Network:
    graph: Graph
    inputs: list[Port]
    outputs: list[tuple[Port, Vector]]
    states: list[tuple[State, Vector]]
    """Each with its next value."""
    has_half_weights: bool


def attribute_value(attribute: onnx.AttributeProto) -> Any:
    value = onnx.helper.get_attribute_value(attribute)
    if isinstance(value, list):
        return [one.decode() if isinstance(one, bytes) else one for one in value]
    return value.decode() if isinstance(value, bytes) else value


class Lowering:
    def __init__(self, model: BoundModel, graph: Graph) -> None:
        self.model = model
        self.graph = graph
        self.nodes_left = MAX_NODES

    def run(self, body: onnx.GraphProto, values: Values) -> list[Value]:
        for tensor in body.initializer:
            try:
                values.maps[0].setdefault(tensor.name, onnx.numpy_helper.to_array(tensor))
            except (TypeError, ValueError, KeyError):
                raise ModelError(
                    f"vigil: the weights {tensor.name!r} are damaged or cut off"
                ) from None
        for index, node in enumerate(body.node):
            try:
                results = self.lower(node, values)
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
        if missing := [output.name for output in body.output if output.name not in values]:
            raise ModelError(
                f"vigil: no node makes the output {missing[0]!r}; export the model again"
            )
        return [values[output.name] for output in body.output]

    def lower(self, node: onnx.NodeProto, values: Values) -> list[Value]:
        self.nodes_left -= 1
        if self.nodes_left < 0:
            raise Unsupported(f"a model may have {MAX_NODES} nodes")
        if node.domain not in ("", "ai.onnx"):
            raise Unsupported(
                f"it is of the domain {node.domain!r}; export the model with standard operators, "
                "as docs/models.md shows"
            )
        if not onnx.defs.has(node.op_type, self.model.opset):
            raise Unsupported(
                f"opset {self.model.opset} has no such operator, so the file is invalid"
            )
        if missing := [name for name in node.input if name and name not in values]:
            raise Unsupported(f"no earlier node makes its input {missing[0]!r}")
        inputs = [values[name] if name else None for name in node.input]
        attributes = {attribute.name: attribute_value(attribute) for attribute in node.attribute}
        if (
            unknown := attributes.keys()
            - onnx.defs.get_schema(node.op_type, self.model.opset).attributes.keys()
        ):
            raise Unsupported(f"opset {self.model.opset} has no attribute {min(unknown)!r}")

        def evaluate(*given: Any) -> list[NDArray[Any]]:
            feeds = {f"input {i}": value for i, value in enumerate(given) if value is not None}
            alone = onnx.helper.make_node(
                node.op_type,
                [f"input {i}" if value is not None else "" for i, value in enumerate(given)],
                node.output,
            )
            alone.attribute.extend(node.attribute)
            ports = (
                [onnx.ValueInfoProto(name=name) for name in names if name]
                for names in (feeds, node.output)
            )
            evaluator = ReferenceEvaluator(
                onnx.helper.make_graph([alone], "node", next(ports), next(ports)),
                opsets={"": self.model.opset},
            )
            with np.errstate(all="ignore"):
                results = iter(evaluator.run(None, feeds))
            return [np.asarray(next(results) if name else ()) for name in node.output]

        if node.op_type == "If":
            condition = constant(values[node.input[0]], "its condition").item()
            return self.run(
                attributes["then_branch" if condition else "else_branch"], values.new_child()
            )
        if node.op_type == "Loop":
            return self.unroll(attributes["body"], values, *inputs)
        if not any(isinstance(one, Tensor) for one in inputs) and not NOT_CONSTANT.fullmatch(
            node.op_type
        ):
            if node.op_type == "ConstantOfShape":
                check_count(
                    max(int(np.prod(constant(values[node.input[0]], "its shape"), dtype=float)), 1)
                )
            return list(evaluate(*inputs))
        if node.op_type not in OPERATORS:
            raise Unsupported(
                "that operator is not supported; compute it outside the model, or see "
                "docs/models.md for those that are"
            )
        context = Node(self.graph, node.op_type, self.model.opset, list(node.output), evaluate)
        results = OPERATORS[node.op_type](context, *inputs, **attributes)
        return results if isinstance(results, list) else [results]

    def unroll(
        self, body: onnx.GraphProto, values: Values, limit: Any, condition: Any, *carried: Any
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
            results = self.run(body, values.new_child({port.name: one for port, one in given}))
            goes_on, carried = results[0], tuple(results[1 : 1 + len(carried)])
            steps.append(results[1 + len(carried) :])
        if condition is None and len(steps) < most:
            raise Unsupported("it has no condition, but its body ends it; runtimes differ on that")
        return [*carried, *map(self.stack, zip(*steps, strict=True))]

    def stack(self, parts: tuple[Any, ...]) -> Value:
        if any(isinstance(part, Tensor) for part in parts):
            return Tensor(np.stack([self.graph.tensor(part).items for part in parts]))
        return np.stack(parts)


def lower(model: BoundModel, unrolls: bool) -> Network:
    graph = Graph(unrolls)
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
        values[port.name] = graph.add(
            states.get(port.name) or Input(size, inputs.index(port)), port.shape
        )

    results = dict(
        zip(
            (output.name for output in body.output),
            Lowering(model, graph).run(body, values),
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
    weight_types = {
        tensor.data_type
        for tensor in body.initializer
        if tensor.data_type in FLOATS and len(tensor.dims) > 1
    }
    return Network(graph, inputs, outputs, updates, weight_types == {onnx.TensorProto.FLOAT16})
