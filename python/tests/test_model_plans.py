"""What the planner chooses, and that it starts."""

import networks
import numpy as np
import pytest
import vigil
from random_graphs import random_graph
from vigil.models.frontend.reading import Binding, bind, open_model
from vigil.models.passes.fitting import Chip
from vigil.models.passes.memory import Home
from vigil.models.plan import Choices, make_plan


def plan_of(path, state=None, **choices):
    return make_plan(bind(open_model(path), Binding.of(None, None, state)), Choices(**choices))


def heads(path, inputs, count):
    net = networks.Builder()
    x = net.input("x", 1, inputs)
    return net.save(path, **{f"y{i}": net("Tanh", net.dense(x, inputs, 16)) for i in range(count)})


def test_the_source_grows_with_the_nodes_and_not_with_their_sizes(tmp_path):
    def butterfly(stages):
        net, i = networks.Builder(), np.arange(1 << stages)
        x = net.input("x", 1, i.size)
        for bit in range(stages):
            other = net("Gather", x, net.constant(i ^ 1 << bit), axis=1)
            x = net("Add", net("Mul", x, net.weights(i.size)), other)
        return len(plan_of(net.save(tmp_path / "net.onnx", y=x), max_batch=1).source)

    def layers(count):
        return len(plan_of(networks.mlp(tmp_path / "net.onnx", [16] * count)).source)

    assert butterfly(12) < 2.2 * butterfly(6)
    assert layers(400) < 4.2 * layers(100)


def test_only_the_items_that_are_read_are_computed(tmp_path):
    net = networks.Builder()
    x = net.input("x", 1, 8, 200)
    for _ in range(2):
        x = net("Relu", net("Conv", x, net.weights(8, 8, 3), dilations=[4], pads=[8, 0]))
    last = net("Gather", x, net.constant(199), axis=2)
    stages = plan_of(net.save(tmp_path / "net.onnx", y=last)).placement.schedule.stages
    assert max(stage.size for stage in stages) == 8 * 3


@pytest.mark.parametrize("seed", range(12))
def test_nodes_that_live_at_the_same_time_never_share_memory(tmp_path, seed):
    state = random_graph(path := tmp_path / "net.onnx", seed)
    placement = plan_of(path, state, chip=Chip(2 + 3 * seed, 50_000)).placement
    lifetimes, places = placement.schedule.lifetimes, placement.fit.places
    owners = [
        one for one in lifetimes if one in places and places[one].home in (Home.CHIP, Home.DEVICE)
    ]
    assert len(owners) > 5 and placement.fit.block_bytes <= 50_000
    for i, first in enumerate(owners):
        for second in owners[:i]:
            a, b = lifetimes[first], lifetimes[second]
            assert (
                not places[first].overlaps(places[second]) or a.stop <= b.start or b.stop <= a.start
            )


def test_a_model_takes_only_the_sms_that_are_free(tmp_path):
    path = networks.mlp(tmp_path / "net.onnx", [512, 1024, 1024, 8])
    assert 32 <= plan_of(path).placement.fit.blocks <= 64
    assert plan_of(path, chip=Chip(30)).placement.fit.blocks < 30


def test_tensors_beyond_the_reach_of_an_offset_are_refused(tmp_path):
    net = networks.Builder()
    squares = [net("Mul", net.input("x", 8192, 1), net.weights(8192))]
    for _ in range(9):
        squares.append(net("Softmax", squares[-1]))
    path = net.save(tmp_path / "net.onnx", y=net("ReduceMax", net("Sum", *squares[::-1]), axes=[0]))
    with pytest.raises(vigil.ModelError, match="the limit is 2 GiB"):
        plan_of(path)


def test_the_size_of_the_inputs_counts(tmp_path):
    small, large = (plan_of(heads(tmp_path / "net.onnx", n, 1)).placement for n in (40, 4000))
    assert large.microseconds > small.microseconds + 4


def test_any_batch_of_a_large_layer_is_planned(tmp_path):
    for batch in 3, 4, 9:
        net = networks.Builder()
        y = net("ReduceMean", net.dense(net.input("x", batch, 800), 800, 1400), axes=[1])
        assert plan_of(net.save(tmp_path / "net.onnx", y=y)).signature.outputs[0].shape == (
            batch,
            1,
        )


def test_the_parts_compile_for_a_gpu_without_tf32(device, tmp_path):
    if device != "host":
        pytest.skip("it needs no GPU")
    net = networks.Builder()
    weights = [net.weights(1, 32, 8) for _ in range(2)]
    every = net("LSTM", net.input("x", 12, 1, 8), *weights, hidden_size=8)
    plan = plan_of(net.save(tmp_path / "net.onnx", y=net("Softmax", every)), max_batch=1)
    assert all(part in plan.source for part in ("multiply<", "recur<", "reduce_each<", "for_each<"))
    for target in "sm_75", "sm_90":
        vigil.compile(plan.source, handler="Network", requests=plan.requests, device=target)


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_a_plan_that_fills_its_blocks_starts(device, tmp_path, precision):
    """Resident weights take whatever room is left, so this leaves none to spare."""
    net = networks.Builder()
    x = net.input("x", 1, 3001)
    for _ in range(30):
        x = net("Add", x, net.weights(3001))
    outputs = {f"y{i}": net("Tanh", net.dense(x, 3001, 16)) for i in range(3)}
    path = net.save(tmp_path / "net.onnx", **outputs)
    with vigil.load(path, device=device, precision=precision) as model:
        assert model.plan.placement.fit.block_bytes > model.plan.choices.chip.shared_bytes - 12_100
        assert np.isfinite(model(np.zeros(3001))).all()


def test_models_of_several_megabytes_fit_together(gpu, tmp_path):
    path = networks.mlp(tmp_path / "net.onnx", [256, 768, 768, 8])
    x = np.ones(256, "f4")
    with vigil.load(path, max_batch=1) as first, vigil.load(path, max_batch=1) as second:
        np.testing.assert_allclose(first(x), second(x), 1e-4, 1e-5)
