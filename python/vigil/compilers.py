"""Turns C++ into an image: with NVRTC for a GPU, or with the system's compiler for the host."""

import math
import os
import re
import shlex
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from .errors import CompileError
from .sources import Header

HEADERS = Path(__file__).parent / "include"
NEEDS_JIT = (
    "vigil: compiling this needs NVIDIA's compiler and headers; pip install 'vigil-cuda[jit]'"
)

# NVRTC has no standard library, so libcu++ answers for these.
STANDARD_HEADERS = {
    name: f"#include <cuda/std/{name}>\nnamespace std {{ using namespace cuda::std; }}\n"
    for name in (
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
}
CONSTANTS = {
    "M_E": math.e,
    "M_LN2": math.log(2),
    "M_PI": math.pi,
    "M_PI_2": math.pi / 2,
    "M_SQRT1_2": math.sqrt(0.5),
    "M_SQRT2": math.sqrt(2),
}
STANDARD_HEADERS["cmath"] += "".join(
    f"#ifndef {name}\n#define {name} {value!r}\n#endif\n" for name, value in CONSTANTS.items()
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
    if re.search("constinit.*vigil_image_contents|constant value\n *VIGIL_DETAIL_IMAGE", log):
        printable += (
            "\nThe handler and its state must be constants at first. Make their constructors "
            "constexpr; "
            "and if one has a constructor or private members, give each member an initialiser."
        )
    return CompileError(f"vigil: the handler does not compile:\n{printable.strip()}")


class Nvrtc:
    def __init__(
        self, architecture: str, folders: Sequence[Path], included: Mapping[Path, Header]
    ) -> None:
        # NVRTC cannot read a byte order mark.
        marked = {path: header for path, header in included.items() if header.has_byte_order_mark}
        self.headers = STANDARD_HEADERS | {header.name: header.text for header in marked.values()}
        folders = [*folders, *(path.parent for path in marked)]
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
            "--split-compile=0",
            # As under nvcc. With its default, libcu++ takes a second longer to read.
            "-D_CCCL_META_UNROLL_LIMIT=10",
            *(f"-I{folder}" for folder in (HEADERS, *folders, *self.cuda_folders)),
        ]

    def compile(self, text: str) -> bytes:
        nvrtc = self.nvrtc
        names = [name.encode() for name in self.headers]
        shims = [header.encode() for header in self.headers.values()]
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
