"""Has Treelite read a model file of XGBoost, and adds the settings that it overlooks."""

import re
import warnings
from typing import Any

import numpy as np

from .treelite_models import TreeliteModel

BEFORE_STRING = rb'(?:"\s*:\s*"|SL.{8})'
"""What lies between a key and its string, in JSON and in UBJSON."""


def setting(data: bytes, key: bytes, pattern: bytes) -> str:
    """The first string under such a key that matches, or else an empty one."""
    found = re.search(key + BEFORE_STRING + b"(" + pattern + b")", data, re.S)
    return found[1].decode() if found else ""


def rounds_to_use(data: bytes) -> int:
    """0 stands for all. Only the scikit-learn estimators stop at their best iteration."""
    best = setting(data, b"best_iteration", rb"\d+")
    return int(best) + 1 if best and setting(data, b"scikit_learn", rb"\{") else 0


def zero_trees_after(model: Any, rounds: int, parallel_trees: int) -> None:
    """Treelite cannot remove a tree."""
    header = model.get_header_accessor()
    outputs = set(zip(header.get_field("target_id"), header.get_field("class_id"), strict=True))
    for index in range(rounds * parallel_trees * len(outputs), model.num_tree):
        tree = model.get_tree_accessor(index)
        for name in "leaf_value", "leaf_vector":
            if (scores := tree.get_field(name)).size:
                tree.set_field(name, np.zeros_like(scores))


def read_xgboost(frontend: Any, data: bytes) -> TreeliteModel:
    if b"learner" not in data:
        raise ValueError("it is cut off, or was not written by save_model; a dump cannot be loaded")
    if setting(data, b"name", b"gblinear"):
        raise ValueError("its booster is gblinear, which has no trees")
    # Treelite refuses a file that names a DataFrame's categories. Splits use only their codes, so
    # that key gets a name which Treelite skips.
    renamed = re.sub(rb'cats(?="\s*:\s*\{|\{L)', b"skip", data)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*unknown key")
        if re.match(rb'\s*\{\s*"', data[:4096]):
            # Treelite takes a character for a byte. Only names are not ASCII.
            text = renamed.decode("ascii", "ignore")
            model = frontend.from_xgboost_json(text, allow_unknown_field=True)
        else:
            model = frontend.from_xgboost_ubjson(bytearray(renamed), allow_unknown_field=True)
    if rounds := rounds_to_use(data):
        zero_trees_after(model, rounds, int(setting(data, b"num_parallel_tree", rb"\d+") or 1))
    objective = setting(data, b"name", rb"[a-z]+:[a-z]+")
    return TreeliteModel("xgboost", model, data, objective, rounds)
