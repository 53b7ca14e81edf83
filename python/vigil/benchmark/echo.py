"""The scenario `python`: each method adds one to twelve words, from NumPy to NumPy."""

import os
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from importlib.util import find_spec
from time import perf_counter_ns
from unittest import mock

import numpy as np

from ..dtypes import Messages
from ..options import HOST, Device, ordinal_of
from ..program import Program, compile
from .measure import Method, Result, Sample, check, contest, pause, summarise

WORDS = np.arange(12, dtype=np.int32)
ABOUT = {"scenario": "python", "payload_bytes": WORDS.nbytes}

SOURCE = """
struct Adder {
  __device__ void operator()(vigil::solo, const AddOne& request, AddOne::response& out) const {
    for (int i = 0; i < 12; ++i) out[i] = request.value[i] + 1;
  }
};
"""

KERNEL = """
extern "C" __global__ void add_one(const int* in, int* out) {
  out[threadIdx.x] = in[threadIdx.x] + 1;
}
"""


def compile_adder(device: Device) -> Program:
    words = np.dtype((WORDS.dtype, WORDS.shape))
    return compile(
        SOURCE,
        handler="Adder",
        requests={"AddOne": Messages(words, words, reply_only=True)},
        device=device,
    )


@contextmanager
def with_vigil(program: Program, device: Device, how: str) -> Iterator[Sample]:
    with program.start(device) as runtime:
        add_one = runtime["AddOne"]
        out = np.zeros_like(WORDS)

        def into_out(seed: int) -> int:
            words = WORDS + seed
            pause()
            began = perf_counter_ns()
            add_one(words, out=out)
            ended = perf_counter_ns()
            check(np.array_equal(out, words + 1))
            return ended - began

        def into_new_array(seed: int) -> int:
            words = WORDS + seed
            pause()
            began = perf_counter_ns()
            answer = add_one(words)
            ended = perf_counter_ns()
            check(np.array_equal(answer, words + 1))
            return ended - began

        def in_cpp(seed: int) -> int:
            words = WORDS + seed
            pause()
            took = add_one._caller.time_call(add_one, words, out)
            check(np.array_equal(out, words + 1))
            return took

        yield {"vigil": into_out, "vigil-new-array": into_new_array, "vigil-c++": in_cpp}[how]


@contextmanager
def with_cupy(gpu: int) -> Iterator[Sample]:
    import cupy
    import cupyx

    with cupy.cuda.Device(gpu), cupy.cuda.Stream(non_blocking=True) as stream:
        kernel = cupy.RawKernel(KERNEL, "add_one")
        staged, answered = (cupyx.zeros_pinned(WORDS.shape, WORDS.dtype) for _ in range(2))
        pointers = np.uintp(staged.ctypes.data), np.uintp(answered.ctypes.data)
        out = np.zeros_like(WORDS)
        kernel.compile()

        def sample(seed: int) -> int:
            words = WORDS + seed
            pause()
            began = perf_counter_ns()
            staged[...] = words
            kernel((1,), (12,), pointers)
            stream.synchronize()
            out[...] = answered
            ended = perf_counter_ns()
            check(np.array_equal(out, words + 1))
            return ended - began

        yield sample


class AsDeviceArray:
    """Lets PyTorch's kernels work on pinned memory in place, which is faster than copying."""

    def __init__(self, address: int) -> None:
        self.__cuda_array_interface__ = {
            "version": 2,
            "shape": WORDS.shape,
            "typestr": WORDS.dtype.str,
            "data": (address, False),
        }


@contextmanager
def with_torch_graph(gpu: int) -> Iterator[Sample]:
    import torch

    with torch.cuda.device(gpu), torch.cuda.stream(stream := torch.cuda.Stream()):
        pinned = [torch.zeros(12, dtype=torch.int32).pin_memory() for _ in range(2)]
        staged, answered = (tensor.numpy() for tensor in pinned)
        source, target = (
            torch.as_tensor(AsDeviceArray(tensor.data_ptr()), device=f"cuda:{gpu}")
            for tensor in pinned
        )
        out = np.zeros_like(WORDS)
        torch.add(source, 1, out=target)
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            torch.add(source, 1, out=target)

        def sample(seed: int) -> int:
            words = WORDS + seed
            pause()
            began = perf_counter_ns()
            staged[...] = words
            graph.replay()
            stream.synchronize()
            out[...] = answered
            ended = perf_counter_ns()
            check(np.array_equal(out, words + 1))
            return ended - began

        yield sample


@contextmanager
def beside_busy_thread(method: Method) -> Iterator[Sample]:
    stop = threading.Event()

    def spin() -> None:
        while not stop.is_set():
            pass

    with method() as sample:
        busy = threading.Thread(target=spin)
        busy.start()
        try:
            yield sample
        finally:
            stop.set()
            busy.join()


def time_compiles(device: Device) -> list[Result]:
    results = []
    with tempfile.TemporaryDirectory() as empty, mock.patch.dict(os.environ, VIGIL_CACHE_DIR=empty):
        for condition in ("first", "from the cache"):
            began = perf_counter_ns()
            compile_adder(device)
            figures = summarise([[perf_counter_ns() - began]])
            results.append(
                {"method": "compile", "clients": 1, "condition": condition, **ABOUT, **figures}
            )
    return results


def run(device: Device, rounds: int) -> list[Result]:
    compiles = time_compiles(device)
    program = compile_adder(device)
    methods: dict[str, Method] = {
        how: partial(with_vigil, program, device, how)
        for how in ("vigil", "vigil-new-array", "vigil-c++")
    }
    if (gpu := ordinal_of(device)) != HOST:
        if find_spec("cupy"):
            methods["cupy"] = partial(with_cupy, gpu)
        if find_spec("torch") and __import__("torch").cuda.is_available():
            methods["torch-graph"] = partial(with_torch_graph, gpu)
    busy = {"vigil": partial(beside_busy_thread, methods["vigil"])}
    return [
        *contest(methods, rounds, **ABOUT),
        *contest(busy, rounds, **ABOUT, condition="beside a busy thread"),
        *compiles,
    ]
