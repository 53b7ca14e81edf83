import json
import re
import subprocess
from pathlib import Path

import networks
import numpy as np
import pytest
from vigil.__main__ import main
from vigil.models import commands
from vigil.models.frontend import reading

TESTS = Path(__file__).parent


@pytest.fixture
def run(device, capsys):
    def run(*arguments, status=0):
        ending = main([*map(str, arguments), f"--device={device}"])
        printed = "".join(capsys.readouterr())
        assert ending == status, printed
        return printed

    return run


@pytest.fixture
def build_and_run(device, build, tmp_path):
    def run(*sources):
        architecture = "sm_90" if device == "host" else "native"
        compiler = ["nvcc", "-std=c++20", "--expt-relaxed-constexpr", f"-arch={architecture}"]
        folders = sources[-1].parent, TESTS.parents[1] / "include", TESTS.parents[1] / "device"
        library = ["-Xlinker", build / "src/libvigil.so", "-Xlinker", f"-rpath={build}/src"]
        flags = [*(f"-I{folder}" for folder in folders), *library, "-o", tmp_path / "app"]
        subprocess.run([*compiler, *sources, *flags], check=True)
        output = subprocess.check_output([tmp_path / "app", str(device)], cwd=sources[-1].parent)
        return [float(word) for word in output.split()]

    return run


def test_check_and_bench(run, tmp_path):
    path = networks.counter(tmp_path / "net.onnx")
    printed = run("check", path, "--state=s=next", "--steps=50")
    assert "after the reply" in printed and re.search(r"takes 2 SMs.* about \d\.\d µs", printed)
    (link := tmp_path / "link.json").symlink_to("out.json")
    assert "onnxruntime, net.onnx" in run(
        "bench", path, "--state=s=next", "--rounds=1", "--json", link
    )
    assert json.loads((tmp_path / "out.json").read_text())["schema"] == 1


def test_check_and_bench_take_streams_and_outputs(run, tmp_path):
    net = networks.Builder()
    total = net("Add", net.input("x", 1, 8), net.input("s", 1, 8))
    path = net.save(tmp_path / "net.onnx", y=net("Abs", total), z=net("Neg", total), next=total)
    given = path, "--state=s=next", "--streams=5", "--output=z"
    printed = run("check", *given, "--steps=5")
    assert "output 'z'" in printed and "'y'" not in printed
    assert "a tick of 5 streams" in run("bench", *given, "--rounds=1")


def test_check_does_not_share_a_mistake_in_reading(run, tmp_path, monkeypatch):
    def misread(path):
        file = reading.open_model(path)
        file.proto.graph.node[1].op_type = "Abs"
        return file

    monkeypatch.setattr(commands, "open_model", misread)
    path = networks.mlp(tmp_path / "net.onnx", [8, 8, 2])
    assert "too much" in run("check", path, "--steps=5", status=1)


def test_check_tries_several_scales_or_the_users_inputs(run, tmp_path):
    net = networks.Builder()
    power = net("Pow", net.input("x", 1, 8), net.constant(np.float32(4)))
    path = net.save(tmp_path / "net.onnx", y=net.dense(power, 8, 2))
    command = "check", path, "--precision=fp16", "--steps=5"
    assert "try --precision fp32" in run(*command, status=1)

    inputs = tmp_path / "inputs.npz"
    for arrays, status, text in [
        ({"x": np.ones(8)}, 0, "'inputs.npz'"),
        ({"x": np.ones((3, 1, 8)) * [[[1]], [[2]], [[30]]]}, 1, "NaNs differ"),
        ({"arr_0": np.ones(8)}, 2, "inputs are ['x']"),
        ({"x": np.ones((3, 9))}, 2, "give it (1, 8), with or without"),
    ]:
        np.savez(inputs, **arrays)
        assert text in run(*command, "--inputs", inputs, status=status)
    assert "not an .npz file" in run(*command, "--inputs", path, status=2)


def test_check_allows_for_a_model_that_amplifies_rounding(run, tmp_path):
    net = networks.Builder()
    path = net.save(tmp_path / "net.onnx", y=net("Sin", net.dense(net.input("x", 1, 64), 64, 8)))
    assert "last bits move" in run("check", path, "--steps=20")


@pytest.mark.parametrize(("is_live", "allowed"), [(True, "2e-02"), (False, "1e-04")])
def test_check_allows_a_step_of_a_quantised_activation(run, tmp_path, is_live, allowed):
    net = networks.Builder()
    x, scale = net.input("x", 1, 8), net.constant(np.float32(1 / 64))
    steps = net("QuantizeLinear", x if is_live else net.weights(1, 8), scale)
    path = net.save(tmp_path / "net.onnx", y=net("Add", x, net("DequantizeLinear", steps, scale)))
    assert f"{allowed} is allowed" in run("check", path, "--steps=5", "--max-batch=1")


def test_check_allows_for_onnx_runtimes_own_error_in_tiny_outputs(run, tmp_path):
    net = networks.Builder()
    y = net("Sigmoid", net("Sub", net.input("x", 1, 8), net.constant(np.float32(9))))
    assert "too much" not in run("check", net.save(tmp_path / "net.onnx", y=y), "--steps=20")


def test_an_exported_model_keeps_and_checks_its_weights(run, build_and_run, tmp_path):
    def far_weights(name, seed, activation):
        """It has too many factors to keep on the chip, so it goes on reading them."""
        net = networks.Builder(seed)
        terms = net("Mul", net(activation, net.input("x", 1, 8)), net.weights(10_000, 8))
        path = net.save(tmp_path / "net.onnx", y=net("ReduceMax", terms, axes=[0]))
        run("export", path, tmp_path, f"--name={name}")
        return networks.by_onnx_runtime(path, x=np.ones((1, 8), "f4"))[0][0, 3]

    first, second = far_weights("model", 1, "Abs"), far_weights("retrained", 2, "Abs")
    far_weights("other", 1, "Relu")
    answers = build_and_run(TESTS / "exported.cpp", tmp_path / "model.cu")
    assert answers == pytest.approx([first, second, second], 1e-5)


def test_a_model_that_an_earlier_release_exported_still_runs(build_and_run):
    folder = TESTS / "earlier_export"
    assert build_and_run(folder / "main.cpp", folder / "counter.cu") == pytest.approx(
        [1.6407939195632935, 1.1140475273132324], 1e-5
    )
