"""Models in which a shortcut would give a wrong answer."""

import numpy as np
import onnx
import pytest
import vigil
from networks import Builder, by_onnx_runtime, mlp
from onnx import TensorProto, helper


def assert_agrees(path, device, arguments=None, **feeds):
    with vigil.load(path, device=device, **arguments or {}) as model:
        answers = model(*feeds.values())
    answers = answers if isinstance(answers, tuple) else [answers]
    for got, wanted in zip(answers, by_onnx_runtime(path, **feeds), strict=True):
        np.testing.assert_allclose(
            got, wanted, 1e-4, 1e-5 * np.abs(wanted[np.isfinite(wanted)]).max()
        )


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_a_row_does_not_depend_on_its_neighbours(device, tmp_path, precision):
    path = mlp(tmp_path / "net.onnx", [8, 16, 2])
    x = np.random.default_rng(1).standard_normal((4, 8), "f4")
    with vigil.load(path, device=device, shapes={"x": x.shape}, precision=precision) as model:
        clean = model(x)
        for value in np.nan, np.inf, 6e4:
            x[1, 3] = value
            answer = model(x)
            assert np.array_equal(answer[[0, 2, 3]], clean[[0, 2, 3]])
            assert np.isfinite(answer[1]).all() == np.isfinite(value)


def test_a_nan_stays_in_its_stream_its_window_and_behind_a_mask(device, tmp_path):
    net = Builder()
    x = net.input("x", 1, 3, 8)
    gates = net.weights(1, 12, 8), net.weights(1, 12, 4), "", "", net.input("h", 1, 3, 4)
    streams = net("GRU", x, *gates, hidden_size=4, outputs=2)[1]
    padded = net("Pad", x, net.constant([0, 0, 0, 0, 0, 1]), net.constant(np.float32(-np.inf)))
    windows = net("Conv", padded, net.constant(np.ones((2, 3, 2), "f4")), pads=[1, 0])
    is_real = net.constant(np.array([[True], [False], [True]]))
    masked = net("Where", is_real, net("MatMul", x, net.weights(8, 5)), net.weights())
    path = net.save(tmp_path / "net.onnx", a=streams, b=windows, c=net("ReduceSum", masked))
    given = np.ones((1, 3, 8), "f4")
    given[0, 1, 2:4] = np.nan, np.inf
    with vigil.load(path, device=device) as model:
        clean, spoilt = (model(one, np.ones((1, 3, 4))) for one in (np.ones((1, 3, 8)), given))
    assert np.array_equal(spoilt[0][0, ::2], clean[0][0, ::2]) and np.isnan(spoilt[0][0, 1]).all()
    wanted = [3, 6, np.nan, np.nan, np.inf, 6, 6, 6, -np.inf]
    np.testing.assert_array_equal(spoilt[1][0], [wanted, wanted])
    assert spoilt[2] == clean[2]


def test_weights_that_are_stored_as_halves_are_multiplied_as_floats(device, tmp_path):
    net = Builder()
    x = net.input("x", 1, 16)
    for _ in range(2):
        stored = net.constant(net.random.standard_normal((16, 16)).astype("f2"))
        x = net("MatMul", x, net("Cast", stored, to=TensorProto.FLOAT))
    assert_agrees(net.save(tmp_path / "net.onnx", y=x), device, x=np.full((1, 16), 6e4, "f4"))


def test_a_model_that_multiplies_halves_is_served_in_halves(device, tmp_path):
    net = Builder()
    halves = (
        net("Cast", one, to=TensorProto.FLOAT16)
        for one in (net.input("x", 1, 16), net.weights(16, 4))
    )
    y = net("Cast", net("MatMul", *halves), to=TensorProto.FLOAT)
    with vigil.load(net.save(tmp_path / "net.onnx", y=y), device=device) as model:
        assert model.plan.in_halves


def test_state_keeps_its_precision_beside_matrices_of_halves(device, tmp_path):
    net = Builder()
    total = net("Add", net.input("s", 1, 4), net.input("x", 1, 4))
    y = net("MatMul", total, net.constant(np.eye(4, dtype="f4")))
    path = net.save(tmp_path / "net.onnx", y=y, next=net("Abs", total))
    with vigil.load(path, device=device, state={"s": "next"}, precision="fp16") as model:
        assert model.map(np.full((10_000, 4), 0.001, "f4"))[-1] == pytest.approx(10, 1e-3)


