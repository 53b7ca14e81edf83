"""What the operators share."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from ..graph import Graph, Tensor, Unsupported, Value

Lowering = TypeVar("Lowering", bound=Callable[..., Any])

OPERATORS: dict[str, Callable[..., Any]] = {}


@dataclass(frozen=True)
class Node:
    graph: Graph
    operator: str
    opset: int
    outputs: list[str]
    evaluate: Callable[..., list[NDArray[Any]]]
    """Runs ONNX's own implementation of this node on other inputs."""


def operator(*names: str) -> Callable[[Lowering], Lowering]:
    def register(function: Lowering) -> Lowering:
        OPERATORS.update(dict.fromkeys(names, function))
        return function

    return register


def constant(value: Value, what: str) -> NDArray[Any]:
    if isinstance(value, Tensor):
        raise Unsupported(f"{what} must be constant; give the inputs that decide it in constants=")
    return value


def number(value: float) -> str:
    """As a C++ literal."""
    if np.isnan(value):
        raise Unsupported("it has an attribute that is not a number")
    largest = float(np.finfo(np.float32).max)
    return (
        f"({float(np.clip(value, -largest, largest)):.9e}f)"
        if value != int(np.clip(value, -1e6, 1e6))
        else f"({int(value)}.f)"
    )
