"""PyTorch works in a process where a runtime is under checked traffic.

Usage: pytorch_test.py LIBRARY
"""

import ctypes
import sys
import time

SKIPPED = 4

try:
    import torch
except ImportError:
    print("skipped: PyTorch is not installed")
    sys.exit(SKIPPED)
if torch.cuda.device_count() == 0:
    print("skipped: there is no GPU")
    sys.exit(SKIPPED)

library = ctypes.CDLL(sys.argv[1])
library.traffic_worst_microseconds.restype = ctypes.c_double
library.traffic_increment.argtypes = (ctypes.c_void_p, ctypes.c_size_t)
library.traffic_increment.restype = ctypes.c_bool
library.traffic_finish.restype = ctypes.c_bool


def returns(name, times, call, prepare=lambda: None):
    library.traffic_worst_microseconds()
    longest = 0.0
    for _ in range(times):
        prepare()
        began = time.perf_counter()
        call()
        longest = max(longest, time.perf_counter() - began)
    time.sleep(0.02)  # A request that the call held up counts only once it has ended.
    worst = library.traffic_worst_microseconds()
    print(f"{name:<12} longest {longest * 1e3:8.2f} ms, worst request {worst:9.0f} us")


def first_use():
    layer = torch.nn.Conv2d(3, 8, 3, bias=False).cuda()
    layer(torch.ones(2, 3, 10, 10, device="cuda")).sum().backward()
    assert layer.weight.grad.eq(2 * 8 * 8).all().item()


def cache_a_block():
    torch.empty(1 << 24, device="cuda")


def view_a_tensor():
    words = torch.zeros(30_000_000, dtype=torch.int32, device="cuda")
    torch.cuda.synchronize()
    assert library.traffic_increment(words.data_ptr(), words.numel())
    assert words.sum().item() == 1000


library.traffic_start()
returns("first use", 1, first_use)
returns("synchronize", 20, torch.cuda.synchronize)
returns("empty_cache", 20, torch.cuda.empty_cache, cache_a_block)
view_a_tensor()
torch.cuda.empty_cache()
torch.cuda.memory._set_allocator_settings("expandable_segments:True")
view_a_tensor()
assert any(segment["is_expandable"] for segment in torch.cuda.memory_snapshot())
assert library.traffic_finish()
