"""Batches, streams, replicas and `latest_only`."""

import pickle
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import stream_handler
import vigil
from stream_handler import STATE, STREAM, WEIGHTS

STREAMS = 40
X = np.random.default_rng(2).integers(-2, 3, (1000, 64)).astype("f2")
Y = X.astype("f4") @ WEIGHTS.T @ WEIGHTS.T
"""What a tick with that row of `X` and a gain of one adds to its stream's sums."""


@pytest.fixture(scope="module")
def streams(device):
    return stream_handler.compile_for(device)


def start(program, device, gate=None, **options):
    options = vigil.Options(**{"streams": STREAMS, **options})
    return program.start(device, options, weights=WEIGHTS, gate=gate)


@pytest.fixture
def served(streams, device):
    with start(streams, device) as started:
        yield started


def ticks_for(runtime, streams):
    ticks = np.zeros(len(streams), runtime["Tick"].request_dtype)
    ticks["stream"], ticks["x"], ticks["gain"] = streams, X[: len(streams)], 1
    return ticks


@pytest.mark.parametrize("replicas", [1, 2])
def test_each_stream_sums_its_own_requests_in_order(streams, device, replicas):
    with start(streams, device, replicas=replicas) as runtime:
        chosen = np.random.default_rng(3).integers(0, STREAMS, len(X))
        sums = runtime["Tick"].map(ticks_for(runtime, chosen))
        for stream in range(STREAMS):
            assert np.array_equal(sums[chosen == stream], Y[chosen == stream].cumsum(0))
        assert np.array_equal(runtime["Tick"]((chosen[-1], X[0], 2)), sums[-1] + 2 * Y[0])
        assert runtime.stats().replicas == (1 if device == "host" else replicas)


def test_a_handler_without_batches_has_no_replicas(runtime):
    assert runtime.stats().replicas == 0


@pytest.mark.parametrize("as_fields", [False, True])
def test_map_runs_no_python_for_each_request(served, as_fields):
    def calls_for(count):
        ticks = ticks_for(served, np.arange(count) % STREAMS)
        given = {name: ticks[name].copy() for name in ticks.dtype.names} if as_fields else ticks
        events = []
        sys.setprofile(lambda frame, event, argument: events.append(event))
        try:
            served["Tick"].map(given)
        finally:
            sys.setprofile(None)
        return len(events)

    calls_for(2)  # This fills the caches of `isinstance`.
    assert calls_for(1000) < calls_for(10) + 100


def test_a_stream_out_of_range_fails_alone(served):
    with pytest.raises(vigil.NoSuchStream, match="the request is not below Options.streams"):
        served["Tick"]((STREAMS, X[0], 1))
    with pytest.raises(OverflowError, match="Tick.stream"):
        served["Tick"]((-1, X[0], 1))
    ticks = ticks_for(served, [0, STREAMS, 2, 3, 4])
    ticks["gain"][3] = -5
    with pytest.raises(vigil.NoSuchStream, match="request 1 ") as raised:
        served["Tick"].map(ticks)
    failure = pickle.loads(pickle.dumps(raised.value))
    assert isinstance(failure, vigil.Failed) and failure.index == 1
    assert failure.answered.tolist() == [True, False, True, False, True]
    assert np.array_equal(failure.responses, Y[:5] * failure.answered[:, None])


def test_a_map_with_views_keeps_the_responses_before_a_failure(device):
    source = """struct Counter {
      __device__ void operator()(vigil::solo, const Count& count, int& out) const {
        out = count.items.size();
      }
    };"""
    requests = {"Count": ([STREAM, ("items", vigil.view("f4"))], "i4")}
    program = vigil.compile(source, handler="Counter", requests=requests, device=device)
    runtime = program.start(device, vigil.Options(streams=2))
    with runtime, pytest.raises(vigil.NoSuchStream) as raised:
        runtime["Count"].map([(stream, Y[0]) for stream in (1, 2, 0)])
    assert raised.value.answered.tolist() == [True, False, False]
    assert raised.value.responses.tolist() == [64, 0, 0]


