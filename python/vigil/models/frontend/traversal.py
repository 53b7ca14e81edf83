"""Walks the nodes of a model's graph, its subgraphs and its functions, and lowers each."""

from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import numpy as np
import onnx

from ...errors import ModelError
from ..ir.expressions import FLOAT, DType
from ..ir.graph import Graph, is_short
from ..ir.tensors import Tensor, Unsupported
from .folding import BY_REFERENCE, by_reference
from .functions import definition_of, has_definition, with_attributes
from .labels import is_label_table
from .obstacles import Blocked, Missing, Obstacle
from .operators import ML_DOMAIN, ML_OPERATORS, OPERATORS, Node
from .pruning import prune
from .reading import FIRST_OPSET, STANDARD_DOMAINS, BoundModel, opset_of, wrong_opset
from .values import NARROW_HOLDER, Value, Values, constant_value, declare
from .weights import array_of

MAX_NODES = 50_000
MAX_CALL_DEPTH = 64
PRODUCTS = ("Conv", "ConvTranspose", "Einsum", "GRU", "Gemm", "LSTM", "MatMul", "RNN")
NOT_SUPPORTED = (
    "that operator is not supported; compute it outside the model, or leave out what needs it "
    "with outputs="
)

Entry = Value | Values | Missing | None
"""A function's input that its caller has left out is `None`."""


@dataclass(frozen=True)
class Scope:
    """What the nodes of a model's graph, or of one call of a function, can refer to."""

    values: ChainMap[str, Entry]
    opset: int
    attributes: Mapping[str, onnx.AttributeProto] = field(default_factory=dict)
    depth: int = 0
    """Of calls of functions."""
    caller: tuple[str, str] | None = None
    """The type and the name of the node that these define, if it is a standard one."""

    def nested(self, values: dict[str, Entry]) -> "Scope":
        return replace(self, values=self.values.new_child(values))


@dataclass(frozen=True)
class Body:
    """The `Subgraph` that an operator gets for an attribute."""

    traversal: "Traversal"
    proto: onnx.GraphProto
    scope: Scope

    def __call__(self, inputs: Sequence[Entry], wanted: Sequence[str]) -> list[Value]:
        given = dict(zip((one.name for one in self.proto.input), inputs, strict=True))
        results = self.traversal.run(self.proto, wanted, self.scope.nested(given))
        if missing := [one for one in results if isinstance(one, Missing)]:
            raise Blocked(missing)
        if any(isinstance(one, Values) for one in results):
            raise Unsupported("its subgraph gives a sequence, and only tensors are supported")
        return [one for one in results if isinstance(one, Value)]


@cache
def schema_of(operator: str, opset: int) -> onnx.defs.OpSchema | None:
    return onnx.defs.get_schema(operator, opset) if onnx.defs.has(operator, opset) else None


@cache
def attributes_of(operator: str, opset: int) -> frozenset[str]:
    return frozenset(onnx.defs.get_schema(operator, opset).attributes)


def means_the_same(node: onnx.NodeProto, opset: int) -> bool:
    """Whether a node of an opset that is too old would mean the same in the first that is read."""
    old, new = schema_of(node.op_type, opset), schema_of(node.op_type, FIRST_OPSET)
    if old is None or new is None or any(one.HasField("g") for one in node.attribute):
        return False
    # These two have only gained types.
    has_gained_types = (node.op_type, old.since_version) in (("Cast", 6), ("Constant", 1))
    return has_gained_types or old.since_version == new.since_version


def ml_objections(node: onnx.NodeProto) -> Iterator[str]:
    if node.op_type not in ML_OPERATORS:
        yield NOT_SUPPORTED
        return
    known = onnx.defs.get_schema(node.op_type, ML_DOMAIN).attributes
    for attribute in node.attribute:
        if attribute.name in known:
            yield from ML_OPERATORS[node.op_type].objections(attribute)
        else:
            yield f"its attribute {attribute.name!r:.80} is not supported"


def declared_type(schema: onnx.defs.OpSchema, position: int, inputs: Sequence[Any]) -> DType:
    """An output has the type of the inputs that share its type variable in the schema."""
    formals, outputs = schema.inputs, schema.outputs
    variable = outputs[min(position, len(outputs) - 1)].type_str
    sharing = (
        given.declared
        for i, given in enumerate(inputs)
        if given is not None and formals[min(i, len(formals) - 1)].type_str == variable
    )
    return next(sharing, FLOAT)


