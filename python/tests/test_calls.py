from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import vigil
from handler import MIXED

X = np.arange(12, dtype=np.float32)


def test_a_call_returns_an_array_or_fills_out(runtime):
    scale = runtime["Scale"]
    assert scale(X).dtype == np.float32
    assert (scale(X) == 3 * X).all()
    out = np.zeros(12, np.float32)
    assert scale(X, out=out) is out
    assert (out == 3 * X).all()
    assert (scale(out, out=out) == 9 * X).all()
    assert runtime.stats().requests == 4


def test_the_state_starts_as_declared(runtime):
    assert [runtime["Count"](step) for step in (1, np.int16(2))] == [101, 103]


@pytest.mark.parametrize(
    "given",
    [
        list(range(12)),
        X.astype("f8"),
        X.astype(">f4"),
        X[None],
        np.repeat(X, 2)[::2],
        X[::-1].copy()[::-1],
    ],
)
def test_other_dtypes_and_strides_are_converted(runtime, given):
    assert (runtime["Scale"](given) == 3 * X).all()
    assert (runtime["Scale"].map([given, given]) == 3 * X).all()


@pytest.mark.parametrize(
    ("name", "given", "error", "text"),
    [
        ("Scale", X[:11], ValueError, "shape"),
        ("Scale", X.reshape(3, 4), ValueError, "shape"),
        ("Scale", 1.0, ValueError, "shape"),
        ("Scale", X + 0j, TypeError, "complex"),
        ("Scale", X.astype("f8") * 1e300, OverflowError, "cannot hold"),
        ("Scale", np.ma.masked_less(X, 2), ValueError, "masked"),
        ("Count", 70000, OverflowError, "cannot hold"),
        ("Count", 2**70, OverflowError, "cannot hold"),
        ("Count", 1.5, TypeError, "float64"),
        ("Mixed", {"flag": True}, TypeError, "inner"),
        ("Copy", np.zeros((), [("from", "u8", 2), ("to", "u8", 2)]), TypeError, "view of float32"),
    ],
)
def test_what_would_change_its_meaning_is_refused(runtime, name, given, error, text):
    with pytest.raises(error, match=text):
        runtime[name](given)
    assert runtime.stats().requests == 0


def test_records_go_by_the_names_of_their_fields(runtime):
    mixed = runtime["Mixed"]
    pair = [[0, 0, 0], [5, 0, 0]]
    packed = np.array([(True, (2**40, pair))] * 2, MIXED)
    aligned = packed.astype(mixed.request_dtype)
    as_dict = {"inner": {"pair": pair, "big": 2**40}, "flag": True}
    for given in (
        packed[0],
        aligned[1],
        packed[["inner", "flag"]][0],
        (True, (2**40, pair)),
        as_dict,
    ):
        assert mixed(given).item() == (False, 2**40 + 6)
    for batch in (packed, aligned, [as_dict] * 2):
        assert mixed.map(batch)["sum"].tolist() == [2**40 + 6] * 2
    out = np.zeros(1, [("flag", "?"), ("sum", "i8")])
    assert mixed(as_dict, out=out)["sum"] == 2**40 + 6


def test_out_is_checked_before_anything_is_sent(runtime):
    read_only = np.zeros(12, "f4")
    read_only.flags.writeable = False
    for out in (read_only, np.zeros(11, "f4"), np.zeros(12, "f8"), [0] * 12):
        with pytest.raises((TypeError, ValueError), match="out"):
            runtime["Scale"](X, out=out)
    assert runtime.stats().requests == 0
    wide = np.zeros(24, "f4")
    runtime["Scale"](X, out=wide[::2])
    assert (wide[::2] == 3 * X).all() and not wide[1::2].any()


def test_a_failure_has_its_code_and_leaves_out_alone(runtime):
    out = np.full((1000, 12), 9, "f4")
    with pytest.raises(vigil.Failed) as failure:
        runtime["Scale"](X - 4, out=out[0])
    assert (failure.value.code, failure.value.index) == (-4, None)
    batch = np.ones((1000, 12), "f4")
    batch[[700, 900], 0] = -2, -3
    with pytest.raises(vigil.Failed) as failure:
        runtime["Scale"].map(batch, out=out)
    assert (failure.value.code, failure.value.index) == (-2, 700)
    assert (out == 9).all()


@pytest.mark.parametrize("count", [0, 1, 20_000])
def test_map_answers_in_order(runtime, count):
    batch = np.random.default_rng(1).random((count, 12), "f4")
    assert np.array_equal(runtime["Scale"].map(batch), 3 * batch)
    assert runtime["Count"].map(1 for _ in range(count)).tolist() == list(range(101, 101 + count))


def test_threads_share_a_request(runtime):
    with ThreadPoolExecutor(8) as pool:
        counts = list(pool.map(runtime["Count"], [1] * 2000))
    assert sorted(counts) == list(range(101, 2101))


def test_a_timeout_and_a_stop_raise_their_own_exceptions(runtime):
    with pytest.raises(vigil.TimedOut):
        runtime["Hang"](0, timeout=0.01)
    with pytest.raises(vigil.TimedOut):
        runtime["Scale"].map([X, X], timeout=0.01)
    runtime.stop()
    for call in (runtime["Count"], lambda step: runtime["Count"].map([step, step])):
        with pytest.raises(vigil.Stopped):
            call(1)


def test_a_long_wait_lets_other_threads_run(program, device):
    gate = vigil.mapped(2, "i4", device=device)
    one_channel = program.start(device, vigil.Options(channels=1), factor=3, weights=None)
    with one_channel as runtime, ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(runtime["Wait"], gate, timeout=20)
        while gate[1] == 0 and not waiting.done():
            pass
        with pytest.raises(vigil.Full):
            runtime["Count"](1, timeout=0.01)
        gate[0] = 1
        assert waiting.result() == 7


def test_members_are_set_by_name(program, device):
    rows = [[0, 10, 0], [0, 0, 0]]
    with program.start(device, weights=X, offsets=[1, 2, 3], range=rows) as runtime:
        assert (runtime["Scale"](X) == 3 * X + [1, 2, 3] * 4 + 10).all()


@pytest.mark.parametrize(
    ("given", "error", "text"),
    [
        ({}, TypeError, "needs a tensor for the view weights"),
        ({"weights": None, "facter": 1}, TypeError, "no member 'facter', only .*factor"),
        ({"weights": None, "offsets": [1, 2]}, ValueError, "shape"),
        ({"weights": None, "range": np.zeros((3, 2), int)}, ValueError, "shape"),
        ({"weights": None, "pointer": X}, TypeError, "make it a number, a vigil::view"),
        ({"weights": X.astype("f8")}, TypeError, "view of float32"),
        ({"weights": None, "options": vigil.Options(depth=3)}, vigil.Error, "power of two"),
        ({"weights": None, "options": vigil.Options(channels=-1)}, vigil.Error, "channels cannot"),
    ],
)
def test_a_wrong_start_names_the_cause(program, device, given, error, text):
    with pytest.raises(error, match=text):
        program.start(device, **given)


def test_a_hold_keeps_one_lease(runtime):
    with runtime.hold_lease():
        before = runtime.stats().handovers
        runtime["Count"].map(np.ones(50_000, "i2"))
        assert runtime.stats().handovers <= before + 1
