"""Softmax, and the normalisations."""

from collections.abc import Sequence

from ...ir.expressions import Op
from ...ir.graph import Graph
from ...ir.tensors import Tensor, Unsupported
from .reductions import mean, reduced, shifted_exponentials, square
from .registry import Node, operator
from .views import along, axis_in


def softmax_axes(node: Node, x: Tensor, axis: int | None) -> range:
    """Before opset 13, the axes from the given one on count as one."""
    if node.opset < 13:
        return range(axis_in(1 if axis is None else axis, x.ndim), x.ndim)
    own = axis_in(-1 if axis is None else axis, x.ndim)
    return range(own, own + 1)


@operator("LogSoftmax", "Softmax")
def softmax(node: Node, x: Tensor, /, *, axis: int | None = None) -> Tensor:
    graph, axes = node.graph, softmax_axes(node, x, axis)
    peak = reduced(graph, Op.MAXIMUM, x, axes)
    powers, total = shifted_exponentials(graph, x, peak, axes)
    if node.operator == "Softmax":
        return graph.apply(Op.MULTIPLY, powers, graph.apply(lambda total: 1 / total, total))
    return graph.apply(lambda x, peak, total: x - peak - Op.LOG(total), x, peak, total)


def inverse_magnitude(graph: Graph, x: Tensor, axes: Sequence[int], epsilon: float) -> Tensor:
    power = mean(graph, graph.apply(square, x), axes)
    return graph.apply(lambda power: 1 / Op.SQRT(power + epsilon), power)


def standardised(graph: Graph, x: Tensor, first_axis: int, epsilon: float) -> list[Tensor]:
    """Over the axes from that one on. The mean and the inverse deviation follow the result."""
    axes = range(axis_in(first_axis, x.ndim), x.ndim)
    centre = mean(graph, x, axes)
    offsets = graph.apply(Op.SUBTRACT, x, centre)
    inverse = inverse_magnitude(graph, offsets, axes, epsilon)
    return [graph.apply(Op.MULTIPLY, offsets, inverse), centre, inverse]


def scaled(graph: Graph, x: Tensor, scale: Tensor, bias: Tensor) -> Tensor:
    return graph.apply(lambda x, scale, bias: x * scale + bias, x, scale, bias)


@operator("LayerNormalization")
def normalise_layer(
    node: Node,
    x: Tensor,
    scale: Tensor,
    bias: Tensor | None = None,
    /,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> list[Tensor]:
    result, *statistics = standardised(node.graph, x, axis, epsilon)
    return [scaled(node.graph, result, scale, bias or node.zeros(*scale.shape)), *statistics]


@operator("GroupNormalization", "InstanceNormalization")
def normalise_groups(
    node: Node,
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    /,
    *,
    epsilon: float = 1e-5,
    num_groups: int = 0,
    stash_type: int = 1,
) -> Tensor:
    batch, channels, *lengths = x.shape
    groups = num_groups or channels
    grouped = x.reshape(batch, groups, channels // groups, *lengths)
    result = standardised(node.graph, grouped, 2, epsilon)[0]
    # Opset 18 has a scale and a bias for each group, and the others have them for each channel.
    scale, bias = (one.reshape(groups, -1, *[1] * len(lengths)) for one in (scale, bias))
    return scaled(node.graph, result, scale, bias).reshape(*x.shape)


@operator("RMSNormalization")
def normalise_magnitude(
    node: Node,
    x: Tensor,
    scale: Tensor,
    /,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Tensor:
    inverse = inverse_magnitude(node.graph, x, range(axis_in(axis, x.ndim), x.ndim), epsilon)
    return node.graph.apply(lambda x, inverse, scale: x * inverse * scale, x, inverse, scale)


@operator("LpNormalization", p=(1, 2))
def normalise_length(node: Node, x: Tensor, /, *, axis: int = -1, p: int = 2) -> Tensor:
    graph = node.graph
    total = reduced(graph, Op.ADD, graph.apply(Op.ABS if p == 1 else square, x), [axis])
    norm = total if p == 1 else graph.apply(Op.SQRT, total)
    return graph.apply(lambda x, norm: Op.WHERE(Op.EQUAL(norm, 0), 0, x / norm), x, norm)


@operator("BatchNormalization", training_mode=(0,))
def normalise_batch(
    node: Node,
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    centre: Tensor,
    variance: Tensor,
    /,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    training_mode: int = 0,
) -> Tensor:
    if any(node.outputs[1:]):
        raise Unsupported("it is in training mode; export the model for inference")
    graph = node.graph
    factor = graph.apply(lambda scale, power: scale / Op.SQRT(power + epsilon), scale, variance)
    return graph.apply(
        lambda x, centre, factor, bias: (x - centre) * factor + bias,
        x,
        *(along(one, min(1, x.ndim - 1), x.ndim) for one in (centre, factor, bias)),
    )
