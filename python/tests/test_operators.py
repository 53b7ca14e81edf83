"""ONNX's own cases: each is served and right, or out of scope."""

import re
from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import onnx
import pytest
import vigil
from interpreter import lowered_proto, run
from packaging.version import Version
from single_nodes import agree, array_of, may_be_live, standard_cases
from vigil.models.frontend.operators import OPERATORS
from vigil.models.frontend.values import is_sent

# Reasons for which a case is out of scope.
LIMITS = "training.mode|strings|has opset [1-8];"
# ONNX defines these by functions, which are expanded.
EXPANDED = {"Attention", "MeanVarianceNormalization", "RotaryEmbedding"}
UNMATCHED = {
    # Its answers have four digits.
    "test_averagepool_2d_ceil_last_window_starts_on_pad",
    # Vigil gives ONNX Runtime's answer, which differs from this one.
    "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True",
    # Its inputs are not distinct from -1 as float32.
    "test_log1p_near_negative_one_float64",
}
# Until then their answers were not those of ONNX Runtime, which Vigil gives.
if Version(onnx.__version__) < Version("1.24"):
    UNMATCHED |= {f"test_resize_downsample_scales_{m}_align_corners" for m in ("linear", "cubic")}


@dataclass(frozen=True)
class Served:
    name: str
    model: onnx.ModelProto
    inputs: list
    constants: dict
    answers: list
    network: object = None


def with_live_data(case):
    """Only the inputs that decide shapes are constant. None if some values are not arrays."""
    inputs, answers = ([array_of(one) for one in part] for part in case.data_sets[0])
    if not all(isinstance(one, np.ndarray | np.generic) for one in (*inputs, *answers)):
        return None
    graph = case.model.graph
    arrays = {value.name: np.asarray(one) for value, one in zip(graph.input, inputs, strict=True)}
    constants = {
        name: arrays[name]
        for node in graph.node
        for position, name in enumerate(node.input)
        if name in arrays and not may_be_live(node.op_type, position, arrays[name])
    }
    live = [one for name, one in arrays.items() if name not in constants]
    return case.name, case.model, live, constants, answers


def is_in_scope(model, answers):
    known = {*OPERATORS, *EXPANDED}
    graphs = (one.g for node in model.graph.node for one in node.attribute)
    nodes = [node for graph in (model.graph, *graphs) for node in graph.node]
    are_sent = all(is_sent(one.dtype) and one.size for one in answers)
    return are_sent and all(node.op_type in known for node in nodes)


@pytest.fixture(scope="module")
def outcomes():
    served, missed = [], []
    for case in standard_cases():
        # An expanded case repeats another, and does not tell which of its inputs decide shapes.
        if "_expanded" in case.name or case.name in UNMATCHED:
            continue
        if (given := with_live_data(case)) is None:
            continue
        name, model, _, constants, answers = given
        try:
            served.append(Served(*given, lowered_proto(model, constants)))
        except vigil.ModelError as refusal:
            if is_in_scope(model, answers) and not re.search(LIMITS, str(refusal)):
                missed.append(f"{name}: {refusal}")
    return served, missed


def test_every_case_in_scope_is_served(outcomes):
    served, missed = outcomes
    assert not missed, "\n".join(missed)
    assert len(served) > 900


def test_every_case_that_is_served_is_right(outcomes):
    wrong = []
    for case in outcomes[0]:
        answers, _, failed = run(case.network, case.inputs)
        if failed or not all(map(agree, answers, case.answers)):
            wrong.append(case.name)
    assert not wrong, "\n".join(wrong)


def joined(cases):
    """One model of cases with the same opset."""
    graphs = [
        onnx.compose.add_prefix_graph(case.model.graph, f"{i}/") for i, case in enumerate(cases)
    ]
    parts = (
        [one for graph in graphs for one in getattr(graph, part)]
        for part in ("node", "input", "output", "initializer")
    )
    graph = onnx.helper.make_graph(next(parts), "cases", *parts)
    constants = {
        f"{i}/{name}": value
        for i, case in enumerate(cases)
        for name, value in case.constants.items()
    }
    return onnx.helper.make_model(graph, opset_imports=cases[0].model.opset_import), constants


def some_in_groups(cases):
    """The first and the last small case of each operator, because compiling takes time."""
    by_operator, by_opset = defaultdict(list), defaultdict(list)
    for case in cases:
        is_small = sum(np.size(one) for one in (*case.inputs, *case.answers)) < 1000
        if case.inputs and is_small:
            by_operator[case.model.graph.node[-1].op_type].append(case)
    for some in by_operator.values():
        for case in some[:: max(len(some) - 1, 1)]:
            by_opset[str(case.model.opset_import)].append(case)
    return [some[i : i + 60] for some in by_opset.values() for i in range(0, len(some), 60)]


@pytest.mark.parametrize("quarter", range(4))
def test_some_cases_of_each_operator_are_right_when_compiled(outcomes, device, tmp_path, quarter):
    wrong = []
    for group in some_in_groups(outcomes[0])[quarter::4]:
        model, constants = joined(group)
        onnx.save(model, path := tmp_path / "cases.onnx")
        with vigil.load(path, device=device, constants=constants, precision="fp32") as served:
            answers = served(*(one for case in group for one in case.inputs))
        answers = iter(answers if isinstance(answers, tuple) else [answers])
        for case in group:
            if not all([agree(next(answers), wanted) for wanted in case.answers]):
                wrong.append(case.name)
    assert wrong == []
