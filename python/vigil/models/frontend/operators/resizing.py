"""Resize and Upsample, which interpolate along one axis after another."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from ...ir.evaluation import Array
from ...ir.expressions import FLOAT, Expression, Op
from ...ir.graph import At, Graph, check_size
from ...ir.indices import Index
from ...ir.tensors import Tensor, Unsupported
from ..values import converted
from .registry import Node, operator
from .views import along, axis_in, replaced, taken

MAX_WRITTEN_TAPS = 4
"""More are summed by a reduction."""


@dataclass(frozen=True)
class Axis:
    length: int
    count: int
    """Of the positions in the result."""
    scale: float
    start: float
    end: float
    """With the start, the share of the axis that is cropped to."""


def cropped(i: Array, axis: Axis) -> Array:
    share = i / (axis.count - 1) if axis.count > 1 else i + 0.5
    return (axis.start + share * (axis.end - axis.start)) * (axis.length - 1)


def centred(i: Array, axis: Axis) -> Array:
    return (i + 0.5) / axis.scale - 0.5


# Where each position of the result lies in the input.
TRANSFORMATIONS: dict[str, Callable[[Array, Axis], Array]] = {
    "align_corners": lambda i, axis: i * (axis.length - 1) / max(axis.count - 1, 1),
    "asymmetric": lambda i, axis: i / axis.scale,
    "half_pixel": centred,
    "half_pixel_symmetric": lambda i, axis: (
        centred(i, axis) + (axis.length - axis.count / axis.scale) / 2
    ),
    "pytorch_half_pixel": lambda i, axis: centred(i, axis) * (axis.count > 1),
    "tf_crop_and_resize": cropped,
    "tf_half_pixel_for_nn": lambda i, axis: (i + 0.5) / axis.scale,
}
ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "ceil": np.ceil,
    "floor": np.floor,
    "round_prefer_ceil": lambda x: np.floor(x + 0.5),
    "round_prefer_floor": lambda x: np.ceil(x - 0.5),
}


def taps_of(sources: Array, cubic: float | None, stretch: float) -> tuple[Array, Array]:
    """The positions and the weights, as (position, tap). They are linear without a coefficient."""
    reach = int(np.ceil((1 if cubic is None else 2) * stretch))
    check_size([len(sources), 2 * reach])
    positions = np.floor(sources).astype(int)[:, None] + np.arange(1 - reach, 1 + reach)
    x = abs(positions - sources[:, None]) / stretch
    if cubic is None:
        return positions, np.maximum(1 - x, 0)
    near, far = ((cubic + 2) * x - (cubic + 3)) * x * x + 1, (((x - 5) * x + 8) * x - 4) * cubic
    return positions, np.where(x <= 1, near, np.where(x < 2, far, 0))


def interpolated(graph: Graph, x: Tensor, axis: int, positions: Array, weights: Array) -> Tensor:
    position = graph.positions(graph.constant(positions.clip(0, x.shape[axis] - 1)), x.shape[axis])
    weight = graph.constant(weights.astype(FLOAT))
    shape, taps = replaced(x.shape, axis, len(positions)), positions.shape[1]

    def term(at: At, k: At) -> Expression:
        return weight[at[axis], *k] * x[replaced(at, axis, position([at[axis], *k]))]

    if taps > MAX_WRITTEN_TAPS:
        return graph.reduce(Op.ADD, shape, [taps], term)
    return graph.build(
        shape, lambda *at: reduce(Op.ADD, (term(at, (Index(k),)) for k in range(taps)))
    )


def axes_of_resize(
    node: Node,
    lengths: Sequence[int],
    roi: Tensor | None,
    scales: Tensor | None,
    sizes: Tensor | None,
    policy: str,
) -> list[Axis]:
    edges = node.constant(roi, "its region") if roi else np.repeat([0, 1], len(lengths))
    region = edges.reshape(2, -1).T
    if sizes is not None and sizes.size:
        counts = np.array(node.integers(sizes, "its sizes"))
        factors = counts / lengths
        if policy != "stretch":
            factors[:] = factors.min() if policy == "not_larger" else factors.max()
            counts = np.floor(factors * lengths + 0.5)
    elif scales is not None:
        factors = node.constant(scales, "its scales")
        counts = np.floor(factors * np.array(lengths, FLOAT))
    else:
        raise Unsupported("it has neither scales nor sizes")
    if counts.min() < 1:
        raise Unsupported("its result is empty")
    return [
        Axis(length, int(count), float(factor), float(start), float(end))
        for length, count, factor, (start, end) in zip(
            lengths, counts, factors, region, strict=True
        )
    ]


@operator(
    "Resize",
    "Upsample",
    coordinate_transformation_mode=TRANSFORMATIONS,
    keep_aspect_ratio_policy=("not_larger", "not_smaller", "stretch"),
    mode=("cubic", "linear", "nearest"),
    nearest_mode=ROUNDINGS,
)
def resize(
    node: Node,
    x: Tensor,
    roi: Tensor | None = None,
    scales: Tensor | None = None,
    sizes: Tensor | None = None,
    /,
    *,
    antialias: int = 0,
    axes: Sequence[int] = (),
    coordinate_transformation_mode: str = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0,
    keep_aspect_ratio_policy: str = "stretch",
    mode: str = "nearest",
    nearest_mode: str = "round_prefer_floor",
) -> Tensor:
    graph, dtype, transformation = node.graph, x.dtype, coordinate_transformation_mode
    if node.opset < 11:
        scales, transformation = roi, "asymmetric"
    crops = transformation == "tf_crop_and_resize"
    resized = [axis_in(axis, x.ndim) for axis in axes or range(x.ndim)]
    lengths = [x.shape[axis] for axis in resized]
    plans = axes_of_resize(
        node, lengths, roi if crops else None, scales, sizes, keep_aspect_ratio_policy
    )
    x = x if mode == "nearest" else converted(graph, x, FLOAT)
    outside = []
    for axis, plan in zip(resized, plans, strict=True):
        if (plan.scale, plan.start, plan.end) == (1, 0, 1):
            continue
        check_size(replaced(x.shape, axis, plan.count))
        # Rounding keeps a position that is meant to be whole, or a tie, on the right side.
        sources = TRANSFORMATIONS[transformation](np.arange(plan.count), plan).round(6)
        if crops:
            is_outside = graph.constant((sources < 0) | (sources > plan.length - 1))
            outside.append(along(is_outside, axis, x.ndim))
        if mode == "nearest":
            rounding = nearest_mode if node.opset >= 11 else "ceil" if plan.scale < 1 else "floor"
            x = taken(
                graph, x, ROUNDINGS[rounding](sources).clip(0, plan.length - 1).astype(int), axis
            )
            continue
        stretch = max(1 / plan.scale, 1) if antialias else 1
        positions, weights = taps_of(sources, cubic_coeff_a if mode == "cubic" else None, stretch)
        if exclude_outside:
            weights = weights * ((positions >= 0) & (positions < plan.length))
        totals = weights.sum(1, keepdims=True)
        x = interpolated(graph, x, axis, positions, weights / np.where(totals == 0, 1, totals))
    for mask in outside:
        x = graph.apply(lambda mask, x: Op.WHERE(mask, extrapolation_value, x), mask, x)
    return converted(graph, x, dtype)
