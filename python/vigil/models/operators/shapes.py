"""Operators that only move items about: those of a constant, or the indices of any other value."""

from collections.abc import Callable, Sequence
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..graph import Tensor, Unsupported, Value, check_count
from .registry import Node, constant, operator

Array = NDArray[Any]
Integers = Array | list[int]
"""An input in later opsets, and an attribute in earlier ones."""

MOVING = {"Concat", "Pad", "ScatterND", "Split"}


def arrays_of(node: Node, values: Sequence[Value]) -> list[Array]:
    return [
        one if node.graph.folds and not isinstance(one, Tensor) else node.graph.tensor(one).items
        for one in values
    ]


def value_of(node: Node, moved: Array) -> Value:
    return np.asarray(moved) if node.graph.folds else Tensor(np.asarray(moved))


def moving(name: str) -> Callable[[Callable[..., Array]], None]:
    """Registers a function of one array, whose other inputs must be constant."""

    def register(move: Callable[..., Array]) -> None:
        @operator(name)
        def lower(node: Node, x: Value, /, *others: Value | None, **attributes: Any) -> Value:
            settings = (
                one if one is None else constant(one, "all but its first input") for one in others
            )
            return value_of(node, move(*arrays_of(node, [x]), *settings, **attributes))

    MOVING.add(name)
    return register


def integers(given: Integers) -> list[int]:
    return [int(one) for one in np.ravel(given)]


@moving("Expand")
def expand(x: Array, shape: Array, /) -> Array:
    whole = np.broadcast_shapes(x.shape, integers(shape))
    check_count(max(prod(whole), 1))
    return np.broadcast_to(x, whole)


@moving("Flatten")
def flatten(x: Array, /, *, axis: int = 1) -> Array:
    return x.reshape(prod(x.shape[:axis]), prod(x.shape[axis:]))


@moving("Gather")
def gather(x: Array, indices: Array, /, *, axis: int = 0) -> Array:
    check_count(max(x.size // max(x.shape[axis], 1) * indices.size, 1))
    return np.asarray(np.take(x, indices, axis))


@moving("Identity")
def identity(x: Array, /) -> Array:
    return x


@moving("Reshape")
def reshape(x: Array, shape: Array, /, *, allowzero: int = 0) -> Array:
    return x.reshape([n if n or allowzero else x.shape[i] for i, n in enumerate(integers(shape))])


@moving("Slice")
def cut(
    x: Array,
    starts: Integers,
    ends: Integers,
    axes: Integers | None = None,
    steps: Array | None = None,
) -> Array:
    key = [slice(None)] * x.ndim
    for i, (start, end) in enumerate(zip(integers(starts), integers(ends), strict=True)):
        axis = i if axes is None else integers(axes)[i]
        step = 1 if steps is None else integers(steps)[i]
        # Going backwards from before the first item, ONNX takes that item and Python none.
        key[axis] = slice(max(start, -x.shape[axis]), end, step)
    return x[*key]


@moving("Squeeze")
def squeeze(x: Array, axes: Integers | None = None) -> Array:
    return x.squeeze(None if axes is None else tuple(integers(axes)) or None)


@moving("Tile")
def tile(x: Array, repeats: Array, /) -> Array:
    check_count(max(x.size * prod(integers(repeats)), 1))
    return np.tile(x, integers(repeats))


@moving("Transpose")
def transpose(x: Array, /, *, perm: list[int] | None = None) -> Array:
    return x.transpose(perm)


@moving("Unsqueeze")
def unsqueeze(x: Array, axes: Integers) -> Array:
    return np.expand_dims(x, tuple(integers(axes)))


@operator("Split")
def divide(
    node: Node, x: Value, /, split: Any = None, *, axis: int = 0, num_outputs: int = 0
) -> list[Value]:
    length, count = x.shape[axis], len(node.outputs)
    sizes = [] if split is None else integers(constant(split, "its sizes"))
    if sizes and (sum(sizes), len(sizes)) != (length, count):
        raise Unsupported(f"it splits {length} items into {count} outputs of the sizes {sizes}")
    ends = np.cumsum(sizes or [-(-length // count)] * count)[:-1]
    return [value_of(node, part) for part in np.split(arrays_of(node, [x])[0], ends, axis)]


@operator("Concat")
def concatenate(node: Node, /, *inputs: Value, axis: int) -> Value:
    # Exporters give an empty part any shape.
    parts = [part for part in inputs if 0 not in part.shape] or inputs
    check_count(max(sum(prod(part.shape) for part in parts), 1))
    return value_of(node, np.concatenate(arrays_of(node, parts), axis))


@operator("ScatterND")
def scatter(
    node: Node, x: Value, at: Value, updates: Value, /, *, reduction: str = "none"
) -> Value:
    if reduction != "none":
        raise Unsupported(f"its reduction {reduction!r} is not supported")
    old, new = (part.copy() for part in arrays_of(node, [x, updates]))
    old[*np.moveaxis(constant(at, "its indices"), -1, 0)] = new
    return value_of(node, old)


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
) -> Value:
    items, filler = arrays_of(node, [x, np.array(value) if fill is None else fill])
    given = np.array(pads) if widths is None else constant(widths, "its padding")
    both = np.zeros((items.ndim, 2), int)
    both[slice(None) if axes is None else constant(axes, "its axes")] = given.reshape(2, -1).T
    check_count(int(np.prod(items.shape + both.clip(min=0).sum(1), dtype=float)))
    kept = tuple(slice(max(-before, 0), min(after, 0) or None) for before, after in both)
    if mode == "constant":
        # Cutting comes last here, because it may take some of the other end's padding too.
        return value_of(node, np.pad(items, both.clip(min=0), constant_values=filler.item())[kept])
    how: Any = {"edge": "edge", "reflect": "reflect", "wrap": "wrap"}[mode]
    return value_of(node, np.pad(items[kept], both.clip(min=0), how))


@operator("Shape")
def shape_of(node: Node, x: Value, /, *, start: int = 0, end: int | None = None) -> Array:
    return np.array(x.shape[start:end], np.int64)


@operator("Size")
def size_of(node: Node, x: Value, /) -> Array:
    return np.array(prod(x.shape), np.int64)
