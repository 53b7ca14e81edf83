"""Calls models whose handlers are written by hand, so that only the calling side is tested."""

import os
import signal
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import vigil
from ml_dtypes import bfloat16
from vigil.models import calls
from vigil.models.messages import Port, Signature
from vigil.options import ordinal_of

STREAMS = 8
LARGE = 5001
NUMBERS = ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8"]


def port(name, dtype, *shape):
    return Port(name, shape, np.dtype(dtype))


def echo(*ports, has_streams=False):
    return Signature(list(ports), list(ports), has_streams)


SIGNATURES = {
    "One": echo(port("x", "f2", 1, 7)),
    "Several": echo(port("x", "f2", 3), port("y", "f2", 2, 3), port("n", "i8"), port("e", "f4", 0)),
    "Scalars": echo(*(port(code, code) for code in NUMBERS)),
    "Brain": echo(port("x", bfloat16, 3)),
    "Brains": echo(port("n", "i2", 1), port("x", bfloat16, 3)),
    "Nothing": Signature([], [], False),
    "Counter": Signature([], [port("count", "i4")], True),
    "Tick": echo(port("x", "f2", 3), port("code", "i4"), has_streams=True),
    "Large": echo(port("x", "f2", 2, LARGE), port("code", "i4"), has_streams=True),
    "LargeInput": Signature(
        [port("n", "u1"), port("x", "f4", LARGE)], [port("last", "f4")], has_streams=False
    ),
    "LargeOutput": Signature([port("n", "u1", 1)], [port("y", "u1", 1 << 20)], has_streams=False),
}

SOURCE = """
struct Steps {
  vigil::view<int> gate;
  struct stream_state { int count; };

  template <class Request>
  __device__ static const unsigned char* bytes(const Request& request) {
    return reinterpret_cast<const unsigned char*>(&request);
  }
  __device__ static void copy(void* to, const unsigned char* from, size_t count) {
    for (size_t i = 0; i < count; ++i) static_cast<unsigned char*>(to)[i] = from[i];
  }
  __device__ void await_gate(vigil::solo team) const {
    for (volatile int* closed = gate.data(); *closed && !team.stop_requested();) {}
  }

  OVERLOADS
};
"""


def overload(name, signature):
    """It finds the ports by their offsets, as generated code does."""
    inputs, outputs = signature.packed_inputs, signature.packed_outputs
    source = "in.inputs.data()" if inputs.view_bytes else "bytes(in)"
    target = "in.outputs.data()" if outputs.view_bytes else "(unsigned char*)&out"
    match name:
        case "Nothing":
            body = ""
        case "Counter":
            body = "out[0] = ++own.count;"
        case "LargeInput":
            body = f"copy(&out, from + {inputs.offsets[1]} + 4 * from[0], 4);"
        case "LargeOutput":
            body = f"for (auto& item : in.outputs) item = from[{inputs.offsets[0]}];"
        case _:
            places = zip(signature.inputs, inputs.offsets, outputs.offsets, strict=True)
            body = "".join(f"copy(to + {o}, from + {i}, {p.bytes});" for p, i, o in places)
    if name in ("Tick", "Large"):
        body += f"""
            int code = 0;
            copy(&code, from + {inputs.offsets[1]}, 4);
            if (code < 0) team.fail(code);
            code += 100 * in.stream;
            copy(to + {outputs.offsets[1]}, bytes(code), 4);"""
    if name == "Tick":
        body += f"for (int i = 6; i < 16; ++i) if (from[{inputs.offsets[0]} + i]) team.fail(1);"
    state = ", stream_state& own" if signature.has_streams else ""
    return f"""
      __device__ void operator()(vigil::solo team, const {name}& in,
                                 {name}::response& out{state}) const {{
        await_gate(team);
        [[maybe_unused]] const unsigned char* from = {source};
        [[maybe_unused]] unsigned char* to = {target};
        {body}
      }}"""


@pytest.fixture(scope="module")
def steps(device):
    overloads = "".join(overload(*each) for each in SIGNATURES.items())
    # These handlers have no grid, and so no first block.
    requests = {
        name: signature.step._replace(first_block_replies=False)
        for name, signature in SIGNATURES.items()
    }
    source = SOURCE.replace("OVERLOADS", overloads)
    return vigil.compile(source, handler="Steps", requests=requests, device=device)


