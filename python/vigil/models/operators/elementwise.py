"""Arithmetic and activations. Truth values are the floats 0 and 1."""

from functools import reduce
from typing import Any

import numpy as np
from onnx import TensorProto

from ..graph import Tensor, Unsupported, Value
from .registry import Node, constant, number, operator

FORMULAS = {
    "Abs": "fabsf({0})",
    "Add": "{0} + {1}",
    "And": "{0} * {1}",
    "Ceil": "ceilf({0})",
    "Cos": "cosf({0})",
    "Div": "{0} / {1}",
    "Equal": "{0} == {1}",
    "Erf": "erff({0})",
    "Exp": "expf({0})",
    "Floor": "floorf({0})",
    "Greater": "{0} > {1}",
    "GreaterOrEqual": "{0} >= {1}",
    "HardSwish": "{0} * clip({0} / 6 + 0.5f, 0, 1)",
    "Less": "{0} < {1}",
    "LessOrEqual": "{0} <= {1}",
    "Log": "logf({0})",
    "Mish": "{0} * tanhf(softplus({0}))",
    "Mul": "{0} * {1}",
    "Neg": "-{0}",
    "Not": "1 - {0}",
    "Or": "fmaxf({0}, {1})",
    "PRelu": "{0} < 0 ? {0} * {1} : {0}",
    "Reciprocal": "1 / {0}",
    "Relu": "{0} < 0 ? 0 : {0}",
    "Round": "rintf({0})",
    "Sigmoid": "sigmoid({0})",
    "Sign": "{0} > 0 ? 1 : {0} < 0 ? -1 : {0}",
    "Sin": "sinf({0})",
    "Softplus": "softplus({0})",
    "Softsign": "{0} / (1 + fabsf({0}))",
    "Sqrt": "sqrtf({0})",
    "Sub": "{0} - {1}",
    "Tanh": "tanhf({0})",
    "Where": "{0} != 0 ? {1} : {2}",
}

# With the defaults of their attributes.
WITH_ATTRIBUTES: dict[str, tuple[str, dict[str, float]]] = {
    "Celu": ("{0} < 0 ? {alpha} * expm1f({0} / {alpha}) : {0}", {"alpha": 1}),
    "Elu": ("{0} < 0 ? {alpha} * expm1f({0}) : {0}", {"alpha": 1}),
    "HardSigmoid": ("clip({alpha} * {0} + {beta}, 0, 1)", {"alpha": 0.2, "beta": 0.5}),
    "LeakyRelu": ("{0} < 0 ? {alpha} * {0} : {0}", {"alpha": 0.01}),
    "Selu": (
        "{gamma} * ({0} < 0 ? {alpha} * expm1f({0}) : {0})",
        {"alpha": 1.67326319, "gamma": 1.05070102},
    ),
    "Swish": ("{0} * sigmoid({alpha} * {0})", {"alpha": 1}),
    "ThresholdedRelu": ("{0} > {alpha} ? {0} : 0", {"alpha": 1}),
}

FOLDS = {
    "Max": "larger({0}, {1})",
    "Mean": "{0} + {1}",
    "Min": "smaller({0}, {1})",
    "Sum": "{0} + {1}",
}


def formula_of(name: str, attributes: dict[str, Any]) -> str:
    formula, defaults = WITH_ATTRIBUTES.get(name) or (FORMULAS[name], {})
    if unknown := attributes.keys() - defaults.keys():
        raise Unsupported(f"its attribute {min(unknown)!r} is not supported")
    values = {key: number(value) for key, value in (defaults | attributes).items()}
    return formula.format("{0}", "{1}", "{2}", **values)


@operator(*FORMULAS, *WITH_ATTRIBUTES)
def simple(node: Node, /, *inputs: Value, **attributes: Any) -> Tensor:
    return node.graph.apply(formula_of(node.operator, attributes), *inputs)


@operator(*FOLDS)
def fold(node: Node, /, *inputs: Value) -> Value:
    total = reduce(lambda a, b: node.graph.apply(FOLDS[node.operator], a, b), inputs)
    return node.graph.apply(f"{{0}} / {len(inputs)}", total) if node.operator == "Mean" else total


@operator("Pow")
def power(node: Node, x: Value, y: Value, /) -> Tensor:
    if not isinstance(x, Tensor) and x.dtype.kind != "f":
        raise Unsupported("its result is an integer")
    if not isinstance(y, Tensor) and y.size == 1 and y.item() in (2, 3):
        power = node.graph.apply(" * ".join(["{0}"] * int(y.item())), x)
        return power.reshape(*np.broadcast_shapes(x.shape, y.shape))
    return node.graph.apply("powf({0}, {1})", x, y)


@operator("Gelu")
def gelu(node: Node, x: Value, /, *, approximate: str = "none") -> Tensor:
    curve = {
        "none": "erff({0} * 0.70710678f)",
        "tanh": "tanhf(0.79788456f * ({0} + 0.044715f * {0} * {0} * {0}))",
    }[approximate]
    return node.graph.apply(f"0.5f * {{0}} * (1 + {curve})", x)


@operator("Clip")
def clip(
    node: Node,
    x: Value,
    low: Value | None = None,
    high: Value | None = None,
    /,
    *,
    min: float | None = None,
    max: float | None = None,
) -> Value:
    for formula, given, attribute in (FOLDS["Max"], low, min), (FOLDS["Min"], high, max):
        if attribute is not None:
            given = np.array(attribute, np.float32)
        if given is not None:
            x = node.graph.apply(formula, x, given)
    return x


@operator("Cast")
def cast(node: Node, x: Value, /, *, to: int, saturate: int = 1, round_mode: str = "up") -> Value:
    if to == TensorProto.BOOL:
        return node.graph.apply("{0} != 0", x)
    if to == TensorProto.FLOAT16:
        return node.graph.apply("float(__half({0}))", x)
    if to != TensorProto.FLOAT:
        raise Unsupported(
            f"it casts to {TensorProto.DataType.Name(to)}, and Vigil computes in floats"
        )
    return x


@operator("CastLike")
def cast_like(
    node: Node, x: Value, like: Value, /, *, saturate: int = 1, round_mode: str = "up"
) -> Value:
    if constant(like, "what it casts like").dtype != np.float32:
        raise Unsupported("it casts to another type than float")
    return x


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