def test_one_stream_is_read_written_and_reset(served):
    assert list(served) == ["Tick", "Frame"]
    served["Tick"]((7, X[0], 1))
    served["Frame"]((7, 0))
    saved = served.read_stream(7)
    assert served.read_stream(8)["frames"] == 100
    assert saved["frames"] == 101 and np.array_equal(saved["sums"], Y[0])
    served.write_stream(8, saved)
    served.write_stream(9, {"frames": 5, "sums": Y[2]})
    served.reset_stream(7)
    assert served.read_stream(7)["frames"] == 100
    sums = served["Tick"].map(ticks_for(served, [7, 8, 9]))
    assert np.array_equal(sums, [Y[0], Y[0] + Y[1], 2 * Y[2]])
    for reach in (served.read_stream, served.reset_stream, lambda i: served.write_stream(i, saved)):
        with pytest.raises(vigil.NoSuchStream):
            reach(STREAMS)
    with pytest.raises(ValueError, match="state.sums must have the shape"):
        served.write_stream(0, (1, [2]))


def test_a_write_that_timed_out_keeps_its_own_value(streams, device):
    gate = vigil.mapped(1, "i4", device=device)
    gate[0] = 1
    with start(streams, device, gate, channels=1) as runtime:
        # A GPU cannot allocate while a handler is held up, so both buffers are made beforehand.
        with runtime._states._buffers.lend(), runtime._states._buffers.lend():
            gate[0] = 0
        with pytest.raises(vigil.TimedOut):
            runtime["Frame"]((0, 0), timeout=0.01)
        for stream in (1, 2):
            with pytest.raises(vigil.TimedOut):
                runtime.write_stream(stream, (stream, Y[0]), timeout=0.01)
        gate[0] = 1
        assert [runtime.read_stream(stream)["frames"] for stream in (1, 2)] == [1, 2]


def test_a_plain_handler_has_streams_and_a_state_larger_than_a_message(device):
    source = """struct Total {
      struct stream_state { double sums[5000]; };
      __device__ void operator()(vigil::solo, const Next&, double& out, stream_state& own) const {
        out = ++own.sums[4999];
      }
    };"""
    requests = {"Next": (vigil.stream_id, "f8")}
    program = vigil.compile(
        source, handler="Total", requests=requests, stream_state=("f8", 5000), device=device
    )
    with program.start(device, vigil.Options(streams=3)) as runtime:
        runtime.write_stream(2, np.arange(5000))
        assert runtime["Next"].map([0, 2, 0]).tolist() == [1, 5000, 2]
        assert runtime.read_stream(2).tolist() == [*range(4999), 5000]


def test_a_saved_image_remembers_its_streams(streams, device, tmp_path):
    streams.save(tmp_path / "image")
    with start(vigil.load_image(tmp_path / "image"), device) as runtime:
        assert np.array_equal(runtime["Tick"]((3, X[0], 1)), Y[0])
        assert np.array_equal(runtime.read_stream(3)["sums"], Y[0])
    with pytest.raises(TypeError, match="has 260 bytes, but the dtype stream_state 4"):
        vigil.load_image(tmp_path / "image", stream_state="f4")


def test_an_image_from_cmake_needs_the_dtype_of_its_state(build, device):
    path = build / "tests/streams_image.vigil"
    requests = dict.fromkeys(["Add", "Frame"], ([STREAM, ("value", "i4")], "i4"))
    with pytest.raises(TypeError, match="in stream_state"):
        vigil.load_image(path, requests=requests)
    program = vigil.load_image(path, requests=requests, stream_state="i4")
    with program.start(device, vigil.Options(streams=2), gate=None) as runtime:
        assert runtime["Add"]((1, 5)) == runtime.read_stream(1) == 105


def test_a_state_cannot_be_reached_without_its_dtype(runtime):
    with pytest.raises(TypeError, match="pass its dtype as stream_state"):
        runtime.reset_stream(0)


