"""The bytes of a handler object, from values for its members."""

import struct
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from . import _native
from .conversion import assign_numbers
from .dtypes import CPP_NUMBERS
from .tensors import Items, view_as

VIEW = struct.Struct("QQ")
NUMPY_NUMBERS = {np.dtype(code).name for code in CPP_NUMBERS}


class Member(NamedTuple):
    name: str
    offset: int
    size: int
    item_size: int
    number: str
    """What an item consists of, such as "float32". It is empty for a struct."""
    number_size: int
    is_padded: bool
    is_view: bool
    is_const_view: bool
    first_extent: int
    last_extent: int


def views_for(member: Member, value: Any, ordinal: int, kept: list[Any]) -> bytes:
    count = member.size // VIEW.size
    tensors = value if isinstance(value, list | tuple) and count == len(value) else [value]
    if len(tensors) != count:
        raise TypeError(f"vigil: {member.name} needs a list of {count} tensors")
    wanted = Items(
        member.number,
        member.number_size,
        member.item_size,
        not member.is_const_view,
        member.is_padded,
    )
    return b"".join(
        VIEW.pack(*view_as(tensor, wanted, ordinal, member.name, kept)) for tensor in tensors
    )


def numbers_for(member: Member, value: Any) -> bytes:
    if member.number not in NUMPY_NUMBERS:
        raise TypeError(
            f"vigil: Python cannot set {member.name}; make it a number, a vigil::view, or an "
            "array of those"
        )
    axes = np.squeeze(value).shape
    if len(axes) > 1 and (axes[0], axes[-1]) != (member.first_extent, member.last_extent):
        raise ValueError(f"vigil: {member.name} does not have the shape {np.shape(value)}")
    numbers = np.zeros(member.size // member.item_size, member.number)
    assign_numbers(numbers, np.ravel(value), member.name)
    return numbers.tobytes()


def make_handler(
    image: _native.Image, ordinal: int, values: Mapping[str, Any], kept: list[Any]
) -> bytes:
    """What owns the memory of its views is added to `kept`."""
    handler = bytearray(image.default_handler)
    if not handler:
        raise TypeError("vigil: the handler has no default constructor, so Python cannot make one")
    members = {fields[0]: Member(*fields) for fields in image.parameters}
    if unknown := [name for name in values if name not in members]:
        raise TypeError(
            f"vigil: the handler has no member {unknown[0]!r}, only {list(members)}; "
            "the runtime's own settings go in options=vigil.Options(...)"
        )
    for name, member in members.items():
        if name in values:
            handler[member.offset : member.offset + member.size] = (
                views_for(member, values[name], ordinal, kept)
                if member.is_view
                else numbers_for(member, values[name])
            )
        elif member.is_view:
            raise TypeError(f"vigil: start needs a tensor for the view {name}, or None for none")
    return bytes(handler)
