"""The programs that the front end builds: their answers, their types and their structure."""

from dataclasses import replace

import numpy as np
import onnx
import pytest
import vigil
from interpreter import assert_agrees, lowered, nodes_of, run
from networks import Builder, random_network
from onnx import TensorProto, helper, numpy_helper
from random_graphs import random_graph
from vigil.models.ir.expressions import Op, is_view, tables_in
from vigil.models.ir.nodes import Computed, Constant, LoopStart, Map, Recurrence, Reduce


@pytest.fixture
def path(tmp_path):
    return tmp_path / "net.onnx"


def with_types(path, **types):
    """The builder makes all inputs and outputs float32."""
    proto = onnx.load(path)
    for port in (*proto.graph.input, *proto.graph.output):
        port.type.tensor_type.elem_type = types.get(port.name, TensorProto.FLOAT)
    onnx.save(proto, path)
    return path


@pytest.mark.parametrize("seed", range(30))
def test_random_graphs_agree_with_onnx_runtime(path, seed):
    assert_agrees(path, random_graph(path, seed))


@pytest.mark.parametrize("seed", range(4))
def test_random_networks_agree_with_onnx_runtime(path, seed):
    assert_agrees(path, random_network(path, seed))


@pytest.mark.parametrize("seed", range(3))
def test_the_structure_does_not_depend_on_the_weights(path, seed):
    def structure():
        nodes = lowered(path, state=state).program.values()
        return [repr(replace(one, values=0) if isinstance(one, Constant) else one) for one in nodes]

    state = random_graph(path, seed)
    trained, proto = structure(), onnx.load(path)
    subgraphs = [one.g for node in proto.graph.node for one in node.attribute]
    for tensor in (one for graph in (proto.graph, *subgraphs) for one in graph.initializer):
        if tensor.data_type == TensorProto.FLOAT:
            tensor.CopyFrom(numpy_helper.from_array(np.zeros(tensor.dims, "f4"), tensor.name))
    onnx.save(proto, path)
    assert structure() == trained


def test_convolutions_are_sums_of_products_of_views(path):
    net = Builder()
    x = net("Conv", net.input("x", 1, 6, 9, 9), net.weights(4, 3, 2, 5), group=2, pads=[1] * 4)
    y = net("ConvTranspose", x, net.weights(4, 7, 6, 3), strides=[2, 2])
    sums = nodes_of(assert_agrees(net.save(path, y=y)), Reduce)
    assert [[term.extent for term in one.terms] for one in sums] == [[2, 5, 3], [3, 3, 4]]
    for one in sums:
        assert one.expression.op is Op.MULTIPLY and all(map(is_view, one.expression.arguments))


def test_a_constant_box_is_scattered_without_a_table(path):
    net = Builder()
    indices = net.constant(np.moveaxis(np.mgrid[1:2, 0:5, 2:4], 0, -1))
    y = net("ScatterND", net.input("x", 2, 5, 7, 3), indices, net.input("new", 1, 5, 2, 3))
    (store,) = nodes_of(assert_agrees(net.save(path, y=y)), Computed)
    assert is_view(store.expression) and not tables_in(store.expression)


@pytest.mark.parametrize(("units", "kind"), [(64, Recurrence), (300, LoopStart)])
def test_a_recurrence_is_not_written_out(path, units, kind):
    net = Builder()
    weights = net.weights(1, 4 * units, 3), net.weights(1, 4 * units, units)
    y = net("LSTM", net.input("x", 1000, 1, 3), *weights, hidden_size=units, outputs=2)[1]
    network = lowered(net.save(path, y=y))
    assert len(nodes_of(network, kind)) == 1 and len(network.program) < 50


