"""Functions: those of a model, and those by which ONNX defines some of its operators."""

from collections.abc import Mapping, Sequence

import onnx

from ..ir.tensors import Unsupported
from .values import Value


def with_attributes(
    node: onnx.NodeProto, given: Mapping[str, onnx.AttributeProto]
) -> onnx.NodeProto:
    """The node with the caller's attributes in place of references to them."""
    if not any(attribute.ref_attr_name for attribute in node.attribute):
        return node
    resolved = onnx.NodeProto()
    resolved.CopyFrom(node)
    del resolved.attribute[:]
    for own in node.attribute:
        if (found := given.get(own.ref_attr_name) if own.ref_attr_name else own) is not None:
            resolved.attribute.append(found)
            resolved.attribute[-1].name = own.name
    return resolved


def has_definition(schema: onnx.defs.OpSchema) -> bool:
    # These two are defined by what is not supported, so their own names are the better reason.
    is_in_scope = schema.name not in ("Bernoulli", "SequenceMap")
    return is_in_scope and bool(schema.has_function or schema.has_context_dependent_function)


def definition_of(
    schema: onnx.defs.OpSchema, opset: int, node: onnx.NodeProto, inputs: Sequence[Value | None]
) -> onnx.FunctionProto:
    """The body of a standard operator, which may depend on the node and its inputs' types."""

    def nearest(versions: Sequence[int]) -> int:
        return max((one for one in versions if one <= opset), default=min(versions))

    if schema.has_context_dependent_function:
        types = [
            onnx.TypeProto()
            if one is None
            else onnx.helper.make_tensor_type_proto(
                onnx.helper.np_dtype_to_tensor_dtype(one.declared), one.shape
            )
            for one in inputs
        ]
        body = schema.get_context_dependent_function_with_opset_version(
            nearest(schema.context_dependent_function_opset_versions),
            node.SerializeToString(),
            [one.SerializeToString() for one in types],
        )
    else:
        body = schema.get_function_with_opset_version(nearest(schema.function_opset_versions))
    if not body:
        raise Unsupported("ONNX does not define it for these inputs and attributes")
    function = onnx.FunctionProto.FromString(body)
    defaults = (one.default_value for one in schema.attributes.values())
    function.attribute_proto.extend(one for one in defaults if one.name)
    return function
