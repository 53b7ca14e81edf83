"""What an operator's function is given, and how it is registered."""

import inspect
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol, TypeVar

import numpy as np
import onnx

from ...ir.evaluation import Array
from ...ir.graph import Graph
from ...ir.tensors import Tensor, Unsupported
from ..values import Value

Function = TypeVar("Function", bound=Callable[..., Any])

Integers = Tensor | Sequence[int]
"""An input in later opsets, and an attribute in earlier ones."""


@dataclass(frozen=True)
class Node:
    graph: Graph
    operator: str
    opset: int
    outputs: list[str]
    needed: list[bool]
    """Whether anything reads each output. A function may return `None` for the others."""

    def needs(self, output: int) -> bool:
        return any(self.needed[output : output + 1])

    def constant(self, x: Tensor, what: str) -> Array:
        if (known := self.graph.value_of(x)) is None:
            raise Unsupported(
                f"{what} must be constant; give the inputs that decide that in constants="
            )
        return known

    def integers(self, given: Integers | None, what: str) -> list[int]:
        known = self.constant(given, what) if isinstance(given, Tensor) else given
        return [] if known is None else [int(one) for one in np.ravel(known)]

    def zeros(self, *shape: int) -> Tensor:
        return self.graph.constant(np.zeros(shape, np.float32))


class Subgraph(Protocol):
    @property
    def proto(self) -> onnx.GraphProto: ...

    def __call__(self, inputs: Sequence[Value], wanted: Sequence[str]) -> list[Value]:
        """Lowers the nodes that those of its values need."""


@dataclass(frozen=True)
class Operator:
    lower: Callable[..., Any]
    choices: Mapping[str, Collection[Any]]

    @cached_property
    def keywords(self) -> Collection[str] | None:
        """It is `None` if the function takes any."""
        parameters = inspect.signature(self.lower).parameters
        takes_any = any(one.kind is one.VAR_KEYWORD for one in parameters.values())
        return None if takes_any else parameters.keys()

    def objections(self, attribute: onnx.AttributeProto) -> Iterator[str]:
        name = attribute.name
        if self.keywords is not None and name not in self.keywords:
            yield f"its attribute {name!r} is not supported"
        elif name in self.choices:
            given = onnx.helper.get_attribute_value(attribute)
            for one in given if isinstance(given, list) else [given]:
                value = one.decode(errors="replace") if isinstance(one, bytes) else one
                if value not in self.choices[name]:
                    shown = onnx.TensorProto.DataType.Name(value) if name == "to" else value
                    yield f"its attribute {name}={shown!r:.80} is not supported"


OPERATORS: dict[str, Operator] = {}
ML_DOMAIN = "ai.onnx.ml"
ML_OPERATORS: dict[str, Operator] = {}


def operator(*names: str, **choices: Collection[Any]) -> Callable[[Function], Function]:
    """A keyword lists the values that are supported for the attribute of that name."""

    def register(function: Function) -> Function:
        OPERATORS.update(dict.fromkeys(names, Operator(function, choices)))
        return function

    return register


def ml_operator(name: str, **choices: Collection[Any]) -> Callable[[Function], Function]:
    """As `operator`, for the domain of classical machine learning."""

    def register(function: Function) -> Function:
        ML_OPERATORS[name] = Operator(function, choices)
        return function

    return register