@pytest.fixture
def gate(device):
    """Handlers wait while its item is not zero."""
    return vigil.mapped(1, "i4", device=device)


@pytest.fixture
def runtime(steps, device, gate):
    with steps.start(device, vigil.Options(streams=STREAMS, wait="yield"), gate=gate) as started:
        yield started


@pytest.fixture
def load(runtime, device):
    def load(name, has_state=False):
        kind = list(SIGNATURES).index(name)
        return calls.ModelCalls(runtime, SIGNATURES[name], ordinal_of(device), has_state, kind)

    return load


@pytest.fixture
def buffers(monkeypatch):
    """Weak references to all mapped buffers that models allocate."""
    allocated = []

    def mapped(*arguments, **keywords):
        buffer = vigil.mapped(*arguments, **keywords)
        allocated.append(weakref.ref(buffer))
        return buffer

    monkeypatch.setattr(calls, "mapped", mapped)
    return allocated


def natively(function, *arguments, **keywords):
    """Returns its result, and fails if it has run any Python."""
    entered = []
    sys.setprofile(lambda frame, event, _: event == "call" and entered.append(frame.f_code))
    try:
        result = function(*arguments, **keywords)
    finally:
        sys.setprofile(None)
    assert entered == []
    return result


def assert_same(results, expected):
    assert type(results) is tuple
    for result, wanted in zip(results, expected, strict=True):
        assert type(result) is np.ndarray
        np.testing.assert_array_equal(result, wanted, strict=True)


def numbers(dtype, *shape):
    return (np.arange(np.prod(shape, dtype=int)) % 2039).astype(dtype).reshape(shape)


def several(*batch):
    return [numbers(each.dtype, *batch, *each.shape) + 1 for each in SIGNATURES["Several"].inputs]


def test_one_input_gives_one_array(load):
    model, x = load("One"), numbers("f2", 1, 7)
    assert (model.request_dtype, model.response_dtype) == (np.dtype(("f2", (1, 7))),) * 2
    for given in x, x[0], x.astype("f4").reshape(7, 1):
        assert_same((natively(model, given),), [x])
    out = np.zeros(7, "f2")
    assert natively(model, x, out=out, timeout=1) is out
    strided = np.zeros(14, "f2")[::2]
    assert model(x.tolist(), out=strided) is strided
    assert_same((out, strided), [x[0], x[0]])

    xs = numbers("f2", 301, 1, 7)
    assert_same((natively(model.map, xs), natively(model.map, -xs.astype("f4"))), [xs, -xs])
    assert_same((model.map(iter(xs)), model.map([])), [xs, xs[:0]])
    for outs in np.zeros_like(xs), np.zeros((7, 1, 301), "f2").T:
        assert model.map(xs, out=outs) is outs
        assert_same((outs,), [xs])
    with pytest.raises(ValueError, match="out must have the shape"):
        model.map(xs, out=np.zeros_like(xs[1:]))


def test_several_outputs_are_a_tuple(load):
    model = load("Several")
    x, y, n, empty = inputs = [np.asarray(each) for each in several()]
    assert_same(natively(model, *inputs), inputs)
    assert_same(natively(model, x.astype("f4"), y.astype("f4")[None], 1, empty), inputs)
    assert_same(model(x.tolist(), np.asfortranarray(y), [True], []), inputs)
    batches = several(300)
    assert_same(natively(model.map, *batches), batches)
    assert_same(model.map(*(batch.tolist() for batch in batches)), batches)
    assert model.request_dtype["input_1"].shape == (2, 3)


