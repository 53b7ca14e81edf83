"""Casts and quantisation."""

from typing import Any

import numpy as np
from onnx import TensorProto

from ...ir.expressions import BOOL, FLOAT, INT32, DType, Expression, Op
from ...ir.graph import Graph
from ...ir.tensors import Tensor, Unsupported
from ..values import (
    NARROW_INTEGERS,
    Value,
    converted,
    declare,
    held_as,
    is_half,
    is_sent,
    type_named,
)
from .counters import counted_by, counter
from .elementwise import clip
from .linear import matmul
from .reductions import reduced
from .registry import Node, operator
from .views import along, axis_in, replaced
from .windows import AUTO_PADS, convolution

UINT8 = np.dtype(np.uint8)
SENT_TYPES = [one for one in TensorProto.DataType.values() if one and is_sent(type_named(one))]


def cast_to(graph: Graph, x: Value, dtype: DType) -> Value:
    if not is_sent(dtype):
        raise Unsupported(f"it casts to {dtype}, which is not supported")
    if dtype == x.declared:
        result: Tensor = x
    elif dtype == BOOL:
        result = graph.apply(lambda x: ~Op.EQUAL(x, 0), x)
    elif is_half(dtype):
        result = graph.apply(lambda x: x.astype(FLOAT).astype(dtype).astype(FLOAT), x)
    elif (index := counted_by(x)) is not None and (same := counter(index, x.shape, dtype)):
        result = same
    else:
        result = converted(graph, x, held_as(dtype))
    return declare(result, dtype)


@operator("Cast", to=SENT_TYPES)
def cast(node: Node, x: Value, /, *, to: int, saturate: int = 1, round_mode: str = "up") -> Value:
    return cast_to(node.graph, x, type_named(to))


@operator("CastLike")
def cast_like(
    node: Node, x: Value, like: Value, /, *, saturate: int = 1, round_mode: str = "up"
) -> Value:
    return cast_to(node.graph, x, like.declared)


def spread(parameter: Tensor, x: Tensor, axis: int, block_size: int = 0) -> Tensor:
    """A scale or a zero point, for the whole tensor, along an axis, or for blocks along it."""
    if parameter.size == 1:
        return parameter.reshape()
    if not block_size:
        return along(parameter, axis, x.ndim)
    axis = axis_in(axis, x.ndim)
    return Tensor.of(x.shape, lambda *at: parameter[replaced(at, axis, at[axis] // block_size)])


def quantised(graph: Graph, x: Tensor, scale: Tensor, offset: Tensor, dtype: DType) -> Value:
    if dtype.name in NARROW_INTEGERS:
        low, high = NARROW_INTEGERS[dtype.name]
    elif dtype.kind in "iu":
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    else:
        raise Unsupported(f"it quantises to {dtype}, and only integers are supported")

    def formula(x: Expression, scale: Expression, offset: Expression) -> Expression:
        return clip(Op.ROUND(x / scale) + offset, low, high).astype(held_as(dtype))

    reals = (converted(graph, one, FLOAT) for one in (x, scale, offset))
    return declare(graph.apply(formula, *reals), dtype)


@operator("QuantizeLinear")
def quantise(
    node: Node,
    x: Tensor,
    scale: Tensor,
    offset: Value | None = None,
    /,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: int = 1,
) -> Value:
    dtype = offset.declared if offset else type_named(output_dtype or TensorProto.UINT8)
    parameters = [spread(one, x, axis, block_size) for one in (scale, offset or node.zeros())]
    return quantised(node.graph, x, parameters[0], parameters[1], dtype)


@operator("DequantizeLinear")
def dequantise(
    node: Node,
    x: Tensor,
    scale: Value,
    offset: Tensor | None = None,
    /,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Value:
    offset = converted(node.graph, offset or node.zeros(), FLOAT)
    result = node.graph.apply(
        lambda x, scale, offset: (x.astype(FLOAT) - offset) * scale,
        x,
        *(spread(one, x, axis, block_size) for one in (scale, offset)),
    )
    return declare(result, type_named(output_dtype) if output_dtype else scale.declared)


@operator("DynamicQuantizeLinear")
def quantise_dynamically(node: Node, x: Tensor, /) -> list[Tensor]:
    def step(low: Expression, high: Expression) -> Expression:
        span = Op.MAXIMUM(high, 0) - Op.MINIMUM(low, 0)
        return Op.WHERE(Op.EQUAL(span, 0), 1, span / 255)

    graph = node.graph
    low, high = (reduced(graph, op, x, range(x.ndim)).reshape() for op in (Op.MINIMUM, Op.MAXIMUM))
    scale = graph.apply(step, low, high)
    offset = graph.apply(lambda low, scale: Op.ROUND(clip(-low / scale, 0, 255)), low, scale)
    return [quantised(graph, x, scale, offset, UINT8), scale, converted(graph, offset, UINT8)]


def centred(graph: Graph, x: Tensor, offset: Tensor | None, axis: int) -> Tensor:
    """Less its zero point, as int32."""
    if offset is None:
        return converted(graph, x, INT32)
    own = offset if offset.ndim > 1 else spread(offset, x, axis)
    return graph.apply(lambda x, offset: x.astype(INT32) - offset.astype(INT32), x, own)


@operator("MatMulInteger")
def multiply_integers(
    node: Node,
    a: Tensor,
    b: Tensor,
    a_offset: Tensor | None = None,
    b_offset: Tensor | None = None,
    /,
) -> Tensor:
    return matmul(node, centred(node.graph, a, a_offset, -2), centred(node.graph, b, b_offset, -1))


@operator("ConvInteger", auto_pad=AUTO_PADS)
def convolve_integers(
    node: Node,
    x: Tensor,
    w: Tensor,
    x_offset: Tensor | None = None,
    w_offset: Tensor | None = None,
    /,
    **attributes: Any,
) -> Tensor:
    graph = node.graph
    return convolution(
        graph, centred(graph, x, x_offset, 1), centred(graph, w, w_offset, 0), **attributes
    )
