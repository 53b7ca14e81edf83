"""The inputs on which a model is compared with ONNX Runtime."""

import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..conversion import assign, has_shape
from .frontend.reading import BoundModel
from .messages import Port

Arrays = list[NDArray[Any]]

# A model that is right on one scale may overflow or underflow on another. The last is that of
# sound in 16-bit samples.
RANGES = ((0, 1), (-1, 1), (-1e-3, 1e-3), (0, 100), (-3000, 3000))


def ports_of(model: BoundModel) -> list[Port]:
    return [port for port in model.inputs if port.name not in model.state]


def random_inputs(model: BoundModel, steps: int, low: float = 0, high: float = 1) -> list[Arrays]:
    random = np.random.default_rng(1)

    def one(port: Port) -> NDArray[Any]:
        if port.dtype.kind not in "biu":
            return np.asarray(random.uniform(low, high, port.shape)).astype(port.dtype)
        # Many bytes are often an image. Any other integer is often an index, which 0 and 1 suit.
        is_image = port.dtype.kind != "b" and port.dtype.itemsize == 1 and port.bytes >= 256
        return np.asarray(random.integers(256 if is_image else 2, size=port.shape)).astype(
            port.dtype
        )

    return [[one(port) for port in ports_of(model)] for _ in range(steps)]


def random_trials(model: BoundModel, steps: int) -> dict[str, list[Arrays]]:
    return {
        f"random inputs from {low:g} to {high:g}": random_inputs(model, steps, low, high)
        for low, high in RANGES
    }


def stored_inputs(model: BoundModel, path: Path) -> list[Arrays]:
    """An array for each input, under its name: one value, or a first axis of steps."""
    name, ports = repr(str(path)), ports_of(model)
    try:
        with path.open("rb") as file:
            archive = np.lib.npyio.NpzFile(file)
            found = list(archive)
            stored = {port.name: archive[port.name] for port in ports if port.name in found}
    except (zipfile.BadZipFile, EOFError, ValueError) as problem:
        raise ValueError(
            f"vigil: {name} is not an .npz file of numbers ({str(problem)!r}); write it with "
            "numpy.savez(path, name=array)"
        ) from None
    if not ports or len(stored) < len(ports):
        raise ValueError(
            f"vigil: {name} has the arrays {found}, but the model's inputs are "
            f"{[port.name for port in ports]}"
        )
    sequences = []
    for port in ports:
        given = np.asarray(stored[port.name])
        steps = 1 if has_shape(given, port.shape) else max([*given.shape[:1], 1])
        if not has_shape(given, (steps, *port.shape)):
            raise ValueError(
                f"vigil: the array {port.name!r} of {name} has the shape {given.shape}; give it "
                f"{port.shape}, with or without a first axis of steps"
            )
        sequences.append(np.empty((steps, *port.shape), port.dtype))
        assign(sequences[-1], given, f"the input {port.name!r}")
    if len(lengths := {len(sequence) for sequence in sequences}) > 1:
        raise ValueError(
            f"vigil: the arrays of {name} have {sorted(lengths)} steps; make them equal"
        )
    return [list(step) for step in zip(*sequences, strict=True)]
