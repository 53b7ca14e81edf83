import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
import vigil


@pytest.mark.parametrize("call", ['runtime["Hang"](0)', 'runtime["Hang"].map([0] * 999)'])
def test_ctrl_c_ends_a_wait(run_script, call):
    script = f"""
        runtime = start(timeout=float("inf"))
        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            with runtime:
                {call}
        except KeyboardInterrupt:
            print("interrupted")
    """
    assert run_script(script) == "interrupted\n"


def test_a_process_exits_with_runtimes_and_threads_in_calls(run_script):
    script = """
        def call(request):
            while True:
                try:
                    request(0, timeout=0.003)
                except vigil.Error:
                    pass
        runtime = start()
        for name in ["Hang", "Count"] * 3:
            threading.Thread(target=call, args=(runtime[name],), daemon=True).start()
        time.sleep(0.2)
        print(start()["Count"](1))
    """
    assert run_script(script) == "101\n"


def test_a_child_of_fork_is_refused_and_the_parent_goes_on(run_script):
    script = """
        import warnings
        warnings.simplefilter("ignore")
        with start() as runtime:
            if os.fork() == 0:
                try:
                    runtime["Count"](1)
                except vigil.Stopped:
                    sys.exit(7)
            print(os.waitstatus_to_exitcode(os.wait()[1]), runtime["Count"](1))
    """
    assert run_script(script) == "7 101\n"


def test_a_fault_names_the_request(run_script):
    script = """
        try:
            with start() as runtime:
                runtime["Crash"](0)
        except vigil.Faulted as fault:
            print(fault)
    """
    assert "Crash" in run_script(script)


def test_a_program_with_its_own_library_shares_the_process(run_script, build):
    script = f"""
        import ctypes
        plug_in = ctypes.CDLL({str(build / "tests/libplug_in_1.so")!r}, os.RTLD_GLOBAL)
        with start() as runtime:
            print(plug_in.plug_in_answer(device != "host", 4), runtime["Count"](1))
        print(hasattr(ctypes.CDLL(vigil._native.__file__), "vigil_start"))
    """
    assert run_script(script) == "5 101\nFalse\n"


def test_the_manuals_examples_run(tmp_path):
    manual = (Path(__file__).parents[2] / "docs/3-reference/python.md").read_text()
    examples = re.findall(r"```python\n(.*?)```", manual, re.DOTALL)
    (tmp_path / "examples.py").write_text("\n".join(examples))
    output = subprocess.check_output([sys.executable, tmp_path / "examples.py"], text=True)
    assert output.startswith("[ 0.  3. 12. 27.]\n")


def test_the_benchmark_writes_results_that_compare_reads(device, tmp_path, build):
    results = tmp_path / "results.json"
    command = ["-m", "vigil", "bench", "--rounds=1", f"--device={device}", "--json", results]
    subprocess.run([sys.executable, *command], check=True)
    rows = json.loads(results.read_text())["results"]
    assert (rows[0]["scenario"], rows[0]["method"]) == ("python", "vigil")
    assert 0 < rows[0]["min_us"] <= rows[0]["p50_us"] <= rows[0]["max_us"]
    subprocess.run([build / "bench/vigil-bench", "compare", results, results], check=True)


def test_compiling_for_a_named_architecture_leaves_cuda_to_a_child_of_fork(run_script, gpu):
    script = f"""
        import warnings
        warnings.simplefilter("ignore")
        source = "struct A {{ __device__ void operator()(vigil::solo, const R&, int& out) const "
        source += "{{ out = 9; }} }};"
        target = "sm_{vigil._native.architecture(gpu)}"
        program = vigil.compile(source, handler="A", requests={{"R": ("i4", "i4")}}, device=target)
        if os.fork() == 0:
            sys.exit(int(program.start(0)["R"](0)))
        print(os.waitstatus_to_exitcode(os.wait()[1]))
    """
    assert run_script(script) == "9\n"


def test_a_limit_on_locked_memory_is_named_as_the_cause(run_script, program, tmp_path):
    program.save(tmp_path / "image")
    script = f"""
        import ctypes, resource
        program = vigil.load_image({str(tmp_path / "image")!r})
        resource.setrlimit(resource.RLIMIT_MEMLOCK, (4 << 20, 4 << 20))
        libc = ctypes.CDLL(None)
        # Root would have no limit, so this drops every capability.
        libc.capset((ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)())
        assert libc.mlockall(2) == 0
        try:
            program.start(device, weights=None)
        except vigil.Error as problem:
            print(problem)
    """
    assert "ulimit -l" in run_script(script)


def test_advice_names_the_options_as_python_has_them(program, device):
    with pytest.raises(vigil.Error, match="Options.channels is 256; .* at most 32"):
        program.start(device, vigil.Options(channels=256), weights=None)
