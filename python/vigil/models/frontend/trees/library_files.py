"""Recognises XGBoost's and LightGBM's own model files, and has Treelite read them."""

import re
from codecs import BOM_UTF8

import onnx

from ....errors import ModelError
from .lightgbm_files import read_lightgbm
from .treelite_models import TreeliteModel
from .xgboost_files import read_xgboost

INPUT, OUTPUT = "input", "prediction"
TITLES = {"lightgbm": "LightGBM", "xgboost": "XGBoost"}
CAUSES = {
    "split_index": "a split reads a feature that is out of range",
    "Node with key .* not found": "a split has a child that is out of range",
    "not reachable": "a tree has a cycle, or a node without a parent",
    "Unrecognized .*objective": "Treelite does not know its objective",
}
"""What Treelite's messages mean."""
UNKNOWN_CAUSE = "it is damaged or cut off, or Treelite does not support it"


def library_of(data: bytes) -> str | None:
    """No ONNX file begins like one of these."""
    start = data[:4096].removeprefix(BOM_UTF8)
    if re.match(rb"tree\r?\n", start):
        return "lightgbm"
    return "xgboost" if re.match(rb'\s*\{\s*["LlIUi]', start) else None


def read_library_file(library: str, data: bytes, name: str) -> TreeliteModel:
    title = TITLES[library]
    try:
        import treelite
    except ImportError:
        raise ModelError(
            f"vigil: {name} is a model of {title}, which needs Treelite; "
            "pip install 'vigil-cuda[trees]'"
        ) from None
    try:
        read = read_lightgbm if library == "lightgbm" else read_xgboost
        return read(treelite.frontend, data.removeprefix(BOM_UTF8))
    except (treelite.TreeliteError, ValueError, OverflowError) as problem:
        # Treelite's messages begin with a time and a place in its source.
        cause = re.sub(r"^\[.*?\] \S+: ", "", str(problem)).partition("\n")[0]
        if isinstance(problem, treelite.TreeliteError):
            known = (plain for words, plain in CAUSES.items() if re.search(words, cause))
            cause = f"{next(known, UNKNOWN_CAUSE)} ({cause!r:.300})"
        raise ModelError(f"vigil: cannot read {name} as a model of {title}: {cause}") from None


def signature_of(file: TreeliteModel) -> onnx.ModelProto:
    """A model without nodes, which declares the rows and the predictions."""
    declare, item = onnx.helper.make_tensor_value_info, onnx.TensorProto.FLOAT
    rows = declare(INPUT, item, ["rows", file.model.num_feature])
    graph = onnx.helper.make_graph([], file.library, [rows], [declare(OUTPUT, item, None)])
    return onnx.ModelProto(graph=graph)
