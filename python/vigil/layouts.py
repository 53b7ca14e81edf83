"""Tells the native caller where the arguments and the results of a call lie."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .dtypes import DType


class PortLayout(NamedTuple):
    """One argument or result."""

    example: NDArray[Any]
    """An array of its shape, and of the dtype in which it travels."""
    offset: int
    cast: DType | None = None
    """The dtype that the caller sees, if that is another."""


class Layout(NamedTuple):
    """All the arguments, or all the results, in the order of their offsets."""

    message_bytes: int
    ports: list[PortLayout]
    view_bytes: int = 0
    """Zero unless the ports lie in a view of a mapped buffer, and not in the message."""
    view_field: int = 0
    """The offset of that view in the request."""
    buffer_offset: int = 0
    """Where that view begins in the buffer."""
    is_done: bool = False
    """Whether the response is `vigil::done`, for which a call returns `None`."""

    @staticmethod
    def whole(message: DType | None) -> "Layout":
        """For a message that is one argument or result. `None` stands for `vigil::done`."""
        if message is None:
            return Layout.whole(np.dtype(np.uint8))._replace(is_done=True)
        return Layout(message.itemsize, [PortLayout(np.zeros((), message), 0)])


class Buffers(NamedTuple):
    """The mapped buffers of calls that have views. Each holds both views of one request."""

    allocate: Callable[[], NDArray[Any]]
    per_map: int
    """The most that one `map` uses. Twice as many are allocated at once, and kept."""
    on_gpu: bool
