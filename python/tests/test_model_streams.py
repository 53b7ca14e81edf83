"""One model with a state for each of many streams."""

import networks
import numpy as np
import pytest
import vigil
from random_graphs import random_graph
from vigil.models import reference, trials
from vigil.models.frontend.reading import Binding, bind, open_model


def gru(path, units):
    net = networks.Builder()
    weights = [net.weights(1, 3 * units, terms, terms=terms) for terms in (8, units)]
    given = net.input("x", 1, 1, 8), *weights, "", "", net.input("h", 1, 1, units)
    _, h = net("GRU", *given, outputs=2, hidden_size=units, linear_before_reset=1)
    net.save(path, y=net.dense(net.reshape(h, 1, units), units, 3), next=h)
    return {"h": "next"}


def plain_cell(path):
    """Its next state is also what a matrix multiplies."""
    net = networks.Builder()
    h = net("Tanh", net("Add", net.input("x", 1, 256), net.input("h", 1, 256)))
    net.save(path, y=net.dense(h, 256, 256), next=h)
    return {"h": "next"}


@pytest.mark.parametrize(
    ("make", "streams"),
    [(plain_cell, 4), (lambda path: gru(path, 200), 20), (lambda path: random_graph(path, 7), 20)],
)
def test_each_stream_answers_as_if_it_were_alone(device, tmp_path, make, streams):
    state = make(path := tmp_path / "net.onnx")
    bound = bind(open_model(path), Binding.of(None, None, state))
    inputs = trials.random_inputs(bound, 150, -1, 1)
    ids = np.random.default_rng(1).integers(streams, size=len(inputs))
    with vigil.load(path, device=device, state=state, streams=streams, blocks=4) as model:
        together = reference.as_list(
            model.map(*map(np.array, zip(*inputs, strict=True)), streams=ids)
        )
        model.reset()
        for stream in 0, streams - 1:
            own = np.flatnonzero(ids == stream)
            alone = [reference.as_list(model(*inputs[i], stream=stream)) for i in own]
            wanted = reference.answers_of(bound, [inputs[i] for i in own])
            assert reference.difference(alone, wanted) < 1e-4
            assert reference.difference(alone, [[one[i] for one in together] for i in own]) == 0


def test_a_streams_state_can_be_read_written_and_reset(device, tmp_path):
    path, x = networks.counter(tmp_path / "net.onnx"), np.ones(8, "f4")
    with vigil.load(path, device=device, state={"s": "next"}, streams=3) as model:
        first, second, third = (model(x, stream=2) for _ in range(3))
        assert np.array_equal(model.get_state(2)["s"], third) and not model.get_state(1)["s"].any()
        model.set_state({"s": first}, stream=0)
        model.reset(2)
        assert np.array_equal(model.map([x, x, x], streams=[0, 2, 0]), [second, first, third])
        for stream in 3, -1, 1 << 40:
            with pytest.raises(vigil.NoSuchStream, match="is not from 0 to 2"):
                model.get_state(stream)
            with pytest.raises(vigil.NoSuchStream, match="is not from 0 to 2"):
                model(x, stream=stream)
        with pytest.raises(TypeError, match="name one with stream="):
            model.get_state()
        with pytest.raises(TypeError, match=r"the state's inputs \['s'\]"):
            model.set_state({"next": x}, 0)
        with pytest.raises(ValueError, match="the state 's' must have the shape"):
            model.set_state({"s": np.ones(9)}, 0)
    with pytest.raises(ValueError, match="streams is for a model with state="):
        vigil.load(path, device=device, streams=3)


@pytest.mark.parametrize("streams", [None, 2])
def test_a_large_cache_is_updated_in_place_unless_an_index_is_wrong(device, tmp_path, streams):
    net = networks.Builder()
    place = net("Cast", net.input("place", 1, 1), to=7)
    cache = net("ScatterND", net.input("cache", 100, 64), place, net.input("row", 1, 64))
    path = net.save(tmp_path / "net.onnx", y=net("ReduceSum", cache), next=cache)
    own = {"stream": 1} if streams else {}
    with vigil.load(
        path, device=device, state={"cache": "next"}, streams=streams, blocks=2
    ) as model:
        totals = [model([place], np.full(64, place + 1), **own).item() for place in (3, 99, 3)]
        assert totals == [256, 6656, 6656]
        with pytest.raises(vigil.Failed, match="an index .* is out of range"):
            model([100], np.ones(64), **own)
        kept = model.get_state(**own)["cache"]
        assert kept[[3, 99], 63].tolist() == [4, 100] and kept.sum() == 6656
