"""What the operators share."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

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


def operator(*names: str) -> Callable[[Lowering], Lowering]:
    def register(function: Lowering) -> Lowering:
        OPERATORS.update(dict.fromkeys(names, function))
        return function

    return register


def constant(value: Value, what: str) -> NDArray[Any]:
    if isinstance(value, Tensor):
        raise Unsupported(f"{what} must be constant; give the inputs that decide it in constants=")
    return value
