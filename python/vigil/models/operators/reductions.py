"""Reductions, and the normalisations that are made of them."""

import numpy as np

from ..graph import Graph, Tensor, Unsupported, Value
from .registry import Node, constant, number, operator

# The formula for each term, how terms are combined, and the formula for the result.
REDUCTIONS = {
    "ReduceL1": ("fabsf({0})", "sum", None),
    "ReduceL2": ("{0} * {0}", "sum", "sqrtf({0})"),
    "ReduceLogSum": (None, "sum", "logf({0})"),
    "ReduceMax": (None, "maximum", None),
    "ReduceMin": (None, "minimum", None),
    "ReduceProd": (None, "product", None),
    "ReduceSum": (None, "sum", None),
    "ReduceSumSquare": ("{0} * {0}", "sum", None),
}


def mean(graph: Graph, x: Value, axes: list[int]) -> Tensor:
    total = graph.reduce("sum", x, axes)
    return graph.apply(f"{{0}} / {np.prod(x.shape, dtype=int) // total.items.size}", total)


def shifted_exponentials(graph: Graph, x: Value, axes: list[int]) -> tuple[Tensor, Tensor, Tensor]:
    """The largest item, the exponentials of the items less that, and their sum."""
    peak = graph.apply("clip({0}, -3e38f, 3e38f)", graph.reduce("maximum", x, axes))
    powers = graph.apply("expf({0} - {1})", x, peak)
    return peak, powers, graph.reduce("sum", powers, axes)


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
        peak, _, total = shifted_exponentials(graph, x, axes)
        result = graph.apply("{0} + logf({1})", peak, total)
    else:
        before, combine, after = REDUCTIONS[node.operator]
        result = graph.reduce(combine, graph.apply(before, x) if before else x, axes)
        result = graph.apply(after, result) if after else result
    return result if keepdims else Tensor(result.items.squeeze(tuple(axes)))


@operator("GlobalAveragePool", "GlobalMaxPool")
def pool(node: Node, x: Value, /) -> Tensor:
    axes = list(range(2, len(x.shape)))
    if node.operator == "GlobalMaxPool":
        return node.graph.reduce("maximum", x, axes)
    return mean(node.graph, x, axes)


@operator("LogSoftmax", "Softmax")
def softmax(node: Node, x: Value, /, *, axis: int | None = None) -> Tensor:
    if node.opset >= 13:
        axes = [-1 if axis is None else axis]
    else:
        axes = list(range(len(x.shape)))[1 if axis is None else axis :]
    peak, powers, total = shifted_exponentials(node.graph, x, axes)
    if node.operator == "Softmax":
        return node.graph.apply("{0} / {1}", powers, total)
    return node.graph.apply("{0} - {1} - logf({2})", x, peak, total)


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
    offsets = graph.apply("{0} - {1}", x, centre)
    variance = mean(graph, graph.apply("{0} * {0}", offsets), axes)
    inverse = graph.apply(f"1 / sqrtf({{0}} + {number(epsilon)})", variance)
    scaled = graph.apply("{0} * {1} * {2}", offsets, inverse, scale)
    return [scaled if bias is None else graph.apply("{0} + {1}", scaled, bias), centre, inverse]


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
    power = mean(graph, graph.apply("{0} * {0}", x), list(range(len(x.shape)))[axis:])
    return graph.apply(f"{{0}} / sqrtf({{1}} + {number(epsilon)}) * {{2}}", x, power, scale)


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
        "({0} - {1}) * {2} + {3}", x, *(one.reshape(*shape) for one in (centre, factor, bias))
    )
