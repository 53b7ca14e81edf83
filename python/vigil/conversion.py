"""Puts what a caller has given into an array of the right dtype, without changing its meaning."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .dtypes import ViewType, view_type

MakeView = Callable[[Any, ViewType, str], tuple[int, int]]


def assign(target: NDArray[Any], value: Any, where: str, make_view: MakeView | None = None) -> None:
    """`where` names the target in messages."""
    if (viewed := view_type(target.dtype)) and make_view and target.ndim == 0:
        target[...] = make_view(value, viewed, where)
    elif target.dtype.names is None:
        assign_numbers(target, value, where)
    elif isinstance(value, list | tuple) and target.ndim > 0:
        if len(value) != len(target):
            raise ValueError(f"vigil: {where} must have {len(target)} items, not {len(value)}")
        for index, item in enumerate(value):
            assign(target[index, ...], item, f"{where}[{index}]", make_view)
    else:
        for name, field in fields_from(value, target.dtype.names, where).items():
            assign(target[name], field, f"{where}.{name}", make_view)


def fields_from(value: Any, names: tuple[str, ...], where: str) -> Mapping[str, Any]:
    if isinstance(value, np.ndarray | np.void) and value.dtype.names:
        value = {name: value[name] for name in value.dtype.names}
    elif isinstance(value, tuple) and hasattr(value, "_asdict"):
        value = value._asdict()
    elif isinstance(value, tuple) and len(value) == len(names):
        value = dict(zip(names, value, strict=True))
    elif not isinstance(value, Mapping) and len(names) == 1:
        value = {names[0]: value}
    if not isinstance(value, Mapping) or set(value) != set(names):
        given = (
            f"the fields {list(value)}"
            if isinstance(value, Mapping)
            else f"this {type(value).__name__}"
        )
        raise TypeError(
            f"vigil: {where} needs a record, dict or tuple of the fields {list(names)}, not {given}"
        )
    return value


def assign_numbers(target: NDArray[Any], value: Any, where: str) -> None:
    if np.ma.is_masked(value):
        raise ValueError(f"vigil: {where} has masked items; fill them first")
    if isinstance(value, Mapping):
        raise TypeError(f"vigil: {where} must be an array, not a dict")
    given = np.asarray(value)
    if not has_shape(given, target.shape):
        raise ValueError(f"vigil: {where} must have the shape {target.shape}, not {given.shape}")
    is_float = target.dtype.kind == "f"
    if given.dtype == object and all(isinstance(item, int) for item in given.flat):
        raise OverflowError(f"vigil: {where} is {target.dtype}, which cannot hold these values")
    if given.size > 0 and given.dtype.kind not in ("biuf" if is_float else "biu"):
        raise TypeError(
            f"vigil: {where} is {target.dtype}, but {given.dtype} was given; convert it first"
        )
    given = given.reshape(target.shape)
    if given.dtype == target.dtype:
        target[...] = given
        return
    with np.errstate(all="ignore"):
        np.copyto(target, given, casting="unsafe")
    if np.any(np.isinf(target) & ~np.isinf(given) if is_float else target != given):
        raise OverflowError(f"vigil: {where} is {target.dtype}, which cannot hold these values")


def has_shape(given: NDArray[Any], shape: tuple[int, ...]) -> bool:
    """Axes of length one make no difference."""
    return (
        given.size == 0
        and 0 in shape
        or [n for n in given.shape if n != 1] == [n for n in shape if n != 1]
    )
