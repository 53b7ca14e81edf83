"""Operators that only move items about. ONNX's own implementation moves their indices instead."""

from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..graph import Tensor, Unsupported, Value, check_count
from .registry import Node, constant, operator


@operator(
    "Expand",
    "Flatten",
    "Gather",
    "Identity",
    "Reshape",
    "Slice",
    "Split",
    "Squeeze",
    "Tile",
    "Transpose",
    "Unsqueeze",
)
def move(node: Node, x: Value, /, *others: Value | None, **attributes: Any) -> list[Tensor]:
    settings = [None if one is None else constant(one, "all but its first input") for one in others]
    if node.operator in ("Expand", "Tile"):
        given = np.asarray(settings[0]).ravel().tolist()
        is_tile = node.operator == "Tile"
        check_count(prod([*x.shape, *given] if is_tile else np.broadcast_shapes(x.shape, given)))
    return [
        Tensor(np.asarray(items)) for items in node.evaluate(node.graph.tensor(x).items, *settings)
    ]


@operator("Concat")
def concatenate(node: Node, /, *inputs: Value, axis: int) -> Tensor:
    parts = [node.graph.tensor(part).items for part in inputs if 0 not in part.shape]
    return Tensor(np.concatenate(parts, axis))


@operator("ScatterND")
def scatter(
    node: Node, x: Value, at: Value, updates: Value, /, *, reduction: str = "none"
) -> Tensor:
    if reduction != "none":
        raise Unsupported(f"its reduction {reduction!r} is not supported")
    old, new = (node.graph.tensor(one).items for one in (x, updates))
    return Tensor(node.evaluate(old, constant(at, "its indices"), new)[0])


@operator("Pad")
def pad(
    node: Node,
    x: Value,
    widths: Value | None = None,
    fill: Value | None = None,
    axes: Value | None = None,
    /,
    *,
    mode: str = "constant",
    pads: list[int] | None = None,
    value: float = 0,
) -> Tensor:
    items = node.graph.tensor(x).items
    given = np.array(pads) if widths is None else constant(widths, "its padding")
    both = np.zeros((items.ndim, 2), int)
    both[slice(None) if axes is None else constant(axes, "its axes")] = given.reshape(2, -1).T
    check_count(int(np.prod(items.shape + both.sum(1), dtype=float)))
    items = items[
        tuple(
            slice(max(-before, 0), length + min(after, 0))
            for length, (before, after) in zip(items.shape, both, strict=True)
        )
    ]
    how: dict[str, Any] = {
        "mode": {"constant": "constant", "edge": "edge", "reflect": "reflect", "wrap": "wrap"}[mode]
    }
    if mode == "constant":
        how["constant_values"] = node.graph.tensor(
            np.array(value) if fill is None else fill
        ).items.item()
    return Tensor(np.pad(items, both.clip(min=0), **how))


@operator("Shape", "Size")
def measure(node: Node, x: Value, /, **attributes: Any) -> list[NDArray[Any]]:
    return node.evaluate(node.graph.tensor(x).items)
