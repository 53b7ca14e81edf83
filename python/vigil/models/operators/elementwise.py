"""Arithmetic and activations. Truth values are the floats 0 and 1."""

from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np
from onnx import TensorProto, helper

from ..formulas import Formula, clip, erf, round_to_half, sigmoid, softplus, where
from ..graph import Tensor, Unsupported, Value
from .registry import Node, constant, operator

# A keyword is an attribute, with its default.
FORMULAS: dict[str, Formula] = {
    "Abs": np.absolute,
    "Add": np.add,
    "And": np.multiply,
    "Ceil": np.ceil,
    "Celu": lambda x, alpha=1: where(x < 0, alpha * np.expm1(x / alpha), x),
    "Cos": np.cos,
    "Elu": lambda x, alpha=1: where(x < 0, alpha * np.expm1(x), x),
    "Equal": np.equal,
    "Erf": erf,
    "Exp": np.exp,
    "Floor": np.floor,
    "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal,
    "HardSigmoid": lambda x, alpha=0.2, beta=0.5: clip(alpha * x + beta, 0, 1),
    "HardSwish": lambda x: x * clip(x / 6 + 0.5, 0, 1),
    "LeakyRelu": lambda x, alpha=0.01: where(x < 0, alpha * x, x),
    "Less": np.less,
    "LessOrEqual": np.less_equal,
    "Log": np.log,
    "Mish": lambda x: x * np.tanh(softplus(x)),
    "Mul": np.multiply,
    "Neg": np.negative,
    "Not": lambda x: 1 - x,
    "Or": np.maximum,
    "PRelu": lambda x, slope: where(x < 0, x * slope, x),
    "Pow": np.power,
    "Reciprocal": lambda x: 1 / x,
    "Relu": lambda x: where(x < 0, 0, x),
    "Round": np.rint,
    "Selu": lambda x, alpha=1.67326319, gamma=1.05070102: (
        gamma * where(x < 0, alpha * np.expm1(x), x)
    ),
    "Sigmoid": sigmoid,
    "Sign": lambda x: where(x > 0, 1, where(x < 0, -1, x)),
    "Sin": np.sin,
    "Softplus": softplus,
    "Softsign": lambda x: x / (1 + abs(x)),
    "Sqrt": np.sqrt,
    "Sub": np.subtract,
    "Swish": lambda x, alpha=1: x * sigmoid(alpha * x),
    "Tanh": np.tanh,
    "ThresholdedRelu": lambda x, alpha=1: where(x > alpha, x, 0),
    "Where": lambda condition, x, y: where(condition != 0, x, y),
}

FOLDS = {"Max": np.maximum, "Mean": np.add, "Min": np.minimum, "Sum": np.add}


@operator(*FORMULAS)
def simple(node: Node, /, *inputs: Value, **attributes: Any) -> Tensor:
    return node.graph.apply(partial(FORMULAS[node.operator], **attributes), *inputs)


@operator(*FOLDS)
def fold(node: Node, /, *inputs: Value) -> Value:
    total = reduce(lambda a, b: node.graph.apply(FOLDS[node.operator], a, b), inputs)
    return node.graph.apply(lambda x: x / len(inputs), total) if node.operator == "Mean" else total


@operator("Div")
def divide(node: Node, x: Value, y: Value, /) -> Tensor:
    quotient = node.graph.apply(np.divide, x, y)
    return node.graph.apply(np.trunc, quotient) if x.dtype.kind in "iu" else quotient


@operator("Gelu")
def gelu(node: Node, x: Value, /, *, approximate: str = "none") -> Tensor:
    curves: dict[str, Formula] = {
        "none": lambda x: erf(x * 0.70710678),
        "tanh": lambda x: np.tanh(0.79788456 * (x + 0.044715 * x * x * x)),
    }
    curve = curves[approximate]
    return node.graph.apply(lambda x: 0.5 * x * (1 + curve(x)), x)


@operator("Clip")
def limit(
    node: Node,
    x: Value,
    low: Value | None = None,
    high: Value | None = None,
    /,
    *,
    min: float | None = None,
    max: float | None = None,
) -> Value:
    for formula, given, attribute in (np.maximum, low, min), (np.minimum, high, max):
        if attribute is not None:
            given = np.array(attribute, np.float32)
        if given is not None:
            x = node.graph.apply(formula, x, given)
    return x


@operator("Cast")
def cast(node: Node, x: Value, /, *, to: int, saturate: int = 1, round_mode: str = "up") -> Value:
    if to == TensorProto.BOOL:
        return node.graph.apply(lambda x: x != 0, x)
    if x.dtype.kind == "i":
        x = replace(node.graph.apply(lambda x: x + 0, x), dtype=x.dtype)  # An integer has no -0.
    if to == TensorProto.FLOAT16:
        return node.graph.apply(round_to_half, x)
    if to not in (TensorProto.FLOAT, helper.np_dtype_to_tensor_dtype(x.dtype)):
        raise Unsupported(
            f"it casts to {TensorProto.DataType.Name(to)}, but only casts to FLOAT, FLOAT16 and "
            "BOOL are supported"
        )
    return x


@operator("CastLike")
def cast_like(
    node: Node, x: Value, like: Value, /, *, saturate: int = 1, round_mode: str = "up"
) -> Value:
    return cast(node, x, to=helper.np_dtype_to_tensor_dtype(like.dtype))


@operator("Dropout")
def dropout(
    node: Node,
    x: Value,
    rate: Value | None = None,
    training: Value | None = None,
    /,
    *,
    ratio: float = 0,
    seed: int = 0,
) -> list[Value]:
    if training is not None and constant(training, "its training mode").any():
        raise Unsupported("it is in training mode; export the model for inference")
    return [x, np.ones(x.shape, bool)]