@pytest.mark.parametrize(("last", "error"), [(99, vigil.Skipped), (-3, vigil.Failed)])
def test_map_keeps_the_answers_of_requests_that_were_not_skipped(streams, device, last, error):
    gate = vigil.mapped(1, "i4", device=device)
    frames = {"stream": np.arange(100) % 2, "number": np.array([*range(99), last])}
    with start(streams, device, gate) as runtime, ThreadPoolExecutor(1) as pool:
        mapping = pool.submit(runtime["Frame"].map, frames, timeout=60)
        while runtime.stats().requests < 100 and not mapping.done():
            time.sleep(0.001)
        gate[0] = 1
        with pytest.raises(error) as raised:
            mapping.result()
        answered = raised.value.answered
        assert answered[98] and answered[99] == (last >= 0) and not answered[:98].all()
        assert np.array_equal(raised.value.responses, (frames["number"] + 1) * answered)
        assert runtime.read_stream(0)["frames"] == 100 + answered[::2].sum()


@pytest.mark.parametrize(
    ("options", "text"),
    [
        ({"streams": None}, "so set Options.streams"),
        ({"streams": 65537}, "Options.streams is 65537"),
        ({"streams": -1}, "streams cannot be -1"),
        ({"replicas": 33}, "Options.replicas is 33"),
    ],
)
def test_a_wrong_option_is_named_as_in_python(streams, device, options, text):
    with pytest.raises(vigil.Error, match=text):
        start(streams, device, **options)


@pytest.mark.parametrize("target", ["sm_75", "sm_90", "sm_120"])
def test_batches_compile_for_each_kind_of_gpu(target):
    stream_handler.compile_for(target)


@pytest.mark.parametrize("target", ["host", "sm_90"])
def test_a_plain_array_given_to_each_names_the_remedy(target):
    source = """struct Reader {
      static constexpr unsigned grid_blocks = 1, max_batch = 2;
      __device__ void operator()(vigil::grid, vigil::batch<Read> reads) const {
        reads.response(0) = reads.each(&Read::x)[0][0];
      }
    };"""
    plain = vigil.Messages([("id", "u4"), ("x", "f4", 64)], "f4")
    with pytest.raises(vigil.CompileError, match=r"as vigil.dense_vector\(item, size\)"):
        vigil.compile(source, handler="Reader", requests={"Read": plain}, device=target)


def test_a_dense_vector_is_laid_out_as_in_cpp(device):
    source = """struct Copier {
      __device__ void operator()(vigil::solo, const Copy& copy, Copy::response& out) const {
        out.first = copy.first;
        out.vector = copy.pair[1].vector;
        out.last = copy.last + copy.pair[1].after;
      }
    };"""
    vector = ("vector", vigil.dense_vector("f4", 3))
    request = [("first", "i1"), ("pair", [vector, ("after", "i2")], 2), ("last", "i2")]
    requests = {"Copy": (request, [("first", "i1"), vector, ("last", "i2")])}
    program = vigil.compile(source, handler="Copier", requests=requests, device=device)
    with program.start(device) as runtime:
        out = np.zeros(1, runtime["Copy"].response_dtype)
        runtime["Copy"].map([(1, [([0, 0, 0], 0), ([2, 3, 4], 5)], 6)], out=out)
    assert (out["first"], out["vector"].tolist(), out["last"]) == (1, [[2, 3, 4]], 11)


@pytest.mark.parametrize(
    ("request_dtype", "response", "state", "text"),
    [
        ([("x", "i4"), STREAM], "i4", None, "A.stream holds a stream_id, .* first field"),
        ([STREAM, ("other", vigil.stream_id)], "i4", None, "A.other holds a stream_id"),
        ([("inner", [STREAM])], "i4", None, "A.inner holds a stream_id"),
        ((vigil.stream_id, 2), "i4", None, "A holds a stream_id"),
        ("i4", [STREAM], None, "A::response.stream holds a stream_id"),
        ([STREAM], "i4", [STREAM], "stream_state.stream holds a stream_id"),
        ([STREAM], "i4", [*STATE.descr, ("items", vigil.view("f4"))], "stream_state holds a view"),
        (vigil.dense_vector("f4", 3), "i4", None, "needs padding"),
        ([("x", vigil.dense_vector("f4", 3), 2)], "i4", None, "A.x is an array of dense_vector"),
    ],
)
def test_a_dtype_in_the_wrong_place_is_refused(request_dtype, response, state, text):
    requests = {"A": (request_dtype, response)}
    with pytest.raises(TypeError, match=text):
        vigil.compile("struct H {};", handler="H", requests=requests, stream_state=state)
