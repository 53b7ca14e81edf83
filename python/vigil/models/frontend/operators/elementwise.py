"""Arithmetic, comparisons and activations."""

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

from ...ir.expressions import FLOAT, Expression, Literal, Op, is_float
from ...ir.tensors import Tensor, Unsupported
from ..values import converted
from .counters import counter_arithmetic
from .registry import Node, operator
from .views import expanded

Formula = Callable[..., Expression]

where = Op.WHERE


def clip(x: Expression, low: float, high: float) -> Expression:
    return Op.MINIMUM(Op.MAXIMUM(x, low), high)


def is_nan(x: Expression) -> Expression:
    return ~Op.EQUAL(x, x)


def softplus(x: Expression) -> Expression:
    return Op.MAXIMUM(x, 0) + Op.LOG1P(Op.EXP(-abs(x)))


def with_sign_of(x: Expression, magnitude: Expression) -> Expression:
    return where(x < 0, -magnitude, magnitude)


# A keyword is an attribute, with its default.
FORMULAS: dict[str, Formula] = {
    "Abs": Op.ABS,
    "Acosh": lambda x: Op.LOG1P(x - 1 + Op.SQRT(x - 1) * Op.SQRT(x + 1)),
    "Add": Op.ADD,
    "And": Op.MINIMUM,
    "Asinh": lambda x: with_sign_of(
        x, Op.LOG1P(abs(x) + abs(x) / (1 / abs(x) + Op.SQRT(1 / (x * x) + 1)))
    ),
    "Atanh": lambda x: 0.5 * (Op.LOG1P(x) - Op.LOG1P(-x)),
    "Ceil": Op.CEIL,
    "Celu": lambda x, alpha=1: where(x < 0, alpha * Op.EXPM1(x / alpha), x),
    "Cos": Op.COS,
    "Cosh": lambda x: 0.5 * (Op.EXP(x) + Op.EXP(-x)),
    "Div": Op.DIVIDE,
    "Elu": lambda x, alpha=1: where(x < 0, alpha * Op.EXPM1(x), x),
    "Equal": Op.EQUAL,
    "Erf": Op.ERF,
    "Exp": Op.EXP,
    "Expm1": Op.EXPM1,
    "Floor": Op.FLOOR,
    "Greater": lambda x, y: x > y,
    "GreaterOrEqual": lambda x, y: x >= y,
    "HardSigmoid": lambda x, alpha=0.2, beta=0.5: clip(alpha * x + beta, 0, 1),
    "HardSwish": lambda x: x * clip(x * (1 / 6) + 0.5, 0, 1),
    "IsInf": lambda x, detect_negative=1, detect_positive=1: (
        Op.EQUAL(x, -math.inf) & bool(detect_negative)
        | Op.EQUAL(x, math.inf) & bool(detect_positive)
    ),
    "IsNaN": is_nan,
    "LeakyRelu": lambda x, alpha=0.01: where(x < 0, alpha * x, x),
    "Less": Op.LESS,
    "LessOrEqual": Op.LESS_EQUAL,
    "Log": Op.LOG,
    "Log1p": Op.LOG1P,
    "Mish": lambda x: x * Op.TANH(softplus(x)),
    "Mul": Op.MULTIPLY,
    "Neg": lambda x: -x,
    "Not": lambda x: ~x,
    "Or": Op.MAXIMUM,
    "PRelu": lambda x, slope: where(x < 0, x * slope, x),
    "Reciprocal": lambda x: 1 / x,
    "Relu": lambda x: Op.MAXIMUM(x, 0),
    "Round": Op.ROUND,
    "Selu": lambda x, alpha=1.67326319, gamma=1.05070102: (
        gamma * where(x < 0, alpha * Op.EXPM1(x), x)
    ),
    "Shrink": lambda x, bias=0, lambd=0.5: where(
        abs(real := x.astype(FLOAT)) > lambd, real - with_sign_of(real, Literal(FLOAT, bias)), 0
    ).astype(x.dtype),
    "Sigmoid": Op.SIGMOID,
    "Sign": lambda x: where(x > 0, 1, x if x.dtype.kind == "u" else where(x < 0, -1, x)),
    "Sin": Op.SIN,
    "Sinh": lambda x: 0.5 * (Op.EXPM1(x) - Op.EXPM1(-x)),
    "Softplus": softplus,
    "Softsign": lambda x: x / (1 + abs(x)),
    "Sqrt": Op.SQRT,
    "Sub": Op.SUBTRACT,
    "Swish": lambda x, alpha=1: x * Op.SIGMOID(alpha * x),
    "Tan": lambda x: Op.SIN(x) / Op.COS(x),
    "Tanh": Op.TANH,
    "ThresholdedRelu": lambda x, alpha=1: where(x > alpha, x, 0),
    "Where": where,
    "Xor": lambda x, y: ~Op.EQUAL(x, y),
}

