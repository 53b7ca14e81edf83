"""A model that is being served."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from .. import _native, progress
from ..contexts import creating_context
from ..errors import ModelError, in_python_terms
from ..jit.sources import PathLike
from ..options import HOST, Device, Options, ordinal_of
from ..program import compile
from ..tensors import writable_copy
from .calls import ModelCalls
from .codegen.handler import INDEX_OUT_OF_RANGE, memory_bytes
from .frontend.reading import Binding, bind, open_model
from .passes.fitting import Chip
from .plan import Choices, Plan, make_plan
from .states import States

MODEL_TERMS = {
    "stop one": "close() one",
    "grid_blocks or Handler::block_threads": "blocks=",
    "lower grid_blocks": "lower blocks=",
    "ask for fewer blocks": "lower blocks=",
}
LOADING_TIMEOUT = 30.0


def chip_of(ordinal: int) -> Chip:
    """The host back end stands in for an H100."""
    if ordinal == HOST:
        return Chip()
    has_clusters = _native.architecture(ordinal) >= 90
    return Chip(_native.free_sms(ordinal), _native.chip(ordinal)[1], has_clusters)


def options_for(plan: Plan, given: Options) -> Options:
    if given.replicas not in (None, plan.settings.get("replicas", given.replicas)):
        raise ValueError(
            "vigil: this model keeps tensors in L2, which replicas cannot share; leave out "
            "Options.replicas, and load the model several times"
        )
    settings: dict[str, Any] = {"replicas": given.replicas or 1, **plan.settings}
    return replace(given, **settings)


class Model(ModelCalls):
    """Made by `vigil.load`."""

    def __init__(
        self, plan: Plan, binding: Binding, device: Device, options: Options | None
    ) -> None:
        self.inputs = {port.name: port.shape for port in plan.signature.inputs}
        self.outputs = {port.name: port.shape for port in plan.signature.outputs}
        self.plan = plan
        self._binding = binding
        options, ordinal = options_for(plan, options or Options()), ordinal_of(device)
        with creating_context(ordinal), progress.showing("compiling the model"):
            program = compile(plan.source, handler="Network", requests=plan.requests, device=device)
        members = {
            "weights": writable_copy(np.zeros_like(plan.weights), ordinal),
            "memory": writable_copy(np.zeros(memory_bytes(plan.placement), np.uint8), ordinal),
        }
        with in_python_terms(MODEL_TERMS):
            self.runtime = program.start(device, options, members)
        self._loading_timeout = options.setup_timeout or LOADING_TIMEOUT
        self.runtime["Update"](plan.weights, timeout=self._loading_timeout)
        self._reasons = {
            INDEX_OUT_OF_RANGE: "an index that depends on its inputs is out of range",
            _native.no_such_stream: f"from 0 to {(plan.choices.streams or 0) - 1}",
        }
        self._states = States(self.runtime, plan, ordinal)
        super().__init__(self.runtime, plan.signature, ordinal, bool(plan.states))

    def reset(self, stream: int | None = None) -> None:
        """Sets the state to zeros: that of one stream, or else all."""
        self._states.reset(stream)

    def get_state(self, stream: int | None = None) -> dict[str, NDArray[Any]]:
        """A copy of each state, by the name of its input."""
        return self._states.read(stream)

    def set_state(self, state: Mapping[str, Any], stream: int | None = None) -> None:
        """Takes what `get_state` returns."""
        self._states.write(state, stream)

    def update(self, path: PathLike) -> None:
        """Takes the weights of a model with the same nodes and shapes. The state stays.

        A forest may have other trees, up to twice as many and twice as large as at the load.
        """
        file = open_model(path)
        try:
            plan = make_plan(bind(file, self._binding), self.plan.choices, self.plan.capacities)
        except ModelError as refusal:
            reason = str(refusal).removeprefix("vigil: ")
            raise ModelError(
                f"vigil: {str(path)!r} cannot replace the loaded model: {reason}"
            ) from None
        if (plan.source, plan.signature) != (self.plan.source, self.plan.signature):
            advice = (
                "keep its features, outputs, objective and use of categories"
                if self.plan.capacities
                else "export both without optimising, which depends on the weights"
            )
            raise ModelError(
                f"vigil: {str(path)!r} differs from the loaded model in more than its weights; "
                f"load it anew, or {advice}"
            )
        self.runtime["Update"](plan.weights, timeout=self._loading_timeout)

    def close(self) -> None:
        self.runtime.stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, raised: BaseException | None, traceback: object) -> None:
        self.runtime.__exit__(kind, raised, traceback)


def load(
    path: PathLike,
    *,
    device: Device = 0,
    shapes: Mapping[str, Sequence[int]] | None = None,
    constants: Mapping[str, Any] | None = None,
    state: Mapping[str, str] | None = None,
    outputs: Sequence[str] | None = None,
    streams: int | None = None,
    max_batch: int | None = None,
    precision: str | None = None,
    blocks: int | None = None,
    options: Options | None = None,
) -> Model:
    """Serves an ONNX file, or a model file of XGBoost or LightGBM.

    `state` maps inputs to the outputs that are their next values.
    """
    if not isinstance(options, Options | None):
        raise TypeError("vigil: options must be a vigil.Options")
    for option, keyword in ("grid_blocks", "blocks"), ("streams", "streams"):
        if getattr(options, option, None) is not None:
            raise ValueError(f"vigil: a model has no Options.{option}; pass {keyword}= to load")
    binding = Binding.of(shapes, constants, state, outputs)
    model = bind(open_model(path), binding)
    plan = make_plan(
        model, Choices(chip_of(ordinal_of(device)), precision, blocks, streams, max_batch)
    )
    return Model(plan, binding, device, options)
