"""If, Loop and Scan, on the interpreter."""

import numpy as np
import pytest
import vigil
from interpreter import assert_agrees, lowered, nodes_of, run
from networks import Builder, looping_cell
from onnx import TensorProto
from random_graphs import Inner
from vigil.models.ir.nodes import Fail, LoopStart


def loop_body(net):
    cell = Inner(net)
    step = cell.typed_input("step", TensorProto.INT64)
    return cell, step, cell.typed_input("goes on", TensorProto.BOOL)


def steps_of(network):
    return [one.step.extent for one in nodes_of(network, LoopStart)]


def test_a_long_loop_is_no_larger_than_a_short_one(tmp_path):
    short, long = (assert_agrees(looping_cell(tmp_path / "net.onnx", n)) for n in (3, 300))
    assert len(short.program) == len(long.program) and steps_of(long) == [300]


def test_a_counter_may_end_a_loop_and_index_a_sequence(tmp_path):
    """This is how tf2onnx exports a recurrent layer."""
    net = Builder()
    cell, _, _ = loop_body(net)
    time = cell.typed_input("time", TensorProto.INT32)
    hidden = cell(
        "Tanh", cell("Add", cell.input("h", 3), cell("Gather", net.input("x", 50, 3), time))
    )
    later = cell("Add", time, cell.constant(np.int32(2)))
    body = cell.body(cell("Less", later, cell.constant(np.int32(41))), later, hidden, hidden)
    given = net.constant(2**63 - 1), net.constant(True), net.constant(np.int32(1)), net.weights(3)
    end, last, every = net("Loop", *given, body=body, outputs=3)
    end = net("Cast", end, to=TensorProto.FLOAT)
    network = assert_agrees(net.save(tmp_path / "net.onnx", end=end, last=last, every=every))
    assert steps_of(network) == [20] and not nodes_of(network, Fail)


def test_a_slice_may_move_with_the_step(tmp_path):
    net = Builder()
    cell, step, goes_on = loop_body(net)
    start = cell("Mul", cell.reshape(step, 1), cell.constant(2))
    frame = cell(
        "Slice",
        net.input("x", 2, 61),
        start,
        cell("Add", start, cell.constant(3)),
        cell.constant([1]),
    )
    every = net("Loop", net.constant(30), "", body=cell.body(goes_on, cell("Sin", frame)))
    assert steps_of(assert_agrees(net.save(tmp_path / "net.onnx", y=every))) == [30]


def test_a_short_loop_whose_shapes_grow_is_written_out(tmp_path):
    def growing(steps):
        net = Builder()
        cell, _, goes_on = loop_body(net)
        longer = cell("Concat", cell("Cos", cell.input("all", "n")), net.input("x", 2), axis=0)
        y = net("Loop", net.constant(steps), "", "x", body=cell.body(goes_on, longer))
        return net.save(tmp_path / "net.onnx", y=y)

    assert steps_of(assert_agrees(growing(5))) == []
    assert_agrees(growing(0))
    with pytest.raises(vigil.ModelError, match="changes a shape"):
        lowered(growing(17))


def test_the_inputs_may_end_a_loop_early(tmp_path):
    net = Builder()
    cell, step, _ = loop_body(net)
    total = cell("Add", cell.input("total"), cell("Gather", net.input("x", 5), step))
    body = cell.body(cell("Less", total, cell.constant(np.float32(10))), total, total)
    given = net.constant(9), net.constant(True), net.constant(np.float32(0))
    last, every = net("Loop", *given, body=body, outputs=2)
    path = net.save(tmp_path / "net.onnx", last=last, every=every)
    network = lowered(path, outputs=["last"])
    assert run(network, [[4, 4, 4, 4, 4]])[::2] == ([12], False)
    assert run(network, [[1, 1, 1, 1, 1]])[2], "the sixth step reads beyond the input"
    with pytest.raises(vigil.ModelError, match="cannot collect"):
        lowered(path)


def test_loops_nest_and_may_swap_what_they_carry(tmp_path):
    net = Builder()
    outer, row, goes_on = loop_body(net)
    inner = Inner(outer)
    a, b, item = (inner.input(name) for name in "abc")
    body = inner.body(b, a, inner("Mul", a, item))
    carried = outer.input("p"), outer("Gather", net.input("y", 4), row)
    line = outer("Gather", net.input("x", 4, 5), row)
    p, _, products = outer("Scan", *carried, line, body=body, num_scan_inputs=1, outputs=3)
    body = outer.body(goes_on, p, products)
    last, every = net("Loop", net.constant(4), "", net.weights(), body=body, outputs=2)
    assert steps_of(assert_agrees(net.save(tmp_path / "net.onnx", a=last, b=every))) == [4, 5]


def test_an_index_fails_a_request_only_in_the_branch_that_is_taken(tmp_path):
    net = Builder()
    index = net("Cast", net.input("i", 1), to=TensorProto.INT64)
    first, second = Inner(net), Inner(net)
    y = net(
        "If",
        net("Less", index, net.constant(3)),
        then_branch=first.body(first("Gather", first.constant(np.float32([5, 6, 7])), index)),
        else_branch=second.body(second("Neg", "i")),
    )
    network = lowered(net.save(tmp_path / "net.onnx", y=y))
    assert [run(network, [i])[::2] for i in (-1, 9)] == [([7], False), ([-9], False)]
    assert run(network, [-4])[2]
