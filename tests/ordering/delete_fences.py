"""Deletes each fence in turn, and fails unless a check notices.

Usage: delete_fences.py LIBRARY, where LIBRARY was built with ThreadSanitizer.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ptx_check

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
LIBRARY = Path(sys.argv[1]).resolve()
FENCE = re.compile(r"^\s*(\w+::)*(acquire|release)_(from_\w+|to_\w+|system)\(.*\);")
FLAGS = ["-std=c++20", "-Iinclude", "-Idevice"]


def compile_kernels():
    source = ROOT / "tests/compile/every_path.cu"
    nvcc = ["nvcc", *FLAGS, "--expt-relaxed-constexpr", "-arch=sm_90", "-lineinfo", "-ptx"]
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([*nvcc, source, "-o", f"{folder}/kernel.ptx"], cwd=ROOT, check=True)
        return Path(folder, "kernel.ptx").read_text()


def ptx_objects(path=None, index=None):
    """Deletes what that line was compiled to, which spares a compilation for each fence."""
    ptx = PTX
    if path:
        file = re.search(rf'\.file\s+(\d+) "[^"]*{re.escape(str(path))}"', ptx)[1]
        fence = rf"(inlined_at {file} {index + 1} \d+\s+// begin inline asm\s+)fence\.[\w.]+;"
        ptx, deleted = re.subn(fence, r"\1", ptx)
        assert deleted, f"{path}:{index + 1} is not in the PTX"
    return next(ptx_check.faults(ptx), None)


def sanitizer_reports(tree):
    compiler = [os.environ.get("CXX", "c++"), *FLAGS, "-fsanitize=thread", "-w"]
    link = [LIBRARY, f"-Wl,-rpath,{LIBRARY.parent}"]
    subprocess.run([*compiler, HERE / "host_fences.cpp", *link], cwd=tree, check=True)
    run = subprocess.run(["setarch", "-R", "./a.out"], cwd=tree, capture_output=True, text=True)
    if "data race" in run.stderr:
        return "ThreadSanitizer reports a data race"
    run.check_returncode()
    return None


def sanitizer_objects(path=None, index=None):
    with tempfile.TemporaryDirectory() as folder:
        tree = Path(folder)
        for part in ("include", "device"):
            shutil.copytree(ROOT / part, tree / part)
        if path:
            lines = (tree / path).read_text().splitlines(keepends=True)
            lines[index] = ";\n"
            (tree / path).write_text("".join(lines))
        return sanitizer_reports(tree)


def fences():
    for file in sorted([*ROOT.glob("include/**/*.*"), *ROOT.glob("device/**/*.*")]):
        path = file.relative_to(ROOT)
        if "arch" in str(path):
            continue
        host_only = path.parts[0] == "include" or "cpu" in path.parts
        for index, line in enumerate(file.read_text().splitlines()):
            if FENCE.match(line):
                yield sanitizer_objects if host_only else ptx_objects, path, index


PTX = compile_kernels()
assert ptx_objects() is None
assert sanitizer_objects() is None
sites = list(fences())
assert sum(check is ptx_objects for check, _, _ in sites) == len(ptx_check.FENCES)
with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
    objections = list(pool.map(lambda site: site[0](*site[1:]), sites))
for (_, path, index), text in zip(sites, objections, strict=True):
    print(f"without {path}:{index + 1}: {text or 'NOTHING FAILS'}")
sys.exit(0 if all(objections) else 1)
