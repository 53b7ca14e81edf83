"""The dtypes that messages may have, and how an image remembers them."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

DType = np.dtype[Any]

MAX_MESSAGE_BYTES = 16384
VECTOR_ALIGNMENT = 16

CPP_NUMBERS = {
    "b1": "bool",
    "f2": "__half",
    "f4": "float",
    "f8": "double",
    **{f"i{size}": f"std::int{8 * size}_t" for size in (1, 2, 4, 8)},
    **{f"u{size}": f"std::uint{8 * size}_t" for size in (1, 2, 4, 8)},
}


class Messages(NamedTuple):
    """A request type. A response of `None` is `vigil::done`. The flags are those of C++."""

    request: DTypeLike
    response: DTypeLike | None
    reply_only: bool = False
    first_block_replies: bool = False
    latest_only: bool = False


class ViewType(NamedTuple):
    item: DType
    writable: bool


def view(item: DTypeLike, *, writable: bool = False) -> DType:
    """The dtype of a field that is a `vigil::view<const T>`, or a `vigil::view<T>` if writable."""
    fields = [("address", "u8"), ("size", "u8")]
    return np.dtype(
        fields,
        align=True,
        metadata={"view": ViewType(number(np.dtype(item), "a view's item"), writable)},
    )


stream_id: DType = np.dtype(np.uint32, metadata={"stream_id": True})
"""The dtype of a request's first field, if that is a `vigil::stream_id`."""


def dense_vector(item: DTypeLike, size: int) -> DType:
    """The dtype of a field that is a `vigil::dense_vector`, aligned and padded to 16 bytes."""
    items = number(np.dtype(item), "a dense_vector's item")
    return np.dtype((items, (size,)), metadata={"dense_vector": True})


def is_stream_id(dtype: DType) -> bool:
    return "stream_id" in (dtype.metadata or {})


def is_declared_dense(dtype: DType) -> bool:
    return "dense_vector" in (dtype.metadata or {})


def view_type(dtype: DType) -> ViewType | None:
    return dtype.metadata.get("view") if dtype.metadata else None


def fields_of(dtype: DType) -> dict[str, DType]:
    return {name: dtype[name] for name in dtype.names or ()}


def holds(dtype: DType, is_wanted: Callable[[DType], object]) -> bool:
    """Whether it, its items or any of its fields are such, at any depth."""
    parts = [dtype.base] if dtype.subdtype else fields_of(dtype).values()
    return bool(is_wanted(dtype)) or any(holds(part, is_wanted) for part in parts)


def has_views(dtype: DType) -> bool:
    return holds(dtype, view_type)


def code_of(dtype: DType) -> str:
    return f"{dtype.kind}{dtype.itemsize}"


def number(dtype: DType, where: str) -> DType:
    if code_of(dtype) not in CPP_NUMBERS:
        raise TypeError(
            f"vigil: {where} is {dtype}; use bool, an integer, float16, float32 or float64"
        )
    return np.dtype(code_of(dtype))


def natural(dtype: DType, where: str) -> DType:
    """The same fields, laid out as C++ does."""
    if dtype.itemsize == 0:
        raise TypeError(f"vigil: {where} has no bytes; give it an item")
    if view_type(dtype) or is_stream_id(dtype) or is_declared_dense(dtype):
        return dtype
    if dtype.subdtype:
        if is_declared_dense(dtype.base):
            raise TypeError(
                f"vigil: {where} is an array of dense_vector; make it an array of records that "
                "have the dense_vector as their field"
            )
        item = natural(dtype.subdtype[0], where)
        return np.dtype((item.base, dtype.shape + item.shape))
    if dtype.names is None:
        return number(dtype, where)
    return struct(
        {name: natural(field, f"{where}.{name}") for name, field in fields_of(dtype).items()}
    )


