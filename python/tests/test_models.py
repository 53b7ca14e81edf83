import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path

import networks
import numpy as np
import onnx
import pytest
import vigil
from vigil.models import reference, trials
from vigil.models.placement import Chip
from vigil.models.plan import make_plan
from vigil.models.reading import Binding, bind, open_model


def error_of(model, path, steps=20, **binding):
    bound = bind(
        open_model(path), Binding(**{"shapes": {}, "constants": {}, "state": {}} | binding)
    )
    return reference.compare(model, bound, trials.random_inputs(bound, steps))


@pytest.mark.parametrize("seed", range(8))
def test_random_networks_agree_with_onnx_runtime(device, tmp_path, seed, monkeypatch):
    if device != "host" and seed > 3:
        pytest.skip("the first four are enough here")
    if seed % 2:  # Shares every stage.
        monkeypatch.setattr("vigil.models.placement.CLUSTER_EXCHANGE", -1e-6)
        monkeypatch.setattr("vigil.models.placement.PER_CLUSTER_BLOCK", 0)
    state = networks.random_network(path := tmp_path / "net.onnx", seed)
    with vigil.load(path, device=device, state=state, blocks=3 if seed % 2 else None) as model:
        assert error_of(model, path, state=state) < 1e-4


def test_halves_are_a_choice(device, tmp_path):
    path = networks.mlp(tmp_path / "net.onnx", [192, 512, 512, 24])
    with vigil.load(path, device=device, precision="fp16") as model:
        assert model.plan.placement.in_registers
        assert 1e-5 < error_of(model, path, 5) < 2e-3
        assert model.request_dtype.base == np.float16


def test_floats_are_rounded_as_numpy_does(device):
    source = """struct Echo {
      __device__ void operator()(vigil::solo, const Seven& in, Seven::response& out) const {
        out = in.value;
      }
    };"""
    program = vigil.compile(
        source, handler="Echo", requests={"Seven": (("f2", 7), ("f2", 7))}, device=device
    )
    with program.start(device) as runtime:
        for last in 2049, 65519, 6e-8, np.inf:
            floats = np.array([0.1, -1 / 3, 2051, -0.0, 1e-5, 7, last], "f4")
            assert runtime["Seven"](floats).tobytes() == floats.astype("f2").tobytes()
        with pytest.raises(OverflowError):
            runtime["Seven"](np.array([0] * 6 + [65520], "f4"))


def test_a_deep_network_keeps_only_the_vectors_in_use(device, tmp_path):
    net = networks.Builder()
    layers = [net("Tile", net.input("x", 1, 1, 128), net.constant([1, 32, 1]))]
    for _ in range(12):
        sums = net("Conv", layers[-1], net.weights(32, 1, 3, terms=3), pads=[1, 1], group=32)
        layers.append(net("Tanh", sums))
    pooled = net("MaxPool", net("Add", layers[1], layers[-1]), kernel_shape=[16], strides=[16])
    with vigil.load(path := net.save(tmp_path / "net.onnx", y=pooled), device=device) as model:
        assert error_of(model, path, 3) < 1e-4


def test_a_loop_is_written_out(device, tmp_path):
    path = networks.looping_cell(tmp_path / "net.onnx", steps=3)
    with vigil.load(path, device=device) as model:
        assert error_of(model, path) < 1e-4
        batches = np.ones((5, 3, 8), "f4").cumsum(0), np.zeros((5, 8))
        for mapped, alone in zip(
            model.map(*batches), model(batches[0][4], batches[1][4]), strict=True
        ):
            assert np.array_equal(mapped[4], alone)
    with pytest.raises(vigil.ModelError, match="more than 16 steps"):
        vigil.load(networks.looping_cell(path, steps=17), device=device)


def test_silero_vad(device):
    if (package := find_spec("silero_vad")) is None:
        pytest.skip("needs pip install --no-deps silero-vad")
    path = Path(package.origin).parent / "data/silero_vad_16k_op15.onnx"
    binding = {
        "shapes": {"input": (1, 576)},
        "constants": {"sr": 16000},
        "state": {"state": "stateN"},
    }
    with vigil.load(path, device=device, **binding) as model:
        assert model.outputs == {"output": (1, 1)}
        assert error_of(model, path, 30 if device == "host" else 1000, **binding) < 1e-4


def test_state_is_kept_reset_and_survives_an_update(device, tmp_path):
    first, second = (networks.counter(tmp_path / f"{seed}.onnx", seed) for seed in (1, 2))
    untrained = onnx.load(first)
    del untrained.graph.node[0].input[2]  # As exporters do with a bias of zeros.
    onnx.save(untrained, first)
    x = np.ones(8, "f4")
    with vigil.load(first, device=device, state={"s": "next"}) as model:
        answers = [model(x) for _ in range(40)]
        assert not np.allclose(answers[0], answers[1])
        model.reset()
        with ThreadPoolExecutor(4) as pool:
            assert sorted(y.tolist() for y in pool.map(model, [x] * 40)) == sorted(
                y.tolist() for y in answers
            )
        model.update(second)
        weights, bias = map(onnx.numpy_helper.to_array, onnx.load(second).graph.initializer)
        assert np.allclose(model(x), x + np.tanh(answers[-1] @ weights.T + bias), atol=1e-5)
        with pytest.raises(vigil.ModelError, match="has 's'"):
            model.update(networks.mlp(tmp_path / "other.onnx", [8, 8]))
        with pytest.raises(ValueError, match="the input 'x' must have the shape"):
            model(np.ones(9))
        with pytest.raises(TypeError, match="keeps its state itself"):
            model(x, x)


