"""The SMs that a new runtime finds, and the kernel for where its cluster finds no room."""

import subprocess
import sys

import pytest
import vigil
from vigil import _native, jit, program
from vigil.contexts import creating_context

COUNTER = """struct Counter {
  static constexpr unsigned grid_blocks = %d;
  struct block_state { char bytes[%d]; };
  __device__ void operator()(vigil::grid team, const Count&, int& out, block_state&) const {
    if (team.rank() == 0) out = grid_blocks;
  }
};"""


def compile_counter(device, blocks=4, state_bytes=16):
    source = COUNTER % (blocks, state_bytes)
    return vigil.compile(source, handler="Counter", requests={"Count": ("i4", "i4")}, device=device)


def lacks_fallback(image):
    return _native.Image(image, "").lacks_fallback


def test_the_fallback_is_compiled_once_it_is_needed(monkeypatch, tmp_path):
    """GPU 0 is a stand-in here, on which no cluster finds room."""
    monkeypatch.setenv("VIGIL_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(program, "ordinal_of", int)
    monkeypatch.setattr(_native, "architecture", lambda _: 90)
    monkeypatch.setattr(program, "Runtime", lambda started, *_: started)

    def start(image, *_):
        if image.lacks_fallback:
            raise _native.NoRoomForCluster
        return "started"

    monkeypatch.setattr(_native.Image, "start", start)
    first, second, third = (compile_counter(0) for _ in range(3))
    partial = first._built["sm_90"]
    assert lacks_fallback(partial)
    assert first.start(0) == "started"

    monkeypatch.delattr(jit.Nvrtc, "compile")
    second.save(tmp_path / "image")
    whole = (tmp_path / "image").read_bytes()
    assert not lacks_fallback(whole)
    assert len(partial) < len(whole) - 10_000
    assert third.start(0) == "started"
    assert compile_counter(0)._built["sm_90"] == whole


def test_an_image_for_a_named_architecture_has_its_fallback():
    assert not lacks_fallback(compile_counter("sm_90", blocks=2)._built["sm_90"])


def test_a_cluster_that_is_too_large_gets_the_fallbacks_advice(gpu):
    with pytest.raises(vigil.Error, match="bytes of shared memory") as error:
        compile_counter(gpu, state_bytes=_native.chip(gpu)[1]).start(gpu)
    assert not isinstance(error.value, _native.NoRoomForCluster)


def test_a_grid_of_the_free_sms_starts_and_a_larger_one_does_not(gpu):
    source = "struct A { __device__ void operator()(vigil::grid, const Ask&, int&) const {} };"
    any_size = vigil.compile(source, handler="A", requests={"Ask": ("i4", "i4")}, device=gpu)

    def start(blocks):
        """One of the blocks polls."""
        return any_size.start(gpu, vigil.Options(grid_blocks=blocks - 1, own_sms=True))

    before = _native.free_sms(gpu)
    with start(5):
        assert _native.free_sms(gpu) == before - 5
        with pytest.raises(vigil.Error, match="needs the room of"):
            start(before - 4)
        with start(before - 5) as runtime:
            assert _native.free_sms(gpu) == 0
            runtime["Ask"](0)
    assert _native.free_sms(gpu) == before


def test_the_fallback_serves_in_a_context_without_clusters(gpu):
    from cuda.bindings import driver

    def checked(result):
        assert result[0] == driver.CUresult.CUDA_SUCCESS
        return result[1] if len(result) > 1 else None

    counter = compile_counter(gpu, blocks=8)
    whole = checked(
        driver.cuDeviceGetDevResource(gpu, driver.CUdevResourceType.CU_DEV_RESOURCE_TYPE_SM)
    )
    ignore_coscheduling = 1
    parts = checked(driver.cuDevSmResourceSplitByCount(1, whole, ignore_coscheduling, 10))
    description = checked(driver.cuDevResourceGenerateDesc(parts, 1))
    flags = driver.CUgreenCtxCreate_flags.CU_GREEN_CTX_DEFAULT_STREAM
    green = checked(driver.cuGreenCtxCreate(description, gpu, flags))
    checked(driver.cuCtxPushCurrent(checked(driver.cuCtxFromGreenCtx(green))))
    try:
        with counter.start(gpu, vigil.Options(own_sms=True)) as runtime:
            assert runtime["Count"](0) == 8
    finally:
        driver.cuCtxPopCurrent()
    if any(map(lacks_fallback, counter._built.values())):
        pytest.skip("the cluster found room even there")


def test_a_context_is_created_beside_other_work_and_not_by_counting_sms(gpu):
    script = """if True:
        from cuda.bindings import driver
        from vigil import _native
        from vigil.contexts import creating_context
        assert _native.free_sms(0) == _native.chip(0)[0]
        assert not driver.cuDevicePrimaryCtxGetState(0)[2]
        with creating_context(0):
            pass
        assert driver.cuDevicePrimaryCtxGetState(0)[2]
    """
    subprocess.run([sys.executable, "-c", script], check=True, timeout=60)


def test_only_a_gpu_without_a_current_context_gets_one(monkeypatch):
    created = []
    monkeypatch.setattr(_native, "has_context", lambda ordinal: ordinal == 1)
    monkeypatch.setattr(_native, "create_primary_context", created.append)
    for ordinal in vigil.options.HOST, 0, 1:
        with creating_context(ordinal):
            pass
    assert created == [0]
