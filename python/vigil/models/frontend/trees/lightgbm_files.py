"""Checks a model file of LightGBM, and has Treelite read it."""

import re
import tempfile
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from .treelite_models import TreeliteModel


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
    # LightGBM aborts if these sizes in bytes are wrong, as other line ends make them.
    source = re.sub(r"^tree_sizes=.*\n", "", text, flags=re.M).encode()
    # Treelite forgets which splits take zero for missing. It keeps each split's gain, which no
    # prediction needs, so the gain is made to carry the split's `decision_type`.
    text = re.sub(r"^split_gain=.*\n", "", text, flags=re.M)
    text = re.sub(r"^decision_type=(.*)$", r"\g<0>\nsplit_gain=\1", text, flags=re.M)
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "model.txt")).write_text(text, "utf-8")
        return TreeliteModel("lightgbm", frontend.load_lightgbm_model(path), source)