def test_external_weights_and_hostile_names(device, tmp_path):
    net = networks.Builder(opset=9)
    name = '"; }\n#error \x1b'
    path = net.save(
        tmp_path / "net.onnx", **{name + "y": net.dense(net.input(name, "N", 40), 40, 40)}
    )
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="net.data")
    (cache := tmp_path / "snapshot").mkdir()
    for file in "net.onnx", "net.data":
        (cache / file).symlink_to(tmp_path / file)
    (tmp_path / "backup").hardlink_to(tmp_path / "net.data")
    with vigil.load(cache / "net.onnx", device=device) as model:
        assert "#error" not in model.plan.source
        assert error_of(model, path) < 1e-4
    (tmp_path / "only").mkdir()
    (tmp_path / "only/net.onnx").symlink_to(path)
    vigil.load(tmp_path / "only/net.onnx", device=device).close()
    (cache / "net.onnx").unlink()
    (cache / "net.onnx").write_bytes(path.read_bytes())
    with pytest.raises(vigil.ModelError, match="outside the model's folder"):
        vigil.load(cache / "net.onnx", device=device)
    (tmp_path / "net.data").write_bytes(bytes(100))
    with pytest.raises(vigil.ModelError, match="net.data is cut off"):
        vigil.load(path, device=device)
    (tmp_path / "net.data").unlink()
    with pytest.raises(vigil.ModelError, match="external weights"):
        vigil.load(path, device=device)


def test_what_cannot_be_served_is_refused_with_the_reason(tmp_path):
    def refusal(path, **arguments):
        with pytest.raises(vigil.ModelError) as refused:
            vigil.load(path, device="host", **arguments)
        return str(refused.value)

    path = networks.mlp(tmp_path / "net.onnx", [8, 600, 600, 4])
    assert "each needs 1,4" in refusal(path, blocks=1)
    assert "inputs are ['x']" in refusal(path, shapes={"input": (1, 8)})
    assert "is declared as [None, 8]" in refusal(path, shapes={"x": (1, 9)})
    assert "more blocks" in refusal(path, blocks=1)
    with pytest.raises(TypeError, match="give a dict"):
        vigil.load(path, device="host", state=["x"])
    whole = path.read_bytes()
    for data in (b"", b"PK\3\4", whole[:100], whole[: len(whole) // 2], whole[:-1]):
        path.write_bytes(data)
        assert "not an ONNX model, or is cut off" in refusal(path)

    for make, text in [
        (lambda net, x: net("Hardmax", x), "'node 0', of type 'Hardmax'"),
        (lambda net, x: net("MatMul", x, x), "neither side is constant"),
        (lambda net, x: net("Relu", x, alpha=0.1), "no attribute 'alpha'"),
        (lambda net, x: net("Cast", x, to=onnx.TensorProto.INT32), "casts to INT32"),
    ]:
        net = networks.Builder()
        assert text in refusal(net.save(path, y=make(net, net.input("x", 4, 4))))
    net = networks.Builder()
    assert "fix it in shapes=" in refusal(net.save(path, y=net.input("x", 1, "time")))


def test_trees_are_named_as_what_is_not_served(tmp_path):
    net = networks.Builder()
    y = net("TreeEnsembleRegressor", net.input("x", 1, 4), domain="ai.onnx.ml")
    proto = onnx.load(path := net.save(tmp_path / "net.onnx", y=y))
    proto.opset_import[0].CopyFrom(onnx.helper.make_opsetid("ai.onnx.ml", 3))
    onnx.save(proto, path)
    with pytest.raises(vigil.ModelError, match="'TreeEnsembleRegressor' node"):
        vigil.load(path, device="host")


@pytest.mark.parametrize(
    ("is_state", "text"), [(False, "limit is 16,384"), (True, "items, and 1 to")]
)
def test_a_model_far_over_the_limits_is_refused_before_it_takes_memory(tmp_path, is_state, text):
    net = networks.Builder()
    x = net.input("x", 1, 2, 160_000)
    y = net("GlobalMaxPool", net("Conv", x, net.weights(1, 2, 1024)))
    path = net.save(tmp_path / "net.onnx", y=y, next=x)
    tracemalloc.start()
    with pytest.raises(vigil.ModelError, match=text):
        vigil.load(path, device="host", state={"x": "next"} if is_state else None)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6


def test_a_batch_that_is_too_large_as_one_matrix_is_planned_without(tmp_path):
    net = networks.Builder()
    y = net("ReduceMean", net.dense(net.input("x", 4, 800), 800, 1400), axes=[1])
    model = bind(open_model(net.save(tmp_path / "net.onnx", y=y)), Binding({}, {}, {}))
    assert make_plan(model, Chip(), None, None).outputs[0].shape == (4, 1)


def test_advice_names_what_load_takes(gpu, tmp_path):
    path = networks.mlp(tmp_path / "net.onnx", [8, 8])
    with pytest.raises(ValueError, match="pass blocks="):
        vigil.load(path, options=vigil.Options(grid_blocks=2))
    alone = {"blocks": vigil._native.chip(gpu)[0] // 2, "options": vigil.Options(own_sms=True)}
    with (
        vigil.load(path, **alone),
        pytest.raises(vigil.Error, match=r"close\(\) one.*lower blocks=$"),
    ):
        vigil.load(path, **alone)
