"""Operators whose results are known at load."""

import math
from typing import Any

import numpy as np

from ...ir.evaluation import Array
from ...ir.graph import check_size
from ...ir.tensors import Tensor
from ..values import Value, constant_value, declare, type_named
from .registry import Node, operator
from .views import expanded


@operator("Constant")
def constant(
    node: Node,
    /,
    *,
    value: Array | None = None,
    value_float: float | None = None,
    value_floats: list[float] | None = None,
    value_int: int | None = None,
    value_ints: list[int] | None = None,
) -> Value:
    forms: list[tuple[Any, Any]] = [
        (value, None),
        (value_float, np.float32),
        (value_floats, np.float32),
        (value_int, np.int64),
        (value_ints, np.int64),
    ]
    (array,) = (np.asarray(given, dtype) for given, dtype in forms if given is not None)
    return constant_value(node.graph, array)


@operator("ConstantOfShape")
def filled(node: Node, shape: Tensor, /, *, value: Array | None = None) -> Value:
    check_size(lengths := node.integers(shape, "its shape"))
    item = constant_value(node.graph, np.float32(0) if value is None else value.reshape(()))
    return declare(expanded(item, lengths), item.declared)


@operator("EyeLike")
def eye(node: Node, x: Value, /, *, dtype: int = 0, k: int = 0) -> Value:
    rows, columns = x.shape
    own = type_named(dtype) if dtype else x.declared
    return constant_value(node.graph, np.eye(rows, columns, k).astype(own))


@operator("Range")
def count(node: Node, /, *inputs: Tensor, stash_type: int = 1) -> Tensor:
    start, limit, delta = (node.constant(one, "its inputs").item() for one in inputs)
    is_whole = isinstance(delta, int)
    length = max(-((start - limit) // delta) if is_whole else math.ceil((limit - start) / delta), 0)
    check_size([length])
    return node.graph.constant((start + np.arange(length) * delta).astype(inputs[0].dtype))


@operator("Shape")
def shape_of(node: Node, x: Tensor, /, *, start: int = 0, end: int | None = None) -> Tensor:
    return node.graph.constant(np.array(x.shape[start:end], np.int64))


@operator("Size")
def size_of(node: Node, x: Tensor, /) -> Tensor:
    return node.graph.constant(np.int64(x.size))
