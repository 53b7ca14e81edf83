"""Opens an ONNX file, and fixes its inputs as the caller asks."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from numpy.typing import NDArray

from ..conversion import has_shape
from ..errors import ModelError
from ..jit.sources import PathLike

FIRST_OPSET = 9
STANDARD_DOMAINS = ("", "ai.onnx")
FLOATS = (onnx.TensorProto.FLOAT, onnx.TensorProto.FLOAT16)


@dataclass(frozen=True)
class Port:
    """An input or an output."""

    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]


@dataclass(frozen=True)
class Binding:
    """The arguments of `vigil.load`."""

    shapes: Mapping[str, Sequence[int]]
    constants: Mapping[str, Any]
    state: Mapping[str, str]

    @staticmethod
    def of(shapes: object, constants: object, state: object) -> "Binding":
        def checked(given: object, example: str) -> dict[str, Any]:
            if not isinstance(given, Mapping | None):
                raise TypeError(f"vigil: give a dict of the inputs' names, as in {example}")
            return dict(given or {})

        return Binding(
            checked(shapes, 'shapes={"input": (1, 576)}'),
            checked(constants, 'constants={"sr": 16000}'),
            checked(state, 'state={"input": "output"}'),
        )


@dataclass(frozen=True)
class ModelFile:
    path: Path
    proto: onnx.ModelProto
    """Without its external weights, which are read once the inputs are known to fit."""


@dataclass(frozen=True)
class BoundModel:
    path: Path
    proto: onnx.ModelProto
    opset: int
    inputs: list[Port]
    """With those of the state."""
    constants: dict[str, NDArray[Any]]
    state: Mapping[str, str]


def open_model(path: PathLike) -> ModelFile:
    name = repr(os.fspath(path))
    data = Path(path).read_bytes()
    if data.startswith(b"version https://git-lfs"):
        raise ModelError(f"vigil: {name} is only a Git LFS pointer; run git lfs pull")
    try:
        proto = onnx.load_model_from_string(data)
    except DecodeError:
        proto = onnx.ModelProto()
    if not proto.graph.output or not proto.opset_import:
        raise ModelError(
            f"vigil: {name} is not an ONNX model, or is cut off; export or copy it again"
        )
    return ModelFile(Path(path), proto)


def opset_of(owner: onnx.ModelProto | onnx.FunctionProto) -> int:
    """Of the standard operators, or 0 if it names none."""
    versions = (one.version for one in owner.opset_import if one.domain in STANDARD_DOMAINS)
    return max(versions, default=0)


def dtype_of(value: onnx.ValueInfoProto) -> np.dtype[Any]:
    if not value.type.tensor_type.elem_type:
        raise ModelError(f"vigil: {value.name!r} is not a tensor")
    dtype: np.dtype[Any] = onnx.helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)
    return dtype


def is_empty(axis: onnx.TensorShapeProto.Dimension) -> bool:
    return bool(axis.HasField("dim_value") and axis.dim_value == 0)


def shape_of(
    value: onnx.ValueInfoProto, given: Sequence[int] | None, batch_names: set[str]
) -> tuple[int, ...]:
    """A batch size that the file leaves open is one."""
    tensor = value.type.tensor_type
    declared = [axis.dim_value if axis.dim_value > 0 else None for axis in tensor.shape.dim]
    if given is not None:
        shape = tuple(given) if isinstance(given, Iterable) else (given,)
        fits = len(shape) == len(declared) and all(
            a in (None, b) for a, b in zip(declared, shape, strict=True)
        )
        if not all(isinstance(n, int | np.integer) and n > 0 for n in shape) or (
            tensor.HasField("shape") and not fits
        ):
            raise ModelError(
                f"vigil: the input {value.name!r} is declared as {declared}; give a length for "
                f"each of those axes, not {shape}"
            )
        return shape
    is_batch = [
        (index == 0 and not is_empty(axis)) or axis.dim_param in batch_names
        for index, axis in enumerate(tensor.shape.dim)
    ]
    if not tensor.HasField("shape") or any(
        n is None and not batch for n, batch in zip(declared, is_batch, strict=True)
    ):
        raise ModelError(
            f"vigil: the input {value.name!r} has the open shape {declared}; fix it in shapes="
        )
    return tuple(n or 1 for n in declared)


def bind(file: ModelFile, binding: Binding) -> BoundModel:
    proto = file.proto
    graph = proto.graph
    opset = opset_of(proto)
    # Before the opset, which such a file need not have.
    if classical := [node.op_type for node in graph.node if node.domain == "ai.onnx.ml"]:
        raise ModelError(
            f"vigil: the model has a {classical[0]!r} node, and Vigil serves neither trees nor the "
            "other operators of 'ai.onnx.ml'; see docs/models.md for what it serves"
        )
    if not FIRST_OPSET <= opset <= onnx.defs.onnx_opset_version():
        raise ModelError(
            f"vigil: the model has opset {opset}; export it with {FIRST_OPSET} to "
            f"{onnx.defs.onnx_opset_version()}"
        )
    initialised = {tensor.name for tensor in graph.initializer}
    inputs = {
        value.name: value
        for value in graph.input
        if value.name not in initialised or value.name in binding.constants
    }
    outputs = [value.name for value in graph.output]
    variable = [name for name in inputs if name not in binding.constants]
    for argument, names, what, known in (
        ("shapes", binding.shapes, "inputs", list(inputs)),
        ("constants", binding.constants, "inputs", list(inputs)),
        ("state", binding.state, "inputs", variable),
        ("state", binding.state.values(), "outputs", outputs),
    ):
        if unknown := [name for name in names if name not in known]:
            raise ModelError(
                f"vigil: {argument} has {unknown[0]!r}, but the model's {what} are {known}"
            )

    constants = {}
    for name, given in binding.constants.items():
        value = inputs.pop(name)
        constants[name] = np.asarray(given).astype(dtype_of(value))
        if constants[name].dtype.kind in "biu" and not np.array_equal(constants[name], given):
            raise ModelError(
                f"vigil: the input {name!r} is {constants[name].dtype}, which cannot hold {given!r}"
            )
        declared = tuple(axis.dim_value for axis in value.type.tensor_type.shape.dim)
        if all(declared) and has_shape(constants[name], declared):
            constants[name] = constants[name].reshape(declared)
        elif constants[name].size != 0:
            shape_of(value, constants[name].shape, set())
    first_axes = {
        axis.dim_param for value in inputs.values() for axis in value.type.tensor_type.shape.dim[:1]
    } - {""}
    ports = []
    for name, value in inputs.items():
        if value.type.tensor_type.elem_type not in FLOATS:
            raise ModelError(
                f"vigil: the input {name!r} is {dtype_of(value)}, and only float32 and float16 "
                "are served; export it as one of those, or if it never changes, give it in "
                "constants="
            )
        ports.append(
            Port(name, shape_of(value, binding.shapes.get(name), first_axes), dtype_of(value))
        )
    return BoundModel(file.path, proto, opset, ports, constants, binding.state)
