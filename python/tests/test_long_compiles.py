import os
import pty
import signal
import subprocess
import sys
import termios
import time
from contextlib import suppress
from pathlib import Path

import pytest
import vigil
from vigil import progress

ECHO = """struct Echo {
  __device__ void operator()(vigil::solo, const Ask& ask, int& out) const { out = ask.value; }
};"""
ARGUMENTS = {"handler": "Echo", "requests": {"Ask": ("i4", "i4")}}


def eventually(condition):
    end = time.monotonic() + 20
    while not (result := condition()):
        assert time.monotonic() < end
        time.sleep(0.005)
    return result


def processes_with(folder, file="environ", text=""):
    """Those whose TMPDIR lies in the folder, and that have the text in that file of /proc."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            is_ours = f"TMPDIR={folder}".encode() in (process / "environ").read_bytes()
            if is_ours and text.encode() in (process / file).read_bytes():
                found.append(int(process.name))
    return found


def compilers_in(folder, target):
    if target == "host":
        return set(processes_with(folder, "cmdline", "-dumpbase"))
    # Until its exec, a child has its parent's maps, and suspending it would block the parent too.
    children = set(processes_with(folder, "cmdline", "nvrtc_call"))
    return children.intersection(processes_with(folder, "maps", "libnvrtc"))


@pytest.fixture
def start_endless_compile(tmp_path):
    """Returns a Python process whose compiler has been suspended, and so would never finish."""
    started = []

    def start(target):
        script = f"""if True:
            import signal, sys, vigil
            signal.signal(signal.SIGINT, signal.default_int_handler)
            try:
                vigil.compile({ECHO!r}, device={target!r}, **{ARGUMENTS})
            except KeyboardInterrupt:
                sys.exit(7)
        """
        folders = {"TMPDIR": str(tmp_path), "VIGIL_CACHE_DIR": str(tmp_path / "cache")}
        python = subprocess.Popen([sys.executable, "-c", script], env=os.environ | folders)
        started.append(python)
        compiler = eventually(lambda: compilers_in(tmp_path, target)).pop()
        os.kill(compiler, signal.SIGSTOP)
        # Linux would end a suspended process once no member of its group has a parent outside it.
        started.append(subprocess.Popen(["sleep", "100"], process_group=os.getpgid(compiler)))
        return python

    yield start
    for process in processes_with(tmp_path):
        os.kill(process, signal.SIGKILL)
    for child in started:
        child.kill()
        child.wait()


@pytest.mark.parametrize("target", ["host", "sm_90"])
def test_ctrl_c_ends_a_compile_and_leaves_nothing(start_endless_compile, tmp_path, target):
    python = start_endless_compile(target)
    python.send_signal(signal.SIGINT)
    assert python.wait(10) == 7
    eventually(lambda: not processes_with(tmp_path))
    assert list(tmp_path.iterdir()) == []


def test_nvrtc_does_not_outlive_a_killed_process(start_endless_compile, tmp_path):
    python = start_endless_compile("sm_90")
    python.kill()
    eventually(lambda: not processes_with(tmp_path))


def test_a_program_that_embeds_python_compiles_in_its_own_process(monkeypatch, tmp_path):
    monkeypatch.setenv("VIGIL_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(sys, "executable", "/bin/false")
    vigil.compile(ECHO, device="sm_90", **ARGUMENTS)


@pytest.fixture
def terminal():
    """Returns a terminal's file, and a function that reads what has been written to it."""
    reader, writer = pty.openpty()
    termios.tcsetwinsize(writer, (24, 30))
    with open(writer, "w") as file:

        def read():
            print("|", end="", file=file, flush=True)
            text = b""
            while not text.endswith(b"|"):
                text += os.read(reader, 4096)
            return text.decode()[:-1]

        yield file, read
    os.close(reader)


def test_a_long_step_keeps_one_line_on_a_terminal_and_erases_it(terminal, monkeypatch):
    file, read = terminal
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", file)
    monkeypatch.setattr(progress, "FIRST_AFTER", 60)
    with progress.showing("reading"):
        time.sleep(0.05)
    assert read() == ""

    monkeypatch.setattr(progress, "FIRST_AFTER", 0)
    for step, start in ("compiling", "vigil: compiling (0 s)"), ("x" * 99, "vigil: " + "x" * 22):
        with pytest.raises(KeyboardInterrupt), progress.showing(step):
            text = eventually(read)
            raise KeyboardInterrupt
        before, first, *_, last = (text + read()).split("\r\x1b[K")
        assert (before, first, last) == ("", start, "")


def test_no_progress_is_written_to_a_file_or_a_dumb_terminal(terminal, monkeypatch, tmp_path):
    file, read = terminal
    monkeypatch.setattr(progress, "FIRST_AFTER", 0)
    with open(tmp_path / "log", "w") as log:
        for stream, kind in (log, "xterm"), (None, "xterm"), (file, "dumb"):
            monkeypatch.setenv("TERM", kind)
            monkeypatch.setattr(sys, "stderr", stream)
            with progress.showing("compiling"):
                time.sleep(0.05)
    assert (tmp_path / "log").read_text() == read() == ""
