"""How a model's inputs and outputs travel in the messages of its request type `Step`."""

from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from math import prod
from typing import Any

import numpy as np

from ..dtypes import (
    MAX_MESSAGE_BYTES,
    VECTOR_ALIGNMENT,
    DType,
    Messages,
    dense_vector,
    round_up,
    stream_id,
    struct,
    view,
)

MAX_BYTES = 1 << 20
"""Of all inputs, and of all outputs."""


@dataclass(frozen=True)
class Port:
    """An input or an output."""

    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    @property
    def item(self) -> DType:
        """The type in which it travels. A message has no bfloat16."""
        return np.dtype(np.float32) if self.dtype.name == "bfloat16" else self.dtype

    @property
    def bytes(self) -> int:
        return prod(self.shape) * self.item.itemsize


@dataclass(frozen=True)
class Packing:
    """Where the inputs, or the outputs, lie."""

    fields: dict[str, DType]
    """Those of the message, which has none if they lie in a view."""
    offsets: list[int]
    """Of each port, in the message or the view."""
    view_bytes: int
    """Zero unless they are too large for a message."""


def pack(ports: list[Port], prefix: str, leading: dict[str, DType]) -> Packing:
    """`leading` are the message's first fields, after which the ports begin aligned."""
    if sum(port.bytes for port in ports) <= MAX_MESSAGE_BYTES:
        names = [f"{prefix}_{i}" for i in range(len(ports))]
        # A port without items has no field, because C++ has no empty array.
        fields = {
            name: dense_vector(port.item, prod(port.shape))
            if leading
            else np.dtype((port.item, (prod(port.shape),)))
            for name, port in zip(names, ports, strict=True)
            if port.bytes
        }
        message = struct(leading | fields)
        if message.itemsize <= MAX_MESSAGE_BYTES:
            offsets = {name: field[1] for name, field in (message.fields or {}).items()}
            return Packing(fields, [offsets.get(name, 0) for name in names], 0)
    ends = [0, *accumulate(round_up(port.bytes, VECTOR_ALIGNMENT) for port in ports)]
    return Packing({}, ends[:-1], ends[-1])


@dataclass(frozen=True)
class Signature:
    inputs: list[Port]
    outputs: list[Port]
    has_streams: bool

    @cached_property
    def packed_outputs(self) -> Packing:
        return pack(self.outputs, "output", {})

    @cached_property
    def packed_inputs(self) -> Packing:
        return pack(self.inputs, "input", self._leading_fields)

    @property
    def has_views(self) -> bool:
        return bool(self.packed_inputs.view_bytes or self.packed_outputs.view_bytes)

    @property
    def _leading_fields(self) -> dict[str, DType]:
        fields = {"stream": stream_id} if self.has_streams else {}
        if self.packed_outputs.view_bytes:
            fields["outputs"] = view(np.uint8, writable=True)
        return fields

    @property
    def step(self) -> Messages:
        """A message of one array is that array, and any other a record."""
        inputs, outputs = self.packed_inputs, self.packed_outputs
        others = self._leading_fields | ({"inputs": view(np.uint8)} if inputs.view_bytes else {})
        request = struct(others | inputs.fields) if others else whole(inputs.fields)
        return Messages(
            np.uint8 if request is None else request,
            whole(outputs.fields),
            reply_only=not outputs.view_bytes,
            first_block_replies=not self.has_views,
        )


def whole(fields: dict[str, DType]) -> DType | None:
    return struct(fields) if len(fields) > 1 else next(iter(fields.values()), None)
