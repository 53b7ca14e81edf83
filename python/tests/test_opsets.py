"""Every operator at each of its versions, with constant and live inputs, against ONNX Runtime."""

import re

import onnx
import pytest
import vigil
from interpreter import lowered_proto, run
from single_nodes import agree, at_every_version, may_be_live, model_of, port, versions_of
from vigil.models.frontend.folding import BY_REFERENCE
from vigil.models.frontend.operators import OPERATORS
from vigil.models.ir.nodes import Map, Reduce

# The others take subgraphs or sequences, so a model of one node cannot test them.
TESTED = {
    one for one in (*OPERATORS, *BY_REFERENCE) if not re.search("^If$|^Loop$|^Scan$|Sequence", one)
} | {"ReverseSequence"}
# Reasons for which a case is out of scope.
LIMITS = "training.mode|is empty|strings|quantises to float"


@pytest.fixture(scope="module")
def cases():
    return list(at_every_version(TESTED))


def test_every_version_of_every_operator_has_a_case(cases):
    newest = 23  # ONNX Runtime lacks some operators of later opsets.
    wanted = {
        (operator, opset)
        for operator in TESTED
        for opset in versions_of(operator)
        if opset <= newest and not onnx.defs.get_schema(operator, opset).deprecated
    }
    wanted.discard(("GlobalLpPool", 22))  # It lacks this one too.
    assert sorted(wanted - {(case.operator, case.opset) for case in cases}) == []


@pytest.mark.parametrize("live", [range(0), range(1), range(9)], ids=["none", "first", "all"])
def test_answers_with_these_inputs_live(cases, live):
    wrong = []
    for case in cases:
        node, feeds = case.node(), case.feeds()
        given = {
            name: feeds[name]
            for position, name in enumerate(node.input)
            if name and position in live and may_be_live(case.operator, position, feeds[name])
        }
        constants = [
            onnx.numpy_helper.from_array(one, name)
            for name, one in feeds.items()
            if name not in given
        ]
        inputs = [port(*feed) for feed in given.items()]
        outputs = [onnx.ValueInfoProto(name=name) for name in node.output]
        try:
            network = lowered_proto(model_of([node], case.opset, inputs, outputs, constants))
        except vigil.ModelError as refusal:
            wrong += [] if re.search(LIMITS, str(refusal)) else [(case.name, case.opset, refusal)]
            continue
        answers, _, failed = run(network, list(given.values()))
        types = [one.dtype for one in network.outputs] == [one.dtype for one in case.answers]
        if failed or not types or not all(map(agree, answers, case.answers)):
            wrong.append((case.name, case.opset, "" if types else "types"))
        is_computed = any(isinstance(one, Map | Reduce) for one in network.program.values())
        if is_computed and not given and case.operator not in ("GRU", "LSTM", "RNN"):
            wrong.append((case.name, case.opset, "is not folded"))
    assert not wrong, "\n".join(map(str, wrong))
