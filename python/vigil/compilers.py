"""Turns C++ into an image: with NVRTC for a GPU, or with the system's compiler for the host."""

import os
import re
import shlex
import subprocess
import tempfile
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from .errors import CompileError

HEADERS = Path(__file__).parent / "include"
NEEDS_JIT = (
    "vigil: compiling this needs NVIDIA's compiler and headers; pip install 'vigil-cuda[jit]'"
)

# NVRTC has no standard library, so libcu++ answers for these.
STANDARD_HEADERS = (
    "array",
    "bit",
    "cassert",
    "cfloat",
    "climits",
    "cmath",
    "cstddef",
    "cstdint",
    "limits",
    "type_traits",
    "utility",
)


def cuda_folders() -> list[Path]:
    """Those of the CUDA runtime's headers and of libcu++, or none."""
    if not (find_spec("cuda") and find_spec("cuda.pathfinder")):
        return []
    from cuda.pathfinder import find_nvidia_header_directory

    return [Path(found) for found in map(find_nvidia_header_directory, ("cudart", "cccl")) if found]


def refusal(log: str) -> CompileError:
    """Without control characters, which the source's lines may have brought."""
    printable = re.sub(r"[^\n\t -~\xa0-\U0010ffff]", lambda found: ascii(found[0])[1:-1], log)
    return CompileError(f"vigil: the handler does not compile:\n{printable.strip()}")


class Nvrtc:
    def __init__(self, architecture: str, folders: Sequence[Path]) -> None:
        try:
            from cuda.bindings import nvrtc

            self.version = str(nvrtc.nvrtcVersion()[1:])
        except (ImportError, RuntimeError) as problem:
            raise CompileError(NEEDS_JIT) from problem
        self.nvrtc: Any = nvrtc
        self.cuda_folders = cuda_folders()
        if len(self.cuda_folders) < 2:
            raise CompileError(NEEDS_JIT)
        self.flags = [
            f"-arch={architecture}",
            "-std=c++20",
            "-default-device",
            "--no-source-include",
            *(f"-I{folder}" for folder in (HEADERS, *folders, *self.cuda_folders)),
        ]

    def compile(self, text: str) -> bytes:
        nvrtc = self.nvrtc
        names = [name.encode() for name in STANDARD_HEADERS]
        shims = [
            b"#include <cuda/std/%b>\nnamespace std { using namespace cuda::std; }\n" % name
            for name in names
        ]
        _, program = nvrtc.nvrtcCreateProgram(
            text.encode(errors="replace"), b"vigil_image.cu", len(names), shims, names
        )
        try:
            (result,) = nvrtc.nvrtcCompileProgram(
                program, len(self.flags), [os.fsencode(flag) for flag in self.flags]
            )
            if result != nvrtc.nvrtcResult.NVRTC_SUCCESS:
                log = bytearray(nvrtc.nvrtcGetProgramLogSize(program)[1])
                nvrtc.nvrtcGetProgramLog(program, log)
                raise refusal(log.rstrip(b"\0").decode(errors="replace") or result.name)
            cubin = bytearray(nvrtc.nvrtcGetCUBINSize(program)[1])
            nvrtc.nvrtcGetCUBIN(program, cubin)
            return bytes(cubin)
        finally:
            nvrtc.nvrtcDestroyProgram(program)


class HostCompiler:
    def __init__(self, folders: Sequence[Path]) -> None:
        self.cuda_folders = cuda_folders()[:1]
        self.flags = [
            *shlex.split(os.environ.get("CXX") or "c++"),
            "-std=c++20",
            "-O2",
            "-shared",
            "-fPIC",
            "-pthread",
            "-fvisibility=hidden",
            "-Wl,-z,defs",
            "-w",
            "-D__device__=",
            "-D__host__=",
            "-D__forceinline__=inline",
            *(f"-I{folder}" for folder in (HEADERS, *folders, *self.cuda_folders)),
        ]
        self.version = self.run("--version")

    def run(self, *arguments: str) -> str:
        try:
            done = subprocess.run(
                [*self.flags, *arguments],
                capture_output=True,
                errors="replace",
                stdin=subprocess.DEVNULL,
            )
        except OSError as problem:
            raise CompileError(
                "vigil: the host back end needs a C++20 compiler, such as g++ 12; install one or "
                f"set CXX ({problem})"
            ) from None
        if "cuda_fp16.h: No such file" in done.stderr:
            raise CompileError(NEEDS_JIT)
        if done.returncode != 0:
            raise refusal(done.stderr)
        return done.stdout

    def compile(self, text: str) -> bytes:
        with tempfile.TemporaryDirectory() as folder:
            source, image = Path(folder, "vigil_image.cpp"), Path(folder, "image")
            source.write_text(text, "utf-8", "replace")
            self.run(str(source), "-o", str(image))
            return image.read_bytes()
