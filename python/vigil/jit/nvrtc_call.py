"""One call of NVRTC. A child process runs this file, which needs nothing else of the package."""

import json
import os
import signal
import sys
from collections.abc import Mapping, Sequence

PR_SET_PDEATHSIG = 1


def in_this_process(
    text: str, name: str, headers: Mapping[str, str], flags: Sequence[str]
) -> tuple[bytes, str]:
    """Returns the cubin, or else the log."""
    from cuda.bindings import nvrtc

    _, program = nvrtc.nvrtcCreateProgram(
        text.encode(errors="replace"),
        os.fsencode(name),
        len(headers),
        [header.encode() for header in headers.values()],
        [header.encode() for header in headers],
    )
    try:
        (result,) = nvrtc.nvrtcCompileProgram(program, len(flags), list(map(os.fsencode, flags)))
        if result != nvrtc.nvrtcResult.NVRTC_SUCCESS:
            log = bytearray(nvrtc.nvrtcGetProgramLogSize(program)[1])
            nvrtc.nvrtcGetProgramLog(program, log)
            return b"", log.rstrip(b"\0").decode(errors="replace") or result.name
        cubin = bytearray(nvrtc.nvrtcGetCUBINSize(program)[1])
        nvrtc.nvrtcGetCUBIN(program, cubin)
        return bytes(cubin), ""
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def serve_parent() -> None:
    """Reads a search path and the arguments from stdin, and prints the result as the last line."""
    import ctypes

    # A parent that is killed, or that exits while one of its threads compiles, cannot end this.
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
    sys.path[:], *arguments = json.load(sys.stdin)
    cubin, log = in_this_process(*arguments)
    print(json.dumps([cubin.hex(), log]))


if __name__ == "__main__":
    serve_parent()