def test_what_does_not_fit_is_refused_by_its_name(load, runtime):
    model = load("Several", has_state=True)
    x, y, n, empty = several()
    xs, ys, ns, empties = several(5)
    for call, error, text in [
        (lambda: model(x, y.T, n, empty), ValueError, "the input 'y' must have the shape"),
        (lambda: model(x, y, 1.0, empty), TypeError, "the input 'n' is int64"),
        (lambda: model(x, y.astype("f4") * 1e5, n, empty), OverflowError, "the input 'y'"),
        (lambda: model(x, y), TypeError, r"\['x', 'y', 'n', 'e'\].*keeps its state itself"),
        (lambda: model(x, y, n, empty, out=x), TypeError, "a model with one output"),
        (lambda: model(x, y, n, empty, stream=0), TypeError, "load the model with streams="),
        (lambda: model.map(xs, ys, ns, empties, streams=range(5)), TypeError, "with streams="),
        (lambda: model.map(xs, ys, ns, empties, out=xs), TypeError, "a model with one output"),
        (
            lambda: model.map(xs, ys[:4], ns, empties),
            ValueError,
            "5 requests, but 4 of the input 'y'",
        ),
        (lambda: model.map(xs, ys, 7, empties), TypeError, "a batch of the input 'n'"),
        (lambda: model.map(xs), TypeError, "takes the inputs"),
    ]:
        with pytest.raises(error, match=text):
            call()
    for place in 0, -1:
        floats = xs.astype("f4")
        floats.flat[place] = 65520
        with pytest.raises(OverflowError, match="the input 'x'"):
            model.map(floats, ys, ns, empties)
    assert runtime.stats().requests == 0


def test_numbers_are_taken_natively_if_they_fit(load):
    model = load("Scalars")
    ones = [np.ones((), code) for code in NUMBERS]
    assert_same(natively(model, *(one[()] for one in ones)), ones)
    for one in 1, True, np.int16(1):
        assert_same(natively(model, *[one] * 9, np.float16(1), one, one), ones)
    assert natively(model, *ones[:10], 0.1, 0.1)[10:] == (np.float32(0.1), 0.1)

    def with_only(code, value):
        index = NUMBERS.index(code)
        return model(*ones[:index], value, *ones[index + 1 :])[index]

    for code in NUMBERS[1:9]:
        limits = np.iinfo(code)
        for value in limits.min, limits.max:
            assert with_only(code, value) == value
        for value in limits.min - 1, limits.max + 1:
            with pytest.raises(OverflowError, match=f"the input '{code}'"):
                with_only(code, value)
    for code, value in ("?", 2), ("f4", 1e39), ("f2", 70000), ("u1", np.int8(-1)):
        with pytest.raises(OverflowError):
            with_only(code, value)


def test_bfloat16_travels_as_float32(load):
    model, x = load("Brain"), np.array([1.5, -3e38, 257], "f4")
    rounded = x.astype(bfloat16)
    for given in x, rounded:
        assert_same((model(given), model.map(given[None])), [rounded, rounded[None]])
    assert model(x, out=(out := np.zeros(3, bfloat16))) is out
    assert_same((out, *load("Brains")(3, x)), [rounded, np.array([3], "i2"), rounded])
    with pytest.raises(OverflowError, match="the input 'x' is bfloat16"):
        model(np.full(3, np.finfo("f4").max))


def test_a_model_may_have_no_inputs_or_outputs(load):
    assert natively(load("Nothing")) is None
    with pytest.raises(TypeError, match="takes the inputs"):
        load("Nothing").map()
    counter = load("Counter")
    assert counter.map(streams=[1, 2, 1]).tolist() == [1, 1, 2]
    assert counter(stream=1) == 3


@pytest.mark.parametrize("name", ["Tick", "Large"])
def test_a_call_names_its_stream(load, name):
    model, x = load(name), numbers("f2", *SIGNATURES[name].inputs[0].shape)
    for stream in 3, np.uint8(3):
        assert_same(natively(model, x, 7, stream=stream), [x, np.array(307, "i4")])
    for stream in STREAMS, -1, 2**32, -(2**32), 2**64, np.uint64(2**63):
        with pytest.raises(vigil.NoSuchStream):
            model(x, 0, stream=stream)
    for keywords in {}, {"stream": None}, {"streams": [0]}:
        with pytest.raises(TypeError, match="a call needs stream="):
            model(x, 0, **keywords)
    with pytest.raises(TypeError, match="a stream is an integer"):
        model(x, 0, stream=1.0)


