"""Recognises XGBoost's and LightGBM's own model files, and has Treelite read them."""

import re
import tempfile
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from ....errors import ModelError
from .treelite_models import TreeliteModel

INPUT, OUTPUT = "input", "prediction"
TITLES = {"lightgbm": "LightGBM", "xgboost": "XGBoost"}
CAUSES = {
    "split_index": "a split reads a feature that is out of range",
    "Node with key .* not found": "a split has a child that is out of range",
    "not reachable": "a tree has a cycle, or a node without a parent",
}
"""What Treelite's messages mean."""
UNKNOWN_CAUSE = "it is damaged or cut off, or Treelite does not support it"


def library_of(data: bytes) -> str | None:
    """No ONNX file begins like one of these."""
    if re.match(rb"tree\r?\n", data):
        return "lightgbm"
    return "xgboost" if re.match(rb'\s*\{\s*["LlIUi]', data[:4096]) else None


def check_lightgbm_tree(lines: Mapping[str, list[str]]) -> None:
    """Treelite trusts the lengths of these lines, and the numbers in them."""
    leaves = len(lines["leaf_value"])
    of_splits = "split_feature", "threshold", "decision_type", "left_child", "right_child"
    if lines["num_leaves"] != [str(leaves)] or any(len(lines[n]) != leaves - 1 for n in of_splits):
        raise ValueError("a tree is cut off")
    # Splits count up from the root, which is 0, and leaves count down from -1.
    children = np.sort(np.array(lines["left_child"] + lines["right_child"], np.int64))
    if leaves > 1 and (children != np.delete(np.arange(-leaves, leaves - 1), leaves)).any():
        raise ValueError("a tree has a cycle, or a child that is out of range")
    # The threshold of a categorical split is the number of its set.
    pairs = zip(lines["threshold"], lines["decision_type"], strict=True)
    sets = [float(threshold) for threshold, decision in pairs if int(decision) & 1]
    ends = [int(one) for one in lines["cat_boundaries"]] or [0]
    is_whole = ends == sorted(ends) and (ends[0], ends[-1]) == (0, len(lines["cat_threshold"]))
    is_whole &= lines["num_cat"] == [str(len(ends) - 1)]
    if not is_whole or not all(0 <= one < len(ends) - 1 for one in sets):
        raise ValueError("a tree's sets of categories are cut off or out of range")


def check_lightgbm_text(text: str) -> None:
    """Treelite would ignore linear leaves, follow a cycle for ever, and not notice a lost tree."""
    if not re.search(r"^end of trees$", text, re.M):
        raise ValueError("it is cut off")
    if re.search(r"^is_linear=1", text, re.M):
        raise ValueError("its leaves are linear models; train it without linear_tree")
    for tree in re.split(r"^Tree=", text, flags=re.M)[1:]:
        lines = re.findall(r"^(\w+)=(.*)$", tree.partition("end of trees")[0], re.M)
        check_lightgbm_tree(defaultdict(list, {name: items.split() for name, items in lines}))


def read_lightgbm(frontend: Any, data: bytes) -> TreeliteModel:
    check_lightgbm_text(text := data.decode(errors="replace").replace("\r\n", "\n"))
    # Treelite forgets which splits take zero for missing. It keeps each split's gain, which no
    # prediction needs, so the gain is made to carry the split's `decision_type`.
    text = re.sub(r"^split_gain=.*\n", "", text, flags=re.M)
    text = re.sub(r"^decision_type=(.*)$", r"\g<0>\nsplit_gain=\1", text, flags=re.M)
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "model.txt")).write_text(text, "utf-8")
        return TreeliteModel("lightgbm", frontend.load_lightgbm_model(path), False)


def read_xgboost(frontend: Any, data: bytes) -> TreeliteModel:
    if re.match(rb'\s*\{\s*"', data[:4096]):
        model = frontend.from_xgboost_json(data.decode(), allow_unknown_field=True)
    else:
        model = frontend.from_xgboost_ubjson(bytearray(data), allow_unknown_field=True)
    # Treelite does not tell this objective from `multi:softprob`.
    gives_class = re.search(rb"name[^a-z]{1,12}multi:softmax", data, re.S) is not None
    return TreeliteModel("xgboost", model, gives_class)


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
        return (read_lightgbm if library == "lightgbm" else read_xgboost)(treelite.frontend, data)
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
