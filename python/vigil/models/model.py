"""A model that is being served. It needs neither onnx nor a compiler."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from .. import _native
from ..dtypes import Kind
from ..errors import PYTHON_TERMS, Failed, ModelError, in_python_terms
from ..files import write_whole
from ..options import Options
from ..runtime import Runtime
from .calls import ModelCalls
from .interface import Build, Interface, requests_of
from .messages import Port
from .states import States

ModelSource = str | os.PathLike[str] | bytes | Any
"""A file, its contents, or an `onnx.ModelProto`."""

MODEL_TERMS = {
    "stop one": "close() one",
    "grid_blocks or Handler::block_threads": "blocks=",
    "lower grid_blocks": "lower blocks=",
    "ask for fewer blocks": "lower blocks=",
    **PYTHON_TERMS,
}
LOADING_TIMEOUT = 30.0
INDEX_OUT_OF_RANGE = 2
"""As in the handler's source."""
ONNX_TYPES = {"float32": "float", "float64": "double"}


class TensorInfo(NamedTuple):
    """As ONNX Runtime's `NodeArg`."""

    name: str
    shape: list[int]
    type: str

    @staticmethod
    def of(port: Port) -> "TensorInfo":
        item = ONNX_TYPES.get(port.dtype.name, port.dtype.name)
        return TensorInfo(port.name, list(port.shape), f"tensor({item})")


class Contents(NamedTuple):
    """A `ModelSource`, once it has been read."""

    data: bytes
    name: str
    path: Path | None

    @staticmethod
    def of(source: ModelSource) -> "Contents":
        if isinstance(source, str | os.PathLike):
            return Contents(Path(source).read_bytes(), repr(os.fspath(source)), Path(source))
        if isinstance(source, bytes | bytearray | memoryview):
            return Contents(bytes(source), "the data", None)
        if type(source).__name__ == "ModelProto":
            return Contents(source.SerializeToString(), "the ModelProto", None)
        raise TypeError(
            "vigil: a model is a path, bytes or an onnx.ModelProto, not this "
            f"{type(source).__name__}; export it to ONNX first, or save boosted trees with "
            "their save_model"
        )

    def build_for(self, ordinal: int) -> Build:
        try:
            return Build(*_native.read_model_file(self.data, self.name, ordinal))
        except _native.Error as refusal:
            raise ModelError(*refusal.args) from None


def start_build(build: Build, name: str, ordinal: int, options: Options) -> _native.Runtime:
    with in_python_terms(MODEL_TERMS):
        return _native.start_model(build, name, ordinal, options)


class Model(ModelCalls):
    """Made by `vigil.load`, or by `vigil.connect` if the server has a model."""

    def __init__(
        self,
        native: _native.Runtime,
        interface: Interface,
        ordinal: int,
        options: Options,
        build: Build | None,
    ) -> None:
        """A connection has no `build`."""
        signature = interface.signature
        self.inputs = {port.name: port.shape for port in signature.inputs}
        self.outputs = {port.name: port.shape for port in signature.outputs}
        requests = requests_of(signature, bool(interface.states))
        kinds = {name: Kind.of(name, messages) for name, messages in requests.items()}
        self.runtime = Runtime(native, ordinal, kinds, None)
        self._interface = interface
        self._ordinal = ordinal
        self._build = build
        self._loading_timeout = options.setup_timeout or LOADING_TIMEOUT
        streams = options.streams or 1
        if build is not None:
            streams = (options.streams or interface.streams) - (options.listen_streams or 0)
        self._reasons = {
            INDEX_OUT_OF_RANGE: "an index that depends on its inputs is out of range",
            _native.no_such_stream: f"from 0 to {streams - 1}",
        }
        self._states = States(self.runtime, interface, streams, ordinal)
        super().__init__(self.runtime, signature, ordinal, bool(interface.states))

    def get_inputs(self) -> list[TensorInfo]:
        return [TensorInfo.of(port) for port in self._interface.declared_inputs]

    def get_outputs(self) -> list[TensorInfo]:
        return [TensorInfo.of(port) for port in self._interface.signature.outputs]

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: object = None,
        *,
        stream: int | None = None,
    ) -> list[NDArray[Any]]:
        """As ONNX Runtime's: a list of those outputs, or of all. `run_options` is ignored."""
        if input_feed.keys() != self.inputs.keys():
            raise ValueError(f"{self._usage}, but the feed has {list(input_feed)}")
        if isinstance(output_names, str):
            raise TypeError(f"vigil: output_names is a list, such as [{output_names!r}], or None")
        if output_names and not self.outputs.keys() >= set(output_names):
            raise ValueError(
                f"vigil: the model has the outputs {list(self.outputs)}, not {output_names!r}"
            )
        answer = self(*[input_feed[name] for name in self.inputs], stream=stream)
        if len(self.outputs) == 1 and len(output_names or ()) <= 1:
            return [np.asarray(answer)]
        answers = (answer,) if len(self.outputs) == 1 else answer or ()
        by_name = dict(zip(self.outputs, answers, strict=True))
        return [np.asarray(by_name[name]) for name in output_names or by_name]

    def reset(self, stream: int | None = None) -> None:
        """Sets the state to zeros: that of one stream, or else all."""
        self._states.reset(stream)

    def get_state(self, stream: int | None = None) -> dict[str, NDArray[Any]]:
        """A copy of each state, by the name of its input."""
        self._own_build("read the state of")
        return self._states.read(stream)

    def set_state(self, state: Mapping[str, Any], stream: int | None = None) -> None:
        """Takes what `get_state` returns."""
        self._own_build("write the state of")
        self._states.write(state, stream)

    def update(self, path: ModelSource) -> None:
        """Takes the weights of a model with the same nodes and shapes. The state stays.

        A forest may have other trees, up to twice as many and twice as large as at the load.
        """
        build, new = self._own_build("update"), Contents.of(path)
        is_compiled = _native.is_model_file(new.data)
        weights = new.build_for(self._ordinal).weights if is_compiled else self._weights_of(new)
        try:
            self.runtime["Update"](np.frombuffer(weights, "f4"), timeout=self._loading_timeout)
        except Failed:
            raise ModelError(
                f"vigil: {new.name} differs from the loaded model in more than its weights; "
                "compile both with the same options, or load the first trained model, update it "
                "and save it"
            ) from None
        self._build = build._replace(weights=weights)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes its code for this device and its present weights, but not its state."""
        write_whole(Path(path), _native.write_model_file([self._whole_build()]))

    def close(self) -> None:
        self.runtime.stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, raised: BaseException | None, traceback: object) -> None:
        self.runtime.__exit__(kind, raised, traceback)

    def _own_build(self, action: str) -> Build:
        if self._build is None:
            raise TypeError(f"vigil: only its server can {action} a model in another process")
        return self._build

    def _whole_build(self) -> Build:
        return self._own_build("save")

    def _weights_of(self, trained: Contents) -> bytes:
        raise ModelError(
            f"vigil: this model was loaded compiled, and {trained.name} is not; "
            "compile that with the same options first, or load the first trained model instead"
        )
