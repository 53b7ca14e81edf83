"""Other libraries' tensors as views, and memory that both the host and handlers reach."""

from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _native
from .dtypes import DType, ViewType, code_of
from .options import HOST, Device, ordinal_of

# DLPack's numbers.
CPU, CUDA, CUDA_HOST, CUDA_MANAGED = 1, 2, 3, 13
KINDS = {0: "i", 1: "u", 2: "f", 6: "b"}


@dataclass(frozen=True)
class View:
    """A tensor that handlers can reach. It keeps the tensor's memory alive."""

    address: int
    size: int
    dtype: DType
    """Of kind `V` if NumPy has no such type."""
    writable: bool
    ordinal: int
    owner: object


def export(tensor: Any, stream: int | None) -> object:
    try:
        return tensor.__dlpack__(stream=stream, max_version=(1, 0))
    except TypeError:  # As DLPack asks, for a producer from before version 1.
        return tensor.__dlpack__(stream=stream)


def export_when_written(tensor: Any, gpu: int) -> object:
    """Requests are not ordered with streams, so this waits for the work that is queued on it."""
    stream = _native.Stream(gpu)
    capsule = export(tensor, stream.address)
    while not stream.await_idle(0.05):
        pass
    return capsule


def make_view(tensor: Any, ordinal: int, writable: bool, where: str) -> View:
    if not hasattr(tensor, "__dlpack__"):
        raise TypeError(
            f"vigil: {where} needs an array or a tensor, not this {type(tensor).__name__}"
        )
    if getattr(tensor, "requires_grad", False) and not writable:
        tensor = tensor.detach()
    if isinstance(tensor, np.ndarray) and not writable:
        tensor = np.require(
            tensor, None if tensor.dtype.isnative else tensor.dtype.newbyteorder("="), ["C", "A"]
        )
    if isinstance(tensor, np.ndarray) and tensor.dtype.names:
        tensor = np.atleast_1d(tensor).view(np.uint8)
    kind, index = tensor.__dlpack_device__()
    on_host = kind in (CPU, CUDA_HOST)
    if not on_host and (kind not in (CUDA, CUDA_MANAGED) or ordinal == HOST):
        raise ValueError(
            f"vigil: {where} is on a device that this runtime cannot reach; move it there"
        )
    try:
        held = _native.Tensor(
            export(tensor, None) if on_host else export_when_written(tensor, index), writable
        )
    except (BufferError, ValueError) as problem:
        raise ValueError(f"vigil: cannot view {where}: {problem}") from None
    if not held.is_contiguous:
        raise ValueError(f"vigil: {where} is not contiguous; pass a contiguous copy")
    code, item_size = held.item
    dtype = np.dtype(f"{KINDS.get(code, 'V')}{item_size}")
    try:
        return View(held.address_on(ordinal), held.size, dtype, writable, ordinal, held)
    except _native.Error as problem:
        if "ordinary host memory" not in str(problem):
            raise
    if writable:
        raise ValueError(
            f"vigil: the GPU cannot write {where}, which is in ordinary host memory; use a GPU "
            "tensor or vigil.mapped"
        )
    copy = _native.Buffer(ordinal, held.size * item_size, False)
    copy.upload(held)
    return View(copy.address, held.size, dtype, False, ordinal, copy)


def view_as(
    tensor: Any, wanted: ViewType, ordinal: int, where: str, kept: list[Any]
) -> tuple[int, int]:
    """The address and size of a `vigil::view`. What owns the memory is added to `kept`."""
    if tensor is None:
        return 0, 0
    seen = (
        tensor if isinstance(tensor, View) else make_view(tensor, ordinal, wanted.writable, where)
    )
    if seen.ordinal != ordinal or (wanted.writable and not seen.writable):
        raise ValueError(
            f"vigil: {where} needs a view that was made for this device, and is writable unless "
            "its items are const"
        )
    item_size = wanted.item.itemsize
    size, rest = divmod(seen.size * seen.dtype.itemsize, item_size)
    if wanted.item.kind != "V" and code_of(seen.dtype) != code_of(wanted.item):
        raise TypeError(
            f"vigil: {where} is a view of {wanted.item}, not of {seen.dtype}; convert the tensor"
        )
    if rest != 0 or seen.address % min(item_size & -item_size, 16) != 0:
        raise ValueError(f"vigil: {where} must hold whole, aligned items of {item_size} bytes")
    kept.append(seen)
    return seen.address, size


class MappedMemory:
    def __init__(self, ordinal: int, size: int) -> None:
        self.buffer = _native.Buffer(ordinal, max(size, 1), True)
        self.__array_interface__ = {
            "version": 3,
            "shape": (size,),
            "typestr": "|u1",
            "data": (self.buffer.address, False),
        }


def mapped(
    shape: int | tuple[int, ...], dtype: DTypeLike = np.float32, *, device: Device = 0
) -> NDArray[Any]:
    """A zeroed array in pinned host memory, which handlers read and write in place."""
    items = np.dtype(dtype)
    sizes = shape if isinstance(shape, tuple | list) else (shape,)
    if items.hasobject or min(sizes, default=0) < 0:
        raise ValueError(f"vigil: cannot map {shape} items of {items}")
    memory = MappedMemory(ordinal_of(device), prod(map(int, sizes)) * items.itemsize)
    return np.ndarray(sizes, items, np.asarray(memory).data)
