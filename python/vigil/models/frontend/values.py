"""The types that a model declares for its values, and those in which they are computed."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx

from ..ir.expressions import DType, computed_as
from ..ir.graph import Graph
from ..ir.tensors import Tensor, Unsupported

NARROW_INTEGERS = {"int2": (-2, 1), "int4": (-8, 7), "uint2": (0, 3), "uint4": (0, 15)}
"""The least and the greatest value of each. NumPy lacks these, so a byte holds each."""
NARROW_HOLDER = np.dtype(np.int8)


@dataclass(frozen=True, eq=False)
class Value(Tensor):
    """A tensor that has a name in the model."""

    declared: DType
    """Its type in the model. `dtype` is the one in which it is computed."""


@dataclass(frozen=True)
class Values:
    """What ONNX calls a sequence. It exists only at load."""

    items: tuple[Value, ...]


def declare(x: Tensor, dtype: DType) -> Value:
    return Value(x.shape, x.expression, dtype)


def type_named(number: int) -> DType:
    dtype: DType = onnx.helper.tensor_dtype_to_np_dtype(number)
    return dtype


def is_half(dtype: DType) -> bool:
    return dtype.itemsize == 2 and dtype.kind not in "iu"


def is_sent(dtype: DType) -> bool:
    """Whether an input, an output or a state may have that type."""
    return dtype.kind in "biu" or dtype.name in ("bfloat16", "float16", "float32", "float64")


def held_as(dtype: DType) -> DType:
    if dtype.kind in "cOSU":
        raise Unsupported("strings and complex numbers are not supported")
    if dtype.kind == "V" and dtype.name in NARROW_INTEGERS:
        return NARROW_HOLDER
    return computed_as(dtype)


def constant_value(graph: Graph, values: Any) -> Value:
    array = np.asarray(values)
    with np.errstate(over="ignore"):
        return declare(graph.constant(array.astype(held_as(array.dtype), copy=False)), array.dtype)


def converted(graph: Graph, x: Tensor, dtype: DType) -> Tensor:
    return x if x.dtype == dtype else graph.apply(lambda item: item.astype(dtype), x)
