"""The dtypes that messages may have, and how an image remembers them."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

DType = np.dtype[Any]

MAX_MESSAGE_BYTES = 16384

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


def view_type(dtype: DType) -> ViewType | None:
    return dtype.metadata.get("view") if dtype.metadata else None


def fields_of(dtype: DType) -> dict[str, DType]:
    return {name: dtype[name] for name in dtype.names or ()}


def has_views(dtype: DType) -> bool:
    return view_type(dtype.base) is not None or any(map(has_views, fields_of(dtype.base).values()))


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
    if view_type(dtype):
        return dtype
    if dtype.subdtype:
        item = natural(dtype.subdtype[0], where)
        return np.dtype((item.base, dtype.shape + item.shape))
    if dtype.names is None:
        return number(dtype, where)
    fields = [(name, natural(field, f"{where}.{name}")) for name, field in fields_of(dtype).items()]
    return np.dtype(fields, align=True)


class Kind(NamedTuple):
    """A request type whose dtypes have been checked."""

    request: DType
    response: DType | None
    reply_only: bool = False
    first_block_replies: bool = False

    @staticmethod
    def of(name: str, given: tuple[Any, ...]) -> "Kind":
        try:
            if not isinstance(given, tuple | list) or not given or given[0] is None:
                raise TypeError("a dtype is missing")
            request, response, reply_only, first_block_replies = Messages(*given)
            dtypes = np.dtype(request), None if response is None else np.dtype(response)
        except TypeError as problem:
            raise TypeError(
                f"vigil: describe {name!r} as (request dtype, response dtype), "
                f'such as (("f4", 8), "i4"), or with vigil.Messages ({problem})'
            ) from None
        kind = Kind(
            natural(dtypes[0], name),
            None if dtypes[1] is None else natural(dtypes[1], f"{name}::response"),
            bool(reply_only),
            bool(first_block_replies),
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
    if dtype.subdtype:
        return {"items": to_json(dtype.base), "shape": dtype.shape}
    if dtype.names is None:
        return code_of(dtype)
    return [[name, to_json(field)] for name, field in fields_of(dtype).items()]


def from_json(value: Any) -> Any:
    match value:
        case {"view": item, "writable": writable}:
            return view(item, writable=writable)
        case {"items": items, "shape": shape}:
            return np.dtype((from_json(items), tuple(shape)))
        case list():
            return np.dtype([(name, from_json(field)) for name, field in value], align=True)
    return value