class Traversal:
    def __init__(self, model: BoundModel, graph: Graph) -> None:
        self.model = model
        self.graph = graph
        self.nodes_left = MAX_NODES
        self.product_types: set[DType] = set()
        self.value_types: set[DType] = set()
        """Of the values that are not constant, as are those of the products."""
        self.functions = {
            (one.domain, one.name, one.overload): one for one in model.proto.functions
        }

    def run(
        self, body: onnx.GraphProto | onnx.FunctionProto, wanted: Sequence[str], scope: Scope
    ) -> list[Entry]:
        values, nodes = scope.values, list(body.node)
        positions, needed = prune(nodes, wanted)
        for tensor in getattr(body, "initializer", ()):
            if tensor.name in needed and tensor.name not in values.maps[0]:
                array = array_of(tensor, self.model.path)
                array = np.arange(array.size) if is_label_table(tensor, nodes) else array
                values[tensor.name] = self.constant(tensor.name, array)
        for position in positions:
            node = with_attributes(nodes[position], scope.attributes)
            name = f"{node.name!r:.120}" if node.name else f"number {position}"
            results = self.attempt(node, name, [one in needed for one in node.output], scope)
            values.update(zip(node.output, results, strict=False))
        return [
            values[name]
            if name in values
            else Missing([Obstacle(f"no node makes the output {name!r}; export the model again")])
            for name in wanted
        ]

    def constant(self, name: str, array: Any) -> Value | Missing:
        try:
            return constant_value(self.graph, array)
        except Unsupported as problem:
            return Missing([Obstacle(f"the constant {name!r}: {problem}")])

    def attempt(
        self, node: onnx.NodeProto, name: str, needed: list[bool], scope: Scope
    ) -> Sequence[Entry]:
        """A node that cannot be lowered gives missing values, so that the walk can go on."""
        self.nodes_left -= 1
        if self.nodes_left < 0:
            raise ModelError(f"vigil: the model has more than the limit of {MAX_NODES:,} nodes")
        if 0 < scope.opset < FIRST_OPSET and means_the_same(node, scope.opset):
            is_standard = node.domain in STANDARD_DOMAINS
            scope = replace(scope, opset=FIRST_OPSET) if is_standard else scope
        inputs = [scope.values.get(one) if one else None for one in node.input]
        causes = [one for one in inputs if isinstance(one, Missing)]
        function = self.functions.get((node.domain, node.op_type, node.overload))
        reasons = [
            f"no earlier node makes its input {one!r}"
            for one, value in zip(node.input, inputs, strict=True)
            if one and value is None and one not in scope.values
        ]
        try:
            if function is None:
                reasons += self.objections(node, scope.opset)
            elif not reasons:
                return self.call(function, node, inputs, needed, scope)
            if not reasons and not causes:
                return self.lower(node, name, inputs, needed, scope)
            causes += self.missing_inside(node, scope)
        except Blocked as blocked:
            causes += blocked.causes
        except Unsupported as problem:
            reasons.append(str(problem))
        except (ModelError, MemoryError):
            raise
        except Exception as problem:
            reasons.append(f"its inputs or attributes are not valid ({problem!r:.300})")
        subject = scope.caller or (node.op_type, name)
        return [Missing([Obstacle(one, *subject) for one in reasons], causes)] * len(node.output)

    def objections(self, node: onnx.NodeProto, opset: int) -> Iterator[str]:
        """Those that do not depend on the node's inputs."""
        operator = node.op_type
        if node.domain == ML_DOMAIN:
            yield from ml_objections(node)
        elif node.domain not in STANDARD_DOMAINS:
            yield (
                f"the domain {node.domain!r:.80} is not supported; export the model with standard "
                "operators, as docs/2-guides/models.md shows"
            )
        elif (schema := schema_of(operator, max(opset, FIRST_OPSET))) is None:
            yield f"opset {opset} has no such operator, so the file is invalid"
        elif not (operator in OPERATORS or operator in BY_REFERENCE or has_definition(schema)):
            yield NOT_SUPPORTED
        elif opset >= FIRST_OPSET:
            for attribute in node.attribute:
                if attribute.name not in attributes_of(operator, opset):
                    yield f"opset {opset} has no attribute {attribute.name!r:.80}"
                elif operator in OPERATORS:
                    yield from OPERATORS[operator].objections(attribute)

    def missing_inside(self, node: onnx.NodeProto, scope: Scope) -> list[Missing]:
        """The obstacles in a loop that is not lowered. An `If` might never meet those in it."""
        found: list[Entry] = []
        for attribute in node.attribute:
            if attribute.name == "body":
                inner = scope.nested({one.name: Missing() for one in attribute.g.input})
                found += self.run(attribute.g, [one.name for one in attribute.g.output], inner)
        return [one for one in found if isinstance(one, Missing)]

    def lower(
        self, node: onnx.NodeProto, name: str, inputs: list[Any], needed: list[bool], scope: Scope
    ) -> Sequence[Entry]:
        graph, operator = self.graph, node.op_type
        if node.domain == ML_DOMAIN:
            operators, schema = ML_OPERATORS, onnx.defs.get_schema(operator, ML_DOMAIN)
        elif scope.opset < FIRST_OPSET:
            raise Blocked([Missing([Obstacle(wrong_opset(scope.opset))])])
        else:
            operators, schema = OPERATORS, schema_of(operator, scope.opset)
        assert schema is not None
        takes_sequences = "Sequence" in operator or operator == "Identity"
        if not takes_sequences and any(isinstance(one, Values) for one in inputs):
            raise Unsupported("it takes a sequence, and only tensors are supported")
        context = Node(graph, operator, scope.opset, list(node.output), needed)
        if operator in BY_REFERENCE:
            arrays = [
                one and context.constant(one, "its inputs").astype(one.declared) for one in inputs
            ]
            return [constant_value(graph, one) for one in by_reference(node, scope.opset, arrays)]
        if operator not in operators:
            function = definition_of(schema, scope.opset, node, inputs)
            inside = replace(scope, caller=scope.caller or (operator, name))
            return self.call(function, node, inputs, needed, inside)

        attributes = {one.name: self.attribute(one, scope) for one in node.attribute}
        made = operators[operator].lower(context, *inputs, **attributes)
        if isinstance(made, Values):
            return [made]
        results: list[Tensor | None] = made if isinstance(made, list) else [made]
        if any(needed[len(results) :]):
            raise Unsupported(f"only its first {len(results)} outputs are supported")
        values: list[Entry] = []
        for position, (result, is_needed) in enumerate(zip(results, needed, strict=False)):
            if result is None or not is_needed:
                values.append(None)
                continue
            if isinstance(result, Value):
                dtype = result.declared
            elif result.dtype in (FLOAT, NARROW_HOLDER):
                dtype = declared_type(schema, position, inputs)
            else:
                dtype = result.dtype
            values.append(self.named(result, dtype, operator))
        return values

    def named(self, x: Tensor, dtype: DType, operator: str) -> Value:
        if not is_short(x.expression):
            x = self.graph.build(x.shape, lambda *at, view=x: view[at])
        is_new = dtype not in self.value_types or operator in PRODUCTS
        if is_new and not self.graph.is_constant(x.expression):
            self.value_types.add(dtype)
            if operator in PRODUCTS:
                self.product_types.add(dtype)
        return declare(x, dtype)

    def attribute(self, attribute: onnx.AttributeProto, scope: Scope) -> Any:
        value = onnx.helper.get_attribute_value(attribute)
        if isinstance(value, onnx.GraphProto):
            return Body(self, value, scope)
        if isinstance(value, onnx.TensorProto):
            return array_of(value, self.model.path)
        if attribute.type == onnx.AttributeProto.STRINGS:
            return list(map(bytes.decode, value))
        return value.decode() if isinstance(value, bytes) else value

    def call(
        self,
        function: onnx.FunctionProto,
        node: onnx.NodeProto,
        inputs: list[Entry],
        needed: list[bool],
        scope: Scope,
    ) -> list[Entry]:
        if scope.depth == MAX_CALL_DEPTH:
            raise Unsupported(f"functions may call each other {MAX_CALL_DEPTH} deep")
        values = dict.fromkeys(function.input) | dict(zip(function.input, inputs, strict=False))
        attributes = {one.name: one for one in (*function.attribute_proto, *node.attribute)}
        opset = opset_of(function) or scope.opset
        inner = Scope(ChainMap(values), opset, attributes, scope.depth + 1, scope.caller)
        names = list(function.output)
        wanted = [names[i] for i, is_needed in enumerate(needed) if is_needed]
        results = iter(self.run(function, wanted, inner))
        return [next(results) if is_needed else None for is_needed in needed]