def test_integers_are_exact(device, tmp_path):
    def chosen(first, second, dtype):
        whole = [net.constant(np.array(one, dtype)) for one in (first, second, 2)]
        return net("Where", is_positive, *whole[:2]), whole[2]

    net = Builder()
    is_positive = net("Greater", net.input("x", 2), net.weights())
    k, two = chosen(7, -3, "i8")
    results = [
        net("Div", net("Add", k, net("Mul", k, two)), two),
        net("Div", k, net("Sub", two, two)),
        net("Mod", net("Add", *chosen(2**60 + 1, 0, "i8")), net.constant(1000)),
        net("Sub", *chosen(1, 0, "u1")),
        net("Mul", *chosen(100, 0, "i1")),
    ]
    y = net("Concat", *(net("Cast", one, to=TensorProto.FLOAT) for one in results), axis=0)
    with vigil.load(net.save(tmp_path / "net.onnx", y=y), device=device, max_batch=1) as model:
        assert model([9, -9]).tolist() == [10, -4, 0, 0, 979, 2, 255, 254, -56, 0]


def test_an_infinity_passes_through_a_product_on_tensor_cores(device, tmp_path):
    net = Builder()
    y = net("MatMul", net.input("x", 20, 24), net.constant(np.ones((24, 18), "f4")))
    x = np.full((20, 24), 1 + 2**-15, "f4")
    x[3, 5], x[4, 23], x[5, :2] = np.inf, np.nan, (np.inf, -np.inf)
    with vigil.load(net.save(tmp_path / "net.onnx", y=y), device=device, max_batch=1) as model:
        np.testing.assert_array_equal(
            model(x)[:, 17],
            [24 + 24 * 2**-15] * 3 + [np.inf] + [np.nan] * 2 + [24 + 24 * 2**-15] * 14,
        )


def test_a_dense_layer_may_be_read_at_a_live_index_and_beside_a_mask(device, tmp_path):
    net = Builder()
    x = net.input("x", 1, 512)
    mask = net("Greater", x, net.weights())
    y = net("Where", mask, net.dense(x, 512, 512), x)
    chosen = net("Gather", net.dense(x, 512, 8), net("Cast", net.input("action", 1), to=7), axis=1)
    path = net.save(tmp_path / "net.onnx", z=net("Where", mask, y, net("ReduceMax", y)), q=chosen)
    given = np.random.default_rng(1).standard_normal((1, 512), "f4")
    assert_agrees(path, device, {"max_batch": 1}, x=given, action=np.float32([5]))


def test_a_cast_like_an_activation(device, tmp_path):
    net = Builder()
    x = net.input("x", 1, 4)
    limits = (net("CastLike", net.constant(one), x) for one in (0, 6))
    path = net.save(tmp_path / "net.onnx", y=net("Clip", x, *limits))
    assert_agrees(path, device, x=np.array([[-1, 2, 5, 7]], "f4"))


def test_local_functions_have_defaults_and_opsets_of_their_own(device, tmp_path):
    def referring(node, name):
        node.attribute.add(name=name, type=onnx.AttributeProto.FLOAT, ref_attr_name="slope")
        return node

    def function(name, opset, node, **defaults):
        opsets = [helper.make_opsetid("", opset), helper.make_opsetid("local", 1)]
        given = [helper.make_attribute(*one) for one in defaults.items()]
        return helper.make_function("local", name, ["a"], ["b"], [node], opsets, [], given)

    leaky = referring(helper.make_node("LeakyRelu", ["a"], ["b"]), "alpha")
    call = referring(helper.make_node("Inner", ["a"], ["b"], domain="local"), "slope")
    net = Builder(opset=18)
    x = net.input("x", 1)
    calls = ("Inner", {}), ("Inner", {"slope": 0.125}), ("Outer", {})
    y = net("Concat", *(net(name, x, domain="local", **given) for name, given in calls), axis=0)
    proto = onnx.load(path := net.save(tmp_path / "net.onnx", y=y))
    proto.functions.extend(
        [function("Inner", 16, leaky, slope=0.5), function("Outer", 18, call, slope=0.25)]
    )
    onnx.save(proto, path)
    with vigil.load(path, device=device) as model:
        assert model([-8]).tolist() == [-4, -1, -2]


def test_an_update_may_change_an_exponent(device, tmp_path):
    def powers(exponent):
        net = Builder()
        y = net("Pow", net.input("x", 1), net.constant(np.float32(exponent)))
        return net.save(tmp_path / "net.onnx", y=y)

    with vigil.load(powers(3), device=device) as model:
        assert model([-4]) == -64
        model.update(powers(2.5))
        assert model([4]) == pytest.approx(32)
