"""ONNX's own cases: each is refused at load, or right.

Those that are served are joined into a few models, because each takes seconds to compile.
"""

import re

import numpy as np
import onnx
import pytest
import vigil
from single_nodes import standard_cases
from vigil.models.operators import OPERATORS
from vigil.models.placement import Chip
from vigil.models.plan import make_plan
from vigil.models.reading import Binding, bind, open_model

# Reasons for which a case of floats and known operators is out of scope.
LIMITS = (
    "training mode|along one axis|its reduction|the limit is 16,384|works on 0 items|open shape"
)


def with_constants(case):
    """All inputs but one become constants. None if the case has values that are not arrays."""
    inputs, outputs = case.data_sets[0]
    arrays = [
        onnx.numpy_helper.to_array(one) if isinstance(one, onnx.TensorProto) else one
        for one in (*inputs, *outputs)
    ]
    if not inputs or not all(isinstance(one, np.ndarray | np.generic) for one in arrays):
        return None
    names = [value.name for value in case.model.graph.input]
    first = next((i for i, one in enumerate(arrays[: len(inputs)]) if one.dtype == np.float32), 0)
    constants = {
        name: one for name, one in zip(names, arrays, strict=False) if name != names[first]
    }
    return Binding({}, constants, {}), np.asarray(arrays[first]), arrays[len(inputs) :]


@pytest.fixture(scope="module")
def served_cases(tmp_path_factory):
    path = tmp_path_factory.mktemp("cases") / "case.onnx"
    served, missed = [], []
    for case in standard_cases():
        if (given := with_constants(case)) is None:
            continue
        onnx.save(case.model, path)
        try:
            make_plan(bind(open_model(path), given[0]), Chip(), "fp32", None)
            served.append((case, *given))
        except vigil.ModelError as refusal:
            is_known = all(node.op_type in OPERATORS for node in case.model.graph.node)
            has_floats = all(
                one.dtype == np.float32 and one.size > 0 for one in (given[1], *given[2])
            )
            if (
                is_known
                and has_floats
                and "expanded" not in case.name
                and not re.search(LIMITS, str(refusal))
            ):
                missed.append(f"{case.name}: {refusal}")
    assert not missed, "\n".join(missed)
    assert len(served) > 400
    return served


def joined(cases):
    """One model of cases with the same opset."""
    graphs = [
        onnx.compose.add_prefix_graph(case.model.graph, f"{i}/")
        for i, (case, *_) in enumerate(cases)
    ]
    parts = (
        [one for graph in graphs for one in getattr(graph, part)]
        for part in ("node", "input", "output", "initializer")
    )
    graph = onnx.helper.make_graph(next(parts), "cases", *parts)
    constants = {
        f"{i}/{name}": value
        for i, (_, binding, *_) in enumerate(cases)
        for name, value in binding.constants.items()
    }
    return onnx.helper.make_model(graph, opset_imports=cases[0][0].model.opset_import), constants


def in_groups(cases):
    groups = {}
    for case in cases:
        opset = next(one.version for one in case[0].model.opset_import if one.domain == "")
        size = max(case[2].nbytes, sum(one.nbytes for one in case[3])) + 16
        group, room = groups.get(opset, ([], 16000))
        if group and (size > room or len(group) == 50):
            yield group
            group, room = [], 16000
        groups[opset] = [*group, case], room - size
    yield from (group for group, _ in groups.values())


def test_every_case_that_is_served_is_right(served_cases, device, tmp_path):
    if device != "host":
        pytest.skip("the random networks cover a GPU")
    wrong = []
    for group in in_groups(served_cases):
        model, constants = joined(group)
        onnx.save(model, tmp_path / "cases.onnx")
        with vigil.load(
            tmp_path / "cases.onnx", device=device, constants=constants, precision="fp32"
        ) as served:
            answers = served(*(given for _, _, given, _ in group))
        answers = iter(answers if isinstance(answers, tuple) else [answers])
        for case, _, _, expected in group:
            for wanted in expected:
                got = next(answers)
                rtol = 1e-4 if wanted.dtype == np.float32 else 2e-3
                if got.shape != wanted.shape or not np.allclose(
                    got, wanted, rtol, rtol / 10, equal_nan=True
                ):
                    wrong.append(case.name)
    assert wrong == []