FOLDS = {"Max": Op.MAXIMUM, "Mean": Op.ADD, "Min": Op.MINIMUM, "Sum": Op.ADD}


def check_types(*operands: Tensor) -> None:
    if len(types := {one.dtype for one in operands}) > 1:
        raise Unsupported(f"its inputs have the different types {sorted(map(str, types))}")


@operator(*FORMULAS)
def simple(node: Node, /, *inputs: Tensor, **attributes: Any) -> Tensor:
    check_types(*inputs[node.operator == "Where" :])
    if node.operator in ("Add", "Mul", "Sub") and (counted := counter_arithmetic(node, *inputs)):
        return counted
    return node.graph.apply(partial(FORMULAS[node.operator], **attributes), *inputs)


@operator(*FOLDS)
def fold(node: Node, /, *inputs: Tensor) -> Tensor:
    check_types(*inputs)
    total = reduce(lambda a, b: node.graph.apply(FOLDS[node.operator], a, b), inputs)
    return node.graph.apply(lambda x: x / len(inputs), total) if node.operator == "Mean" else total


@operator("Pow")
def power(node: Node, x: Tensor, exponent: Tensor, /) -> Tensor:
    graph = node.graph
    common = FLOAT if is_float(exponent.dtype) else x.dtype
    result = graph.apply(Op.POWER, converted(graph, x, common), converted(graph, exponent, common))
    return converted(graph, result, x.dtype)


@operator("Mod")
def modulo(node: Node, x: Tensor, y: Tensor, /, *, fmod: int = 0) -> Tensor:
    def like_divisor(rest: Expression, y: Expression) -> Expression:
        signed = where(Op.EQUAL(rest < 0, y < 0), rest, rest + y)
        return where(Op.EQUAL(rest, 0), rest, signed)

    rest = node.graph.apply(Op.REMAINDER, x, y)
    return rest if fmod or x.dtype.kind == "u" else node.graph.apply(like_divisor, rest, y)


@operator("Atan")
def arctangent(node: Node, x: Tensor, /) -> Tensor:
    """Halving the angle twice brings it below 0.2, where five terms of the series are exact."""

    def series(t: Expression) -> Expression:
        return 4 * t * (1 + t * t * (-1 / 3 + t * t * (1 / 5 + t * t * (-1 / 7 + t * t * (1 / 9)))))

    apply = node.graph.apply
    tangent = apply(lambda x: where(abs(x) > 1, 1 / abs(x), abs(x)), x)
    for _ in range(2):
        tangent = apply(lambda t: t / (1 + Op.SQRT(1 + t * t)), tangent)
    return apply(
        lambda x, angle: with_sign_of(x, where(abs(x) > 1, math.pi / 2 - angle, angle)),
        x,
        apply(series, tangent),
    )


@operator("Acos", "Asin")
def arcsine(node: Node, x: Tensor, /) -> Tensor:
    tangents: dict[str, Formula] = {
        "Acos": lambda x: Op.SQRT((1 - x) / (1 + x)),
        "Asin": lambda x: x / (1 + Op.SQRT((1 - x) * (1 + x))),
    }
    half = arctangent(node, node.graph.apply(tangents[node.operator], x))
    return node.graph.apply(lambda angle: 2 * angle, half)


@operator("Gelu", approximate=("none", "tanh"))
def gelu(node: Node, x: Tensor, /, *, approximate: str = "none") -> Tensor:
    curves: dict[str, Formula] = {
        "none": lambda x: Op.ERF(x * 0.70710678),
        "tanh": lambda x: Op.TANH(0.79788456 * (x + 0.044715 * x * x * x)),
    }
    return node.graph.apply(lambda x: 0.5 * x * (1 + curves[approximate](x)), x)


@operator("Clip")
def limit(
    node: Node,
    x: Tensor,
    low: Tensor | None = None,
    high: Tensor | None = None,
    /,
    *,
    min: float | None = None,
    max: float | None = None,
) -> Tensor:
    for op, given, attribute in (Op.MAXIMUM, low, min), (Op.MINIMUM, high, max):
        if attribute is not None:
            given = Tensor((), Literal(x.dtype, attribute))
        if given is not None:
            x = node.graph.apply(op, x, given)
    return x


@operator("Dropout")
def dropout(
    node: Node,
    x: Tensor,
    rate: Tensor | None = None,
    training: Tensor | None = None,
    /,
    *,
    ratio: float = 0,
    seed: int = 0,
) -> list[Tensor | None]:
    if training is not None and node.constant(training, "its training mode").any():
        raise Unsupported("it is in training mode; export the model for inference")
    return [x, expanded(node.graph.constant(True), x.shape) if node.needs(1) else None]
