"""Reductions, and the normalisations that are made of them."""

from math import prod
from typing import Any

import numpy as np

from ..formulas import Formula, where
from ..graph import Graph, Tensor, Unsupported, Value
from .registry import Node, constant, operator


def square(x: Any) -> Any:
    return x * x


# The formula for each term, how terms are combined, and the formula for the result.
REDUCTIONS: dict[str, tuple[Formula | None, np.ufunc, Formula | None]] = {
    "ReduceL1": (np.absolute, np.add, None),
    "ReduceL2": (square, np.add, np.sqrt),
    "ReduceLogSum": (None, np.add, np.log),
    "ReduceMax": (None, np.maximum, None),
    "ReduceMin": (None, np.minimum, None),
    "ReduceProd": (None, np.multiply, None),
    "ReduceSum": (None, np.add, None),
    "ReduceSumSquare": (square, np.add, None),
}


def mean(graph: Graph, x: Value, axes: list[int]) -> Tensor:
    total = graph.reduce(np.add, x, axes)
    count = prod(x.shape) // total.items.size
    return graph.apply(lambda total: total / count, total)


def shifted_exponentials(
    graph: Graph, x: Value, peak: Tensor, axes: list[int]
) -> tuple[Tensor, Tensor]:
    """The exponentials of the items less their peak, and the sum of those."""
    powers = graph.apply(lambda x, peak: np.exp(x - peak), x, peak)
    return powers, graph.reduce(np.add, powers, axes)


@operator(*REDUCTIONS, "ReduceLogSumExp", "ReduceMean")
def reduce(
    node: Node,
    x: Value,
    given_axes: Value | None = None,
    /,
    *,
    axes: list[int] | None = None,
    keepdims: int = 1,
    noop_with_empty_axes: int = 0,
) -> Tensor:
    graph = node.graph
    if given_axes is not None:
        axes = constant(given_axes, "its axes").ravel().tolist()
    axes = axes or ([] if noop_with_empty_axes else list(range(len(x.shape))))
    if node.operator == "ReduceMean":
        result = mean(graph, x, axes)
    elif node.operator == "ReduceLogSumExp":
        # An infinite peak would turn a sum that is infinite or zero into NaN.
        largest = graph.reduce(np.maximum, x, axes)
        peak = graph.apply(lambda x: where(abs(x) < np.inf, x, 0), largest)
        total = shifted_exponentials(graph, x, peak, axes)[1]
        result = graph.apply(lambda peak, total: peak + np.log(total), peak, total)
    else:
        before, combine, after = REDUCTIONS[node.operator]
        result = graph.reduce(combine, graph.apply(before, x) if before else x, axes)
        result = graph.apply(after, result) if after else result
    return result if keepdims else Tensor(result.items.squeeze(tuple(axes)))


@operator("GlobalAveragePool", "GlobalMaxPool")
def pool(node: Node, x: Value, /) -> Tensor:
    axes = list(range(2, len(x.shape)))
    if node.operator == "GlobalMaxPool":
        return node.graph.reduce(np.maximum, x, axes)
    return mean(node.graph, x, axes)


@operator("LogSoftmax", "Softmax")
def softmax(node: Node, x: Value, /, *, axis: int | None = None) -> Tensor:
    if node.opset >= 13:
        axes = [-1 if axis is None else axis]
    else:
        axes = list(range(len(x.shape)))[1 if axis is None else axis :]
    peak = node.graph.reduce(np.maximum, x, axes)
    powers, total = shifted_exponentials(node.graph, x, peak, axes)
    if node.operator == "Softmax":
        return node.graph.apply(np.divide, powers, total)
    return node.graph.apply(lambda x, peak, total: x - peak - np.log(total), x, peak, total)


@operator("LayerNormalization")
def normalise_layer(
    node: Node,
    x: Value,
    scale: Value,
    bias: Value | None = None,
    /,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> list[Tensor]:
    graph = node.graph
    axes = list(range(len(x.shape)))[axis:]
    centre = mean(graph, x, axes)
    offsets = graph.apply(np.subtract, x, centre)
    variance = mean(graph, graph.apply(square, offsets), axes)
    inverse = graph.apply(lambda x: 1 / np.sqrt(x + epsilon), variance)
    scaled = graph.apply(lambda a, b, c: a * b * c, offsets, inverse, scale)
    return [scaled if bias is None else graph.apply(np.add, scaled, bias), centre, inverse]


@operator("RMSNormalization")
def normalise_magnitude(
    node: Node,
    x: Value,
    scale: Value,
    /,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Tensor:
    graph = node.graph
    power = mean(graph, graph.apply(square, x), list(range(len(x.shape)))[axis:])
    return graph.apply(
        lambda x, power, scale: x / np.sqrt(power + epsilon) * scale, x, power, scale
    )


@operator("BatchNormalization")
def normalise_batch(
    node: Node,
    x: Value,
    scale: Value,
    bias: Value,
    centre: Value,
    variance: Value,
    /,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    training_mode: int = 0,
) -> Tensor:
    if training_mode or any(node.outputs[1:]):
        raise Unsupported("it is in training mode; export the model for inference")
    shape = [-1] + [1] * (len(x.shape) - 2)
    factor = constant(scale, "its scale") / np.sqrt(
        constant(variance, "its variance").astype(float) + epsilon
    )
    return node.graph.apply(
        lambda x, centre, factor, bias: (x - centre) * factor + bias,
        x,
        *(one.reshape(*shape) for one in (centre, factor, bias)),
    )