@pytest.mark.parametrize("name", ["Tick", "Large"])
def test_map_names_a_stream_for_each_request(load, name):
    model, xs = load(name), numbers("f2", 40, *SIGNATURES[name].inputs[0].shape)
    codes, ids = numbers("i4", 40), np.arange(40) % STREAMS
    expected = [xs, (codes + 100 * ids).astype("i4")]
    arrays = [ids.astype(code) for code in [*NUMBERS[1:9], ">i4"]]
    for streams in ids.tolist(), tuple(ids), np.repeat(ids, 2)[::2], *arrays:
        assert_same(natively(model.map, xs, codes, streams=streams), expected)
    for streams in range(8), range(7, 0, -3), range(5, 6), range(0):
        count = len(streams)
        answers = natively(model.map, xs[:count], 0 * codes[:count], streams=streams)
        assert answers[1].tolist() == [100 * stream for stream in streams]
    with pytest.raises(vigil.NoSuchStream) as raised:
        model.map(xs[:3], codes[:3], streams=range(-1, 2))
    assert raised.value.answered.tolist() == [False, True, True]
    for streams, error, text in [
        (None, TypeError, "map needs streams="),
        (3, TypeError, "a list, a range or an array"),
        (ids[1:], ValueError, "39 numbers, but the batch has 40"),
        (ids * 1.0, TypeError, "a stream is an integer"),
    ]:
        with pytest.raises(error, match=text):
            model.map(xs, codes, streams=streams)


@pytest.mark.parametrize("name", ["Tick", "Large"])
def test_a_failure_in_map_keeps_the_other_answers(load, name):
    model, xs = load(name), numbers("f2", 40, *SIGNATURES[name].inputs[0].shape) + 1
    codes, ids = numbers("i4", 40), np.zeros(40, "i8")
    codes[30], ids[2] = -5, 2**32
    with pytest.raises(vigil.NoSuchStream) as raised:
        model.map(xs, codes, streams=ids)
    assert raised.value.index == 2
    assert np.flatnonzero(~raised.value.answered).tolist() == [2, 30]
    xs[[2, 30]], codes[[2, 30]] = 0, 0
    assert_same(raised.value.responses, [xs, codes])


def test_only_one_side_may_be_large(load):
    model, xs = load("LargeInput"), numbers("f4", 20, LARGE)
    assert natively(model, 9, xs[1]) == xs[1, 9]
    assert_same((model.map(range(20), xs),), [xs.diagonal()])
    model, out = load("LargeOutput"), np.zeros(1 << 20, "u1")
    assert natively(model, 7, out=out) is out
    assert (out == 7).all()
    assert (model.map(numbers("u1", 3)) == numbers("u1", 3, 1)).all()


def test_concurrent_callers_have_buffers_of_their_own(load, buffers):
    model = load("Large")

    def run(stream):
        xs = np.full((20, 2, LARGE), stream, "f2")
        for _ in range(5):
            assert (model(xs[0], 0, stream=stream)[0] == stream).all()
            assert (model.map(xs, [0] * 20, streams=[stream] * 20)[0] == stream).all()

    allocated = len(buffers)
    run(0)
    assert 0 < allocated == len(buffers)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(run, range(4)))


@pytest.mark.parametrize("how", ["call", "map", "interrupt"])
def test_a_buffer_is_not_used_again_while_its_request_may_run(load, gate, buffers, how):
    model, xs = load("Large"), np.ones((2, 2, LARGE), "f2")
    kept = len(buffers)
    gate[0] = 1
    if how == "interrupt":
        threading.Timer(0.02, os.kill, (os.getpid(), signal.SIGINT)).start()
        with pytest.raises(KeyboardInterrupt):
            model(xs[0], 0, stream=0)
    else:
        with pytest.raises(vigil.TimedOut):
            if how == "map":
                model.map(xs, [0, 0], streams=[0, 1], timeout=0.001)
            else:
                model(xs[0], 0, stream=0, timeout=0.001)
    for _ in range(kept):
        with pytest.raises(vigil.TimedOut):
            model(2 * xs[0], 0, stream=0, timeout=0.001)
    given_up = 2 if how == "map" else 1
    assert [each().view("f2")[0] for each in buffers] == [1] * given_up + [2] * kept

    gate[0] = 0
    while sum(each() is not None for each in buffers) > kept:
        assert (model(3 * xs[0], 0, stream=0)[0] == 3).all()
        assert model._runtime.stats()[0] < 1000


def test_a_stopped_model_leaves_its_buffers_alone(load, runtime, buffers):
    model = load("LargeInput")
    runtime.stop()
    with pytest.raises(vigil.Stopped):
        model(1, np.ones(LARGE, "f4"))
    with pytest.raises(vigil.Stopped):
        model.map([1], np.ones((1, LARGE), "f4"))
    assert not any(each().any() for each in buffers)
    del model
    assert not any(each() is not None for each in buffers)
