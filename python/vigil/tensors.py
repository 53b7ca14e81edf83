"""Other libraries' tensors as views, and memory that both the host and handlers reach."""

import sys
import time
from dataclasses import dataclass
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _native
from .dtypes import DType, fields_of
from .options import HOST, Device, ordinal_of

# DLPack's numbers.
CPU, CUDA, CUDA_HOST, CUDA_MANAGED = 1, 2, 3, 13
KINDS = {0: "i", 1: "u", 2: "f", 6: "b"}
COMPLEX = 5
BEYOND_NUMPY = {4: "bfloat16", 10: "float8_e4m3fn", 12: "float8_e5m2"}


class Items(NamedTuple):
    """What a `vigil::view` refers to."""

    number: str
    """What an item consists of, such as "float32". It is empty for a struct."""
    number_size: int
    size: int
    writable: bool
    is_padded: bool = False


@dataclass(frozen=True)
class View:
    """A tensor that handlers can reach. It keeps the tensor's memory alive."""

    address: int
    size: int
    dtype: DType
    """Of kind `V` if NumPy has no such type."""
    number: str
    """The name of its numbers, or of those that its records or complex numbers consist of."""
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


def await_current_streams(ordinal: int) -> None:
    """A copy to pinned memory may still be queued, and DLPack orders only a GPU's tensors."""
    gpu = None if ordinal == HOST else ordinal
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    while torch and torch.cuda.is_initialized() and not torch.cuda.current_stream(gpu).query():
        time.sleep(0)
    while cupy and gpu is not None and not cupy.cuda.get_current_stream(gpu).done:
        time.sleep(0)


def name_of(code: int, size: int) -> str:
    """For one of DLPack's types."""
    if code in KINDS:
        return np.dtype(f"{KINDS[code]}{size}").name
    return f"float{4 * size}" if code == COMPLEX else BEYOND_NUMPY.get(code, f"DLPack type {code}")


def numbers_in(dtype: DType) -> set[str]:
    fields = fields_of(dtype.base).values()
    return {name for field in fields for name in numbers_in(field)} or {dtype.base.name}


def make_view(tensor: Any, ordinal: int, writable: bool, where: str) -> View:
    if not hasattr(tensor, "__dlpack__"):
        raise TypeError(
            f"vigil: {where} needs an array or a tensor, not this {type(tensor).__name__}"
        )
    if writable and type(tensor).__module__.startswith("jax"):
        # JAX does not tell DLPack so, and may share one buffer among arrays.
        raise ValueError(f"vigil: {where} is a JAX array, which is immutable; make the view const")
    if getattr(tensor, "requires_grad", False) and not writable:
        tensor = tensor.detach()
    if isinstance(tensor, np.ndarray) and not writable:
        tensor = np.require(
            tensor, None if tensor.dtype.isnative else tensor.dtype.newbyteorder("="), ["C", "A"]
        )
    number = None
    if isinstance(tensor, np.ndarray) and tensor.dtype.names:
        number, tensor = (
            " and ".join(sorted(numbers_in(tensor.dtype))),
            np.atleast_1d(tensor).view(np.uint8),
        )
    if isinstance(tensor, np.ndarray) and tensor.dtype.name in BEYOND_NUMPY.values():
        # NumPy cannot export the types of ml_dtypes.
        number, tensor = tensor.dtype.name, tensor.view(f"u{tensor.itemsize}")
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
    dtype = np.dtype(f"{'V' if number else KINDS.get(code, 'V')}{item_size}")
    number = number or name_of(code, item_size)
    try:
        address = held.address_on(ordinal)
        if on_host:
            await_current_streams(ordinal)
        return View(address, held.size, dtype, number, writable, ordinal, held)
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
    return View(copy.address, held.size, dtype, number, False, ordinal, copy)


def writable_copy(array: NDArray[Any], ordinal: int) -> View:
    """In the device's own memory."""
    copy = _native.Buffer(ordinal, array.nbytes, False)
    copy.upload(_native.Tensor(export(array, None), False))
    return View(copy.address, array.size, array.dtype, array.dtype.name, True, ordinal, copy)


def view_as(
    tensor: Any, wanted: Items, ordinal: int, where: str, kept: list[Any]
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
    item_size = wanted.size
    size, rest = divmod(seen.size * seen.dtype.itemsize, item_size)
    is_compound = item_size > wanted.number_size
    if is_compound:
        # Bytes leave the layout to the caller, who must give them where an item has padding.
        is_right = seen.number == "uint8" or (seen.number == wanted.number and not wanted.is_padded)
    else:
        is_right = (seen.number, seen.dtype.itemsize) == (wanted.number, item_size)
    if wanted.number and not is_right:
        what = f"padded items of {item_size} bytes" if wanted.is_padded else wanted.number
        given = "records or complex numbers" if seen.number == what else seen.number
        remedy = "pad the tensor and view it as uint8" if wanted.is_padded else "convert the tensor"
        raise TypeError(f"vigil: {where} is a view of {what}, not of {given}; {remedy}")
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
