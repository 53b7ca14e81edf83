"""Operators that read items at indices, which may depend on the inputs."""

from ...ir.expressions import INT64, Coordinate, Expression, Op
from ...ir.indices import Index
from ...ir.tensors import Tensor, Unsupported
from ..values import converted
from .registry import Node, operator
from .views import along, axis_in, gathered, replaced


@operator("Gather")
def gather(node: Node, x: Tensor, indices: Tensor, /, *, axis: int = 0) -> Tensor:
    return gathered(node.graph, x, indices, axis_in(axis, x.ndim))


def check_fits(x: Tensor, indices: Tensor, axis: int) -> None:
    """Along its other axes, each index stands for the item at its own coordinates."""
    pairs = zip(replaced(indices.shape, axis), replaced(x.shape, axis), strict=True)
    if any(own > length for own, length in pairs):
        raise Unsupported(f"its indices of shape {indices.shape} do not suit the shape {x.shape}")


@operator("GatherElements")
def gather_items(node: Node, x: Tensor, indices: Tensor, /, *, axis: int = 0) -> Tensor:
    check_fits(x, indices, axis := axis_in(axis, x.ndim))
    position = node.graph.positions(indices, x.shape[axis])
    return node.graph.build(indices.shape, lambda *at: x[replaced(at, axis, position(at))])


@operator("GatherND")
def gather_slices(node: Node, x: Tensor, indices: Tensor, /, *, batch_dims: int = 0) -> Tensor:
    *outer, depth = indices.shape
    if indices.shape[:batch_dims] != x.shape[:batch_dims]:
        raise Unsupported(f"its indices of shape {indices.shape} do not suit the shape {x.shape}")
    positions = [
        node.graph.positions(indices.take(-1, i), x.shape[batch_dims + i]) for i in range(depth)
    ]
    end = len(outer)
    return node.graph.build(
        (*outer, *x.shape[batch_dims + depth :]),
        lambda *at: x[*at[:batch_dims], *(one(at[:end]) for one in positions), *at[end:]],
    )


@operator("ReverseSequence")
def reverse_sequences(
    node: Node, x: Tensor, lengths: Tensor, /, *, batch_axis: int = 1, time_axis: int = 0
) -> Tensor:
    graph = node.graph
    times = Tensor.of(x.shape[:2], lambda *at: Coordinate(INT64, at[time_axis]))
    sources = graph.apply(
        lambda time, length: Op.WHERE(time < length, length - 1 - time, time),
        times,
        along(lengths, batch_axis, 2),
    )
    position = graph.positions(sources, x.shape[time_axis])
    return graph.build(x.shape, lambda *at: x[replaced(at, time_axis, position(at[:2]))])


@operator("OneHot")
def one_hot(
    node: Node, indices: Tensor, depth: Tensor, values: Tensor, /, *, axis: int = -1
) -> Tensor:
    (length,) = node.integers(depth, "its depth")
    axis, whole = axis_in(axis, indices.ndim + 1), converted(node.graph, indices, INT64)

    def item(*at: Index) -> Expression:
        index = whole[replaced(at, axis)]
        own, from_end = (Coordinate(INT64, at[axis] - shift) for shift in (0, length))
        return Op.WHERE(Op.EQUAL(index, own) | Op.EQUAL(index, from_end), values[1], values[0])

    return node.graph.build((*indices.shape[:axis], length, *indices.shape[axis:]), item)
