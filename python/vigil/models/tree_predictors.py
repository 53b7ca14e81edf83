"""The predictors on the CPU that a model of XGBoost or LightGBM is compared with."""

import sys
import tempfile
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from time import perf_counter_ns
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import progress
from ..errors import ModelError
from .frontend.trees.library_files import TITLES
from .frontend.trees.treelite_models import TreeliteModel

Predict = Callable[[NDArray[Any]], Any]


class Predictor:
    """On one thread. It is called as a `Reference` is."""

    def __init__(self, title: str, predict: Predict, trees: TreeliteModel) -> None:
        self.title, self.predict, self.trees = title, predict, trees
        self.took_ns = 0

    def __call__(self, rows: NDArray[Any]) -> list[NDArray[Any]]:
        began = perf_counter_ns()
        found = self.predict(rows)
        self.took_ns = perf_counter_ns() - began
        found = np.reshape(found, (len(rows), -1))
        if found.shape[1] == 1:
            return [found[:, 0].copy()]
        if self.trees.gives_class:
            return [found.argmax(1)]
        return [np.sort(found) if self.trees.sorts_outputs else found.copy()]


def has_library(trees: TreeliteModel) -> bool:
    return find_spec(trees.library) is not None


def predict_in_library(trees: TreeliteModel) -> Predict:
    if trees.library == "lightgbm":
        import lightgbm

        booster = lightgbm.Booster(model_str=trees.source.decode())
        return lambda rows: booster.predict(rows, num_threads=1)
    import xgboost

    trained = xgboost.Booster({"nthread": 1}, model_file=bytearray(trees.source))
    used = 0, trees.rounds
    return lambda rows: trained.inplace_predict(rows, iteration_range=used, validate_features=False)


def reference_for(trees: TreeliteModel) -> Predictor:
    """The library that has trained the model if it is installed, and otherwise Treelite."""
    if not has_library(trees):
        from treelite.gtil import predict

        return Predictor("Treelite", lambda rows: predict(trees.model, rows, nthread=1), trees)
    title = TITLES[trees.library]
    try:
        return Predictor(title, predict_in_library(trees), trees)
    except Exception as problem:
        raise ModelError(f"vigil: {title} cannot compare this model: {problem!r:.300}") from None


def compiled_predictors(trees: TreeliteModel) -> list[Predictor]:
    """TL2cgen's, if that is installed and can compile the model."""
    if find_spec("tl2cgen") is None:
        return []
    try:
        import tl2cgen

        with tempfile.TemporaryDirectory() as folder, progress.showing("compiling with TL2cgen"):
            path = Path(folder, "model.so")
            tl2cgen.export_lib(trees.model, "gcc", path, {"parallel_comp": 16})
            compiled = tl2cgen.Predictor(path, nthread=1)
    except Exception as problem:
        print(f"TL2cgen is left out, because it has failed: {problem!r:.300}", file=sys.stderr)
        return []
    item = compiled.threshold_type

    def predict(rows: NDArray[Any]) -> Any:
        return compiled.predict(tl2cgen.DMatrix(rows.astype(item, copy=False)))

    return [Predictor("TL2cgen", predict, trees)]
