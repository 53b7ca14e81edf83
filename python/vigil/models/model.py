"""A model that is being served."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from .. import _native
from ..conversion import assign
from ..dtypes import Kind
from ..errors import ModelError, in_python_terms
from ..jit.sources import PathLike
from ..options import HOST, Device, Options, ordinal_of
from ..program import compile
from ..requests import Request
from ..tensors import writable_copy
from .placement import Chip
from .plan import Plan, make_plan, message_of
from .reading import Binding, bind, open_model

MODEL_TERMS = {
    "stop one": "close() one",
    "grid_blocks or Handler::block_threads": "blocks=",
    "lower grid_blocks": "lower blocks=",
    "ask for fewer blocks": "lower blocks=",
}


def chip_of(ordinal: int) -> Chip:
    """The host back end stands in for an H100."""
    return (
        Chip()
        if ordinal == HOST
        else Chip(*_native.chip(ordinal), _native.architecture(ordinal) >= 90)
    )


class Model(Request):
    """Made by `vigil.load`. With one input and one output, a call runs no Python."""

    def __init__(
        self,
        plan: Plan,
        binding: Binding,
        device: Device,
        precision: str | None,
        options: Options | None,
    ) -> None:
        self.inputs = {port.name: port.shape for port in plan.inputs}
        self.outputs = {port.name: port.shape for port in plan.outputs}
        self.plan = plan
        self._loaded_with = binding, chip_of(ordinal_of(device)), precision
        program = compile(plan.source, handler="Network", requests=plan.requests, device=device)
        weights = writable_copy(plan.weights, ordinal_of(device))
        with in_python_terms(MODEL_TERMS):
            self.runtime = program.start(device, options, weights=weights)
        request = message_of(plan.inputs, "input", is_flat=False)
        kind = Kind(
            np.dtype(np.uint8) if request is None else request,
            message_of(plan.outputs, "output", is_flat=False),
        )
        super().__init__(
            self.runtime._native, 0, f"the input {next(iter(self.inputs), '')!r}", kind
        )

    @property
    def _usage(self) -> str:
        state = ", and keeps its state itself" if self._loaded_with[0].state else ""
        return f"vigil: the model takes the inputs {list(self.inputs)} in that order{state}"

    def reset(self) -> None:
        """Sets the state to zeros."""
        self.runtime["Reset"](0)

    def update(self, path: PathLike) -> None:
        """Takes the weights of a model with the same nodes and shapes. The state stays."""
        binding, chip, precision = self._loaded_with
        plan = make_plan(
            bind(open_model(path), binding), chip, precision, self.plan.placement.blocks
        )
        if (plan.source, plan.inputs, plan.outputs) != (
            self.plan.source,
            self.plan.inputs,
            self.plan.outputs,
        ):
            raise ModelError(
                f"vigil: {str(path)!r} differs from the loaded model in more than its weights; "
                "load it anew, or export both without optimising, which depends on the weights"
            )
        self.runtime["Update"](plan.weights)

    def close(self) -> None:
        self.runtime.stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, raised: BaseException | None, traceback: object) -> None:
        self.runtime.__exit__(kind, raised, traceback)


class ModelWithRecords(Model):
    """For any other number of inputs or outputs, which travel as the fields of a record."""

    def __call__(
        self, *arrays: Any, out: NDArray[Any] | None = None, timeout: float | None = None
    ) -> Any:
        if len(arrays) != len(self.inputs):
            raise TypeError(self._usage)
        request = arrays[0] if len(arrays) == 1 else self._record_of(arrays)
        if len(self.outputs) <= 1:
            return super().__call__(request, out=out, timeout=timeout)
        if out is not None:
            raise TypeError("vigil: out is for a model with one output")
        response = np.empty((), self.response_dtype)
        super().__call__(request, out=response, timeout=timeout)
        return tuple([response[name] for name in response.dtype.names or ()])

    def map(
        self, *batches: Any, out: NDArray[Any] | None = None, timeout: float | None = None
    ) -> Any:
        """Takes a batch of each input, and returns a batch of each output."""
        if not batches or len(batches) != len(self.inputs):
            raise TypeError(self._usage)
        requests = self._record_of(batches, len(batches[0])) if len(batches) > 1 else batches[0]
        if len(self.outputs) <= 1:
            return super().map(requests, out=out, timeout=timeout)
        if out is not None:
            raise TypeError("vigil: out is for a model with one output")
        responses = super().map(requests, timeout=timeout)
        return tuple(responses[name] for name in responses.dtype.names or ())

    def _record_of(self, arrays: Sequence[Any], *batch: int) -> NDArray[Any]:
        record = np.empty(batch, self.request_dtype)
        for name, field, array in zip(self.inputs, record.dtype.names or (), arrays, strict=True):
            target = record[field]
            if (
                type(array) is np.ndarray
                and array.dtype == target.dtype
                and array.shape == target.shape
            ):
                target[...] = array
            else:
                assign(target, array, f"the input {name!r}")
        return record


def load(
    path: PathLike,
    *,
    device: Device = 0,
    shapes: Mapping[str, Sequence[int]] | None = None,
    constants: Mapping[str, Any] | None = None,
    state: Mapping[str, str] | None = None,
    precision: str | None = None,
    blocks: int | None = None,
    options: Options | None = None,
) -> Model:
    """Serves an ONNX file. `state` maps inputs to the outputs that are their next values."""
    if blocks is not None and not (isinstance(blocks, int) and 1 <= blocks <= 1024):
        raise ValueError(f"vigil: blocks is {blocks!r}; choose 1 to 1024, or leave it out")
    if isinstance(options, Options) and options.grid_blocks is not None:
        raise ValueError("vigil: a model has no Options.grid_blocks; pass blocks= to load")
    binding = Binding.of(shapes, constants, state)
    model = bind(open_model(path), binding)
    plan = make_plan(model, chip_of(ordinal_of(device)), precision, blocks)
    return serve(plan, binding, device, precision, options)


def serve(
    plan: Plan, binding: Binding, device: Device, precision: str | None, options: Options | None
) -> Model:
    is_plain = len(plan.inputs) == 1 and len(plan.outputs) == 1
    return (Model if is_plain else ModelWithRecords)(plan, binding, device, precision, options)
