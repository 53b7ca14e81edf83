"""Element-wise arithmetic, written once as NumPy functions.

Given arrays, a formula computes its result. Given `Code`, it writes the C++ that does.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

Formula = Callable[..., Any]

CPP: dict[np.ufunc, str] = {
    np.absolute: "fabsf({})",
    np.add: "({} + {})",
    np.ceil: "ceilf({})",
    np.cos: "cosf({})",
    np.divide: "({} / {})",
    np.equal: "({} == {})",
    np.exp: "expf({})",
    np.expm1: "expm1f({})",
    np.floor: "floorf({})",
    np.greater: "({} > {})",
    np.greater_equal: "({} >= {})",
    np.less: "({} < {})",
    np.less_equal: "({} <= {})",
    np.log: "logf({})",
    np.log1p: "log1pf({})",
    np.maximum: "larger({}, {})",
    np.minimum: "smaller({}, {})",
    np.multiply: "({} * {})",
    np.negative: "(-{})",
    np.not_equal: "({} != {})",
    np.power: "power({}, {})",
    np.rint: "rintf({})",
    np.sin: "sinf({})",
    np.sqrt: "sqrtf({})",
    np.subtract: "({} - {})",
    np.tanh: "tanhf({})",
    np.trunc: "truncf({})",
}


class Code(np.lib.mixins.NDArrayOperatorsMixin):
    """An expression in C++."""

    def __init__(self, text: str) -> None:
        self.text = text

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **_: Any) -> "Code":
        return Code(CPP[ufunc].format(*map(text_of, inputs)))


def text_of(value: Code | float) -> str:
    if isinstance(value, Code):
        return value.text
    if math.isnan(value):
        return "(infinity() - infinity())"
    if abs(value) > float(np.finfo(np.float32).max):
        return "infinity()" if value > 0 else "(-infinity())"
    return f"({int(value)}.f)" if value == int(value) and abs(value) < 1e6 else f"({value:.9e}f)"


def function(cpp: str, compute: Formula) -> Formula:
    """For what is not one of NumPy's universal functions."""

    def either(*arguments: Any) -> Any:
        if any(isinstance(one, Code) for one in arguments):
            return Code(cpp.format(*map(text_of, arguments)))
        return compute(*arguments)

    return either


erf = function("erff({})", np.vectorize(math.erf, [np.float32]))
round_to_half = function("float(__half({}))", lambda x: x.astype(np.float16))
sigmoid = function("sigmoid({})", lambda x: 1 / (1 + np.exp(-x)))
where = function("({} ? {} : {})", np.where)


def clip(x: Any, low: float, high: float) -> Any:
    """It passes on a NaN."""
    return np.minimum(np.maximum(x, low), high)


def softplus(x: Any) -> Any:
    return np.maximum(x, 0) + np.log1p(np.exp(-abs(x)))
