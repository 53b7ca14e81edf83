"""The bytes of a handler object, from values for its members."""

import struct
from collections.abc import Mapping
from typing import Any

import numpy as np

from . import _native
from .conversion import assign_numbers
from .dtypes import ViewType
from .tensors import view_as


def make_handler(
    image: _native.Image, ordinal: int, values: Mapping[str, Any], kept: list[Any]
) -> bytes:
    """What owns the memory of its views is added to `kept`."""
    handler = bytearray(image.default_handler)
    if not handler:
        raise TypeError("vigil: the handler has no default constructor, so Python cannot make one")
    names = [member[0] for member in image.parameters]
    if unknown := [name for name in values if name not in names]:
        raise TypeError(
            f"vigil: the handler has no member {unknown[0]!r}, only {names}; the runtime's own "
            "settings go in options=vigil.Options(...)"
        )

    for name, offset, size, item_size, kind, is_view, is_const in image.parameters:
        item = np.dtype(f"{kind}{item_size}")
        if name not in values:
            if is_view:
                raise TypeError(
                    f"vigil: start needs a tensor for the view {name}, or None to leave it empty"
                )
        elif is_view:
            view = view_as(values[name], ViewType(item, not is_const), ordinal, name, kept)
            struct.pack_into("QQ", handler, offset, *view)
        elif kind == "V":
            given = values[name]
            if (
                not isinstance(given, np.ndarray | np.void)
                or given.nbytes != size
                or given.dtype.hasobject
            ):
                raise TypeError(f"vigil: {name} is a struct; give a NumPy record of {size} bytes")
            handler[offset : offset + size] = given.tobytes()
        else:
            target = np.frombuffer(handler, item, size // item_size, offset)
            assign_numbers(target, np.ravel(values[name]), name)
    return bytes(handler)