@pytest.mark.parametrize(("operator", "setting"), [("CumSum", 0), ("TopK", [50]), ("TopK", [999])])
def test_the_work_on_a_long_axis_is_not_quadratic(path, operator, setting):
    net = Builder()
    given = net.input("x", 50_257), net.constant(setting)
    y = net(operator, *given, outputs=2)[0] if operator == "TopK" else net(operator, *given)
    network = lowered(net.save(path, y=y))
    sums = nodes_of(network, Reduce)
    work = sum(one.size * np.prod([term.extent for term in one.terms]) for one in sums)
    assert work + sum(one.size for one in nodes_of(network, Map)) < 600 * 50_257 and len(sums) < 25


def test_a_sequence_is_taken_apart_and_joined_at_load(path):
    net = Builder()
    x = net.input("x", 3, 7)
    chunks = net("SplitToSequence", x, net.constant(3), axis=-1)
    parts = net("SplitToSequence", x, net.constant([2, 5]), axis=1)
    rows = net("SplitToSequence", x, keepdims=0)
    last = net("SequenceAt", chunks, net("Sub", net("SequenceLength", chunks), net.constant(1)))
    both = net("SequenceInsert", parts, last, net.constant(-1))
    joined = net("ConcatFromSequence", both, axis=1)
    assert_agrees(net.save(path, a=joined, b=net("ConcatFromSequence", rows, axis=-1, new_axis=1)))
    with pytest.raises(vigil.ModelError, match="'c' is a sequence"):
        lowered(net.save(path, c=rows))


def test_an_index_out_of_range_fails_the_request_and_keeps_the_state(path):
    net = Builder()
    total = net(
        "Add", net.input("s", 1), net("Gather", net.constant([1, 2, 2**60]), net.input("i", 1))
    )
    whole = dict.fromkeys(["i", "s", "y", "next"], TensorProto.INT64)
    network = lowered(with_types(net.save(path, y=total, next=total), **whole), state={"s": "next"})
    assert run(network, [-1], [1]) == ([2**60 + 1], [2**60 + 1], False)
    for index in 3, -4, 2**32:
        assert run(network, [index], [1])[1:] == ([1], True)


@pytest.mark.parametrize("kind", [TensorProto.FLOAT16, TensorProto.BFLOAT16, TensorProto.DOUBLE])
def test_all_floats_are_computed_in_float32(path, kind):
    net, dtype = Builder(), helper.tensor_dtype_to_np_dtype(kind)
    product = net("MatMul", net.input("x", 1, 2), net.constant(np.ones((2, 2), dtype)))
    total = net("Add", net.input("s", 1, 2), product)
    types = dict.fromkeys(["x", "s", "y", "next"], kind)
    network = lowered(with_types(net.save(path, y=total, next=total), **types), state={"s": "next"})
    assert {port.dtype for port in (*network.inputs, *network.outputs, *network.states)} == {dtype}
    (answer,), (kept,), _ = run(network, [[2048, 1]])
    assert answer.dtype == network.outputs[0].item and kept.tolist() == [[2049, 2049]]
    assert network.multiplies_halves == (kind == TensorProto.FLOAT16)
    assert network.has_half_values == (kind != TensorProto.DOUBLE)


def test_weights_that_are_only_stored_as_halves_do_not_count_as_halves(path):
    net = Builder()
    weights = net("Cast", net("Neg", net.constant(np.ones((2, 2), "f2"))), to=TensorProto.FLOAT)
    network = lowered(net.save(path, y=net("MatMul", net.input("x", 1, 2), weights)))
    assert not network.multiplies_halves and not network.has_half_values


def test_weights_of_four_bits_are_dequantised_at_load(path):
    net = Builder(opset=21)
    stored = np.array([[-8, 7], [3, -1]], helper.tensor_dtype_to_np_dtype(TensorProto.INT4))
    weights = net("DequantizeLinear", net.constant(stored), net.constant(np.float32([0.5, 2])))
    network = lowered(net.save(path, y=net("MatMul", net.input("x", 2), weights)))
    assert run(network, [[1, 10]])[0][0].tolist() == [11, -6] and not nodes_of(network, Map)
