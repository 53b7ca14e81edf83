import ctypes
import gc
import time
import weakref

import ml_dtypes
import numpy as np
import pytest
import vigil

X = np.arange(12, dtype=np.float32)


def test_mapped_arrays_are_read_and_written_in_place(runtime, device):
    source, target = (vigil.mapped((3, 1000), device=device) for _ in range(2))
    views = runtime.view(source), runtime.view(target, writable=True)
    for step, request in enumerate([(source, target), views]):
        source[...] = step
        assert runtime["Copy"](request) is None
        assert (target == step + 1).all()
    runtime["Copy"].map([(np.full(4, 5, "f4"), target[0]), (X, target[1])])
    assert (target[0, 3], target[1, 11]) == (6, 12)


def test_what_cannot_be_written_in_place_is_refused(runtime, device):
    target = vigil.mapped(24, device=device)
    read_only = target[:]
    read_only.flags.writeable = False
    for given, text in [
        (target[::2], "contiguous"),
        (read_only, "read-?only"),
        (runtime.view(target), "writable"),
    ]:
        with pytest.raises(ValueError, match=text):
            runtime["Copy"]((X, given))


def test_a_tensor_lives_for_as_long_as_the_kernel_may_touch_it(program, device):
    weights, gate = vigil.mapped(12, device=device), vigil.mapped(2, "i4", device=device)
    alive = [weakref.ref(weights), weakref.ref(gate)]
    runtime = program.start(device, weights=weights)
    with pytest.raises(vigil.TimedOut):
        runtime["Wait"](gate, timeout=0.01)
    del weights, gate
    gc.collect()
    assert all(ref() is not None for ref in alive)
    runtime.stop()
    gc.collect()
    assert all(ref() is None for ref in alive)


def test_ordinary_memory_is_copied_or_refused(runtime, gpu):
    with pytest.raises(ValueError, match="ordinary host memory"):
        runtime["Copy"]((X, X.copy()))


def test_pytorch_tensors_are_awaited_and_kept(program, gpu):
    torch = pytest.importorskip("torch")
    weights = torch.zeros(12, device="cuda")
    weights += 1
    with torch.cuda.stream(torch.cuda.Stream()):
        weights.record_stream(torch.cuda.current_stream())
        torch.cuda.synchronize()
        with program.start(gpu, weights=torch.nn.Parameter(weights * 5)) as runtime:
            junk = [torch.full((12,), -1.0, device="cuda") for _ in range(8)]
            torch.cuda._sleep(200_000_000)
            weights += 1
            target = torch.zeros(12, device="cuda")
            runtime["Copy"]((weights, target))
            assert target.tolist() == [3] * 12
            assert (runtime["Scale"](X) == 2 * X + 5).all() and junk
            pinned = torch.zeros(12).pin_memory()
            runtime["Copy"]((torch.ones(12), pinned))
            assert pinned.tolist() == [2] * 12
            with pytest.raises(ValueError, match="contiguous"):
                runtime["Copy"]((weights[::2], target))


def test_cupy_arrays_are_views(program, gpu):
    cupy = pytest.importorskip("cupy")
    target = cupy.zeros(12, "f4")
    with program.start(gpu, weights=cupy.asarray(X)[:]) as runtime:
        runtime["Copy"]((cupy.asarray(X)[4:], target[1:]))
        assert (runtime["Scale"](X) == 3 * X).all()
    assert target.tolist() == [0, *range(5, 13), 0, 0, 0]


def test_jax_arrays_are_views(program, gpu, monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jnp = pytest.importorskip("jax.numpy")
    with program.start(gpu, weights=jnp.asarray(X) * 2) as runtime:
        assert (runtime["Scale"](X) == 4 * X).all()
        with pytest.raises(ValueError, match="immutable"):
            runtime["Copy"]((X, jnp.zeros(12)))


def test_the_tensor_of_a_request_that_timed_out_is_released_once_it_has_run(runtime, device):
    gate = vigil.mapped(2, "i4", device=device)
    tensor = gate[:]
    alive = weakref.ref(tensor)
    with pytest.raises(vigil.TimedOut):
        runtime["Wait"](tensor, timeout=0.01)
    del tensor
    time.sleep(0.05)
    gc.collect()
    assert alive() is not None
    gate[0] = 1
    deadline = time.monotonic() + 20
    while alive() is not None:
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_a_view_takes_only_its_own_numbers(device):
    source = """#include <cuda_bf16.h>
    struct Reader {
      vigil::view<const __nv_bfloat16> brains;
      vigil::view<const float2> pairs;
      vigil::view<const std::array<int, 2>> rows;
      vigil::view<const vigil::dense_vector<float, 3>> padded;
      __device__ void operator()(vigil::solo, const Read&, float& out) const {
        out = float(brains[1]) + pairs[1].y + rows[0][1];
      }
    };"""
    program = vigil.compile(
        source, handler="Reader", requests={"Read": ("i4", "f4")}, device=device
    )
    right = {"brains": X.astype(ml_dtypes.bfloat16), "pairs": X, "rows": X.astype("i4")}
    right["padded"] = X.view("u1")
    for pairs in X, X.view("c8"), X.view("f4,f4"):
        with program.start(device, **right | {"pairs": pairs}) as runtime:
            assert runtime["Read"](0) == 5
    for name, dtype in (
        ("brains", "f4"),
        ("brains", "f2"),
        ("brains", "u2"),
        ("pairs", "f8"),
        ("rows", "f4"),
        ("rows", "f4,f4"),
        ("padded", "f4"),
    ):
        with pytest.raises(TypeError, match=f"{name} is a view of"):
            program.start(device, **right | {name: X.astype(dtype)})


@pytest.mark.parametrize(
    ("offset", "value", "text"), [(0, 2, "major version"), (24, 2, "a copy"), (54, 4, "packs")]
)
def test_what_dlpack_says_of_a_tensor_is_heeded(runtime, offset, value, text):
    class Producer:
        """Changes one byte of a `DLManagedTensorVersioned`."""

        __dlpack_device__ = X.__dlpack_device__

        def __dlpack__(self, **arguments):
            capsule = X.__dlpack__(**arguments)
            signature = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
            address = signature(("PyCapsule_GetPointer", ctypes.pythonapi))(
                capsule, b"dltensor_versioned"
            )
            ctypes.c_uint8.from_address(address + offset).value = value
            return capsule

    with pytest.raises(ValueError, match=text):
        runtime.view(Producer())


def test_a_copy_to_pinned_memory_is_awaited(runtime, gpu):
    torch = pytest.importorskip("torch")
    source, target = torch.ones(12, device="cuda"), vigil.mapped(12)
    for as_numpy in False, True:
        pinned = torch.zeros(12).pin_memory()
        with torch.cuda.stream(torch.cuda.Stream()):
            torch.cuda._sleep(200_000_000)
            pinned.copy_(source, non_blocking=True)
            runtime["Copy"]((pinned.numpy() if as_numpy else pinned, target))
        assert (target == 2).all()


def test_a_pytorch_tensor_of_bfloat16_is_named_so(runtime, gpu):
    torch = pytest.importorskip("torch")
    assert runtime.view(torch.ones(4, dtype=torch.bfloat16, device="cuda")).number == "bfloat16"