def round_up(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple


def alignment_of(dtype: DType) -> int:
    """NumPy does not know that of a `dense_vector`."""
    return VECTOR_ALIGNMENT if holds(dtype, is_declared_dense) else dtype.alignment


def struct(fields: dict[str, DType]) -> DType:
    offsets, end = [], 0
    for field in fields.values():
        alignment = alignment_of(field)
        offsets.append(round_up(end, alignment))
        end = offsets[-1] + round_up(field.itemsize, alignment)
    layout: Any = {
        "names": list(fields),
        "formats": list(fields.values()),
        "offsets": offsets,
        "itemsize": round_up(end, max(map(alignment_of, fields.values()), default=1)),
    }
    laid_out: DType = np.dtype(layout, align=True)
    return laid_out


def whole_object(dtype: DType, where: str, is_request: bool = False) -> DType:
    """As `natural`, for a request, a response or a stream's state."""
    laid_out = natural(dtype, where)
    if laid_out.itemsize % alignment_of(laid_out) != 0:
        raise TypeError(
            f"vigil: {where} is a dense_vector that needs padding to {VECTOR_ALIGNMENT} bytes; "
            'make it a field, as in [("value", vigil.dense_vector(...))]'
        )
    parts = {f"{where}.{name}": field for name, field in fields_of(laid_out).items()}
    for index, (place, part) in enumerate((parts or {where: laid_out}).items()):
        if holds(part, is_stream_id) and not (is_request and index == 0 and is_stream_id(part)):
            raise TypeError(
                f"vigil: {place} holds a stream_id, which can only be the first field of a "
                "request; move it there, or use uint32"
            )
    return laid_out


def state_dtype(given: DTypeLike | None) -> DType | None:
    """The checked dtype of a `stream_state`."""
    if given is None:
        return None
    dtype = whole_object(np.dtype(given), "stream_state")
    if has_views(dtype):
        raise TypeError("vigil: stream_state holds a view; only a request can")
    return dtype


class Kind(NamedTuple):
    """A request type whose dtypes have been checked."""

    request: DType
    response: DType | None
    reply_only: bool = False
    first_block_replies: bool = False
    latest_only: bool = False

    @staticmethod
    def of(name: str, given: tuple[Any, ...]) -> "Kind":
        try:
            if not isinstance(given, tuple | list) or not given or given[0] is None:
                raise TypeError("a dtype is missing")
            request, response, *flags = Messages(*given)
            dtypes = np.dtype(request), None if response is None else np.dtype(response)
        except TypeError as problem:
            raise TypeError(
                f"vigil: describe {name!r} as (request dtype, response dtype), "
                f'such as (("f4", 8), "i4"), or with vigil.Messages ({problem})'
            ) from None
        kind = Kind(
            whole_object(dtypes[0], name, is_request=True),
            None if dtypes[1] is None else whole_object(dtypes[1], f"{name}::response"),
            *map(bool, flags),
        )
        if max(kind.sizes) > MAX_MESSAGE_BYTES:
            raise ValueError(
                f"vigil: a message of {name} has {max(kind.sizes)} bytes, and the limit is "
                f"{MAX_MESSAGE_BYTES}; send large data as a vigil.view"
            )
        if kind.response is not None and has_views(kind.response):
            raise TypeError(f"vigil: the response of {name} holds a view; only a request can")
        return kind

    @property
    def sizes(self) -> tuple[int, int]:
        return self.request.itemsize, 1 if self.response is None else self.response.itemsize


def to_json(dtype: DType | None) -> Any:
    if dtype is None:
        return None
    if viewed := view_type(dtype):
        return {"view": code_of(viewed.item), "writable": viewed.writable}
    if is_stream_id(dtype):
        return "stream_id"
    if is_declared_dense(dtype):
        return {"dense_vector": code_of(dtype.base), "size": dtype.shape[0]}
    if dtype.subdtype:
        return {"items": to_json(dtype.base), "shape": dtype.shape}
    if dtype.names is None:
        return code_of(dtype)
    return [[name, to_json(field)] for name, field in fields_of(dtype).items()]


def from_json(value: Any) -> Any:
    match value:
        case {"view": item, "writable": writable}:
            return view(item, writable=writable)
        case "stream_id":
            return stream_id
        case {"dense_vector": item, "size": size}:
            return dense_vector(item, size)
        case {"items": items, "shape": shape}:
            return np.dtype((from_json(items), tuple(shape)))
        case list():
            return np.dtype([(name, from_json(field)) for name, field in value], align=True)
    return value
