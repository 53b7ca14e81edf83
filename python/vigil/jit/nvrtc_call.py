"""One call of NVRTC, in this process or in another. It needs nothing else of the package."""

import json
import os
import subprocess
import sys
from collections.abc import Mapping, Sequence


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


def in_another_process(
    text: str, name: str, headers: Mapping[str, str], flags: Sequence[str]
) -> tuple[bytes, str]:
    """The same, but it drops the cubin."""
    done = subprocess.run(
        [sys.executable, "-P", __file__],
        input=json.dumps([sys.path, text, name, headers, flags], default=str),
        capture_output=True,
        errors="replace",
    )
    if done.returncode != 0:
        return b"", f"NVRTC's process ended with {done.returncode}: {done.stderr}"
    return b"", json.loads(done.stdout.splitlines()[-1])


if __name__ == "__main__":
    sys.path[:], *arguments = json.load(sys.stdin)
    print(json.dumps(in_this_process(*arguments)[1]))
