"""What the front end refuses, how it says so, and what `outputs=` lets it leave out."""

import tracemalloc

import numpy as np
import onnx
import pytest
import vigil
from interpreter import lowered, run
from networks import Builder, counter
from onnx import TensorProto, helper
from random_graphs import Inner


@pytest.fixture
def path(tmp_path):
    return tmp_path / "net.onnx"


def refusal(path, **arguments):
    with pytest.raises(vigil.ModelError) as refused:
        lowered(path, **arguments)
    return str(refused.value)


def test_every_obstacle_is_listed_once(path):
    net = Builder()
    x = net("MatMul", net.input("x", 4, 4), net.weights(5, 4))
    for _ in range(30):
        x = net("Relu", net("RandomNormalLike", x))
    x = net("Pad", net("Tanh", x, alpha=0.1), net.constant([0] * 4), mode="mirror")
    x = net("Scaler", net("Add", x, net.input("t", 1, "time")), shift=1, domain="ai.onnx.ml")
    head, *lines = refusal(net.save(path, y=net("Sigmoid", x))).splitlines()
    wanted = [
        "the input 't' has the open shape",
        "'MatMul' node 'node 0': it multiplies the shape (4, 4) by (5, 4)",
        "'RandomNormalLike' node 'node 1' and 29 more: that operator is not supported",
        "'Tanh' node 'node 61': opset 17 has no attribute 'alpha'",
        "mode='mirror' is not supported",
        "'Scaler' node 'node 64': its attribute 'shift' is not supported",
    ]
    assert "6 reasons" in head
    assert all(text in line for text, line in zip(wanted, lines, strict=True))


def test_a_refusal_stays_short(path):
    net = Builder()
    x = net.input("x", 1, 4)
    for i in range(300):
        x = net(f"Own{i}", x, domain=f"domain{i % 100}")
    assert len(refusal(net.save(path, y=x)).splitlines()) == 22


def test_obstacles_in_subgraphs_are_listed_unless_they_are_never_reached(path):
    net = Builder()
    x = net("LRN", net.input("x", 1, 4, 4), size=3)
    unreached = net("RandomUniformLike", "x")
    cell, taken, other = Inner(net), Inner(net), Inner(net)
    body = cell.body(cell("Multinomial", cell.input("row", 4, 4)))
    branches = {
        "then_branch": taken.body(taken("Scan", x, body=body, num_scan_inputs=1)),
        "else_branch": other.body(other("RandomNormalLike", unreached)),
    }
    text = refusal(net.save(path, y=net("If", net.constant(True), **branches)))
    assert "'LRN'" in text and "'Multinomial'" in text and "Random" not in text


def test_outputs_drop_the_nodes_that_they_do_not_need(path):
    net = Builder()
    mean = net("Neg", net.input("x", 2))
    sample = net("Add", mean, net("RandomNormalLike", net.input("noise", 2)))
    net("Unknown", mean, domain="other")
    net.save(path, sample=sample, mean=mean, size=net("Abs", mean))
    assert "Unknown" not in (text := refusal(path)) and "'RandomNormalLike'" in text
    network = lowered(path, outputs=["size", "mean"])
    assert [port.name for port in network.inputs + network.outputs] == [
        "x",
        "noise",
        "size",
        "mean",
    ]
    assert np.array_equal(run(network, [[1, 2], [0, 0]])[0], [[1, 2], [-1, -2]])
    assert "outputs has 'other', but" in refusal(path, outputs=["other"])
    assert "outputs is empty" in refusal(path, outputs=[])
    with pytest.raises(TypeError, match="give a list"):
        lowered(path, outputs="mean")


def test_the_next_value_of_a_state_is_served_only_if_it_is_named(path):
    state = {"s": "next"}
    assert [port.name for port in lowered(counter(path), state=state).outputs] == ["y"]
    network = lowered(path, state=state, outputs=["next"])
    (served,), (kept,), _ = run(network, [np.ones(8)])
    assert network.outputs[0].name == "next" and np.array_equal(served, kept) and kept.any()


def test_a_state_keeps_its_shape_and_its_type(path):
    net = Builder()
    following = net("ArgMax", net.input("s", 3))
    text = refusal(net.save(path, next=following), state={"s": "next"})
    assert "has the shape (3,), but 'next' has (1,)" in text and "'next' is int64" in text


@pytest.mark.parametrize(
    ("length", "copies", "text"),
    [(1 << 18, 2, "outputs have 2,097,152"), (10**12, 1, "inputs have"), (9, 10**12, "works on")],
)
def test_too_much_is_refused_before_it_takes_memory(path, length, copies, text):
    net = Builder()
    padded = net("Pad", net.input("x", length), net.constant([1, -1]), mode="edge")
    net.save(path, y=net("Expand", padded, net.constant([copies, 1])))
    tracemalloc.start()
    assert text in refusal(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6


def test_the_limit_on_nodes_counts_each_call_of_a_function(path, monkeypatch):
    monkeypatch.setattr("vigil.models.frontend.traversal.MAX_NODES", 500)
    net = Builder()
    proto = onnx.load(net.save(path, y=net("F0", net.input("x", 1), domain="local")))
    for i in range(30):
        kind = {"op_type": f"F{i + 1}", "domain": "local"} if i < 29 else {"op_type": "Neg"}
        calls = [helper.make_node(inputs=[a], outputs=[b], **kind) for a, b in ("ab", "bc")]
        proto.functions.append(helper.make_function("local", f"F{i}", "a", "c", calls, []))
    onnx.save(proto, path)
    assert "limit of 500 nodes" in refusal(path)


def test_an_obstacle_in_the_definition_of_an_operator_names_that_operator(path):
    net = Builder(opset=18)
    shape = net("Cast", net.input("shape", 1), to=TensorProto.INT64)
    text = refusal(net.save(path, y=net("CenterCropPad", net.input("x", 9), shape)))
    assert "'CenterCropPad' node 'node 1'" in text and "must be constant" in text
