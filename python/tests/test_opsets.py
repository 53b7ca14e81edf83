"""Every operator at each of its versions, with constant and live inputs, against ONNX Runtime."""

import re
from collections import defaultdict

import numpy as np
import onnx
import pytest
import vigil
from onnx import helper, numpy_helper
from single_nodes import agree, at_every_version, model_of, port, versions_of
from vigil.models.folding import BY_REFERENCE
from vigil.models.graph import Graph
from vigil.models.lowering import Lowering, Scope, Values, lower
from vigil.models.operators import OPERATORS
from vigil.models.reading import BoundModel, Port

# Reasons for which a case is out of scope.
LIMITS = "training mode|works on 0 items|only its first"
LIVE_LIMITS = f"{LIMITS}|along one axis|its reduction|is empty|casts to|computes in"


@pytest.fixture(scope="module")
def cases():
    every = at_every_version({*OPERATORS, *BY_REFERENCE})
    return [
        one for one in every if one.operator in OPERATORS or one.opset >= BY_REFERENCE[one.operator]
    ]


def test_every_version_of_every_operator_has_a_case(cases):
    newest = 23  # ONNX Runtime lacks some operators of later opsets.
    wanted = {
        (operator, opset)
        for operator in {*OPERATORS, *BY_REFERENCE}
        for opset in versions_of(operator)
        if BY_REFERENCE.get(operator, 0) * (operator not in OPERATORS) <= opset <= newest
    }
    assert sorted(wanted - {(case.operator, case.opset) for case in cases}) == []


def test_constant_inputs(cases, tmp_path):
    wrong = []
    for case in cases:
        node = case.node()
        model = BoundModel(tmp_path, onnx.ModelProto(), case.opset, [], {}, {})
        try:
            scope = Scope(Values(case.feeds()), case.opset)
            results = Lowering(model, Graph()).run_nodes([node], node.output, scope)
        except vigil.ModelError as refusal:
            wrong += [] if re.search(LIMITS, str(refusal)) else [(case.name, case.opset, refusal)]
            continue
        for got, wanted in zip(results, case.answers, strict=True):
            if got.dtype != wanted.dtype or not agree(got, wanted):
                wrong.append((case.name, case.opset))
    assert not wrong, "\n".join(map(str, wrong))


def with_live_input(case, prefix):
    """Its first input of floats or truth values is live. Returns that, and the parts of a graph."""
    feeds, node = case.feeds(prefix), case.node(prefix)
    name = next(name for name, one in feeds.items() if one.dtype in (np.float32, bool))
    given = feeds.pop(name)
    nodes = [
        helper.make_node(
            "Cast", [f"{prefix}x"], [name], to=port("", given).type.tensor_type.elem_type
        ),
        node,
        *(helper.make_node("Cast", [one], [f"{one}y"], to=1) for one in node.output),
    ]
    outputs = [helper.make_tensor_value_info(f"{one}y", 1, None) for one in node.output]
    constants = [numpy_helper.from_array(one, name) for name, one in feeds.items()]
    x = given.astype("f4")
    return x, nodes, [port(f"{prefix}x", x)], outputs, constants


def joined(group):
    arrays, *parts = zip(
        *(with_live_input(one, f"{i}/") for i, one in enumerate(group)), strict=True
    )
    nodes, *others = ([one for some in part for one in some] for part in parts)
    return arrays, model_of(nodes, group[0].opset, *others)


def live_groups(cases, tmp_path):
    """Those that are served, joined into a few models, because each takes seconds to compile."""
    groups, seen = defaultdict(lambda: [[]]), set()
    for case in cases:
        inputs = case.feeds().values()
        if case.operator not in OPERATORS or not any(one.dtype in ("f4", "?") for one in inputs):
            continue
        if any(
            one.dtype.kind not in "biuf" or not 0 < one.size < 2000
            for one in (*inputs, *case.answers)
        ):
            continue
        (x,), model = joined([case])
        try:
            lower(
                BoundModel(tmp_path, model, case.opset, [Port("0/x", x.shape, x.dtype)], {}, {}),
                False,
            )
        except vigil.ModelError as refusal:
            assert re.search(LIVE_LIMITS, str(refusal)), (case.name, case.opset)
            continue
        group = groups[case.opset][-1]
        items = sum(np.size(a) for one in (*group, case) for a in (*one.inputs, *one.answers))
        if len(group) == 80 or items > 4000:
            groups[case.opset].append(group := [])
        group.append(case)
        seen.add(case.operator)
    assert seen == OPERATORS.keys()
    return [group for some in groups.values() for group in some if group]


def test_live_inputs(cases, device, tmp_path):
    if device != "host":
        pytest.skip("the random networks cover a GPU")
    wrong = []
    for group in live_groups(cases, tmp_path):
        arrays, model = joined(group)
        onnx.save(model, tmp_path / "cases.onnx")
        with vigil.load(tmp_path / "cases.onnx", device=device, blocks=1) as served:
            answers = served(*arrays)
        answers = iter(answers if isinstance(answers, tuple) else [answers])
        for case in group:
            if not all([agree(np.asarray(next(answers)), wanted) for wanted in case.answers]):
                wrong.append((case.name, case.opset))
    assert not wrong, "\n".join(map(str, wrong))
