"""Images on disk, each after its own digest, so that a damaged one is noticed and built again."""

import hashlib
import os
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from .compilers import HEADERS, STANDARD_HEADERS, HostCompiler, Nvrtc

VERSION_HEADERS = ("cuda_runtime_api.h", "cuda/std/__cccl/version.h")


def cache_folder() -> Path:
    shared = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(os.environ.get("VIGIL_CACHE_DIR") or Path(shared, "vigil"))


def key_of(compiler: Nvrtc | HostCompiler, text: str, included: Iterable[Path]) -> str:
    versions = (folder / name for folder in compiler.cuda_folders for name in VERSION_HEADERS)
    searched = os.environ.get("CPATH"), os.environ.get("CPLUS_INCLUDE_PATH")
    key = hashlib.sha256(
        ascii((STANDARD_HEADERS, compiler.version, compiler.flags, searched, text)).encode()
    )
    for path in (*sorted(HEADERS.rglob("*")), *versions, *included):
        if path.is_file():
            key.update(os.fsencode(path) + hashlib.sha256(path.read_bytes()).digest())
    return key.hexdigest()


def build(compiler: Nvrtc | HostCompiler, text: str, included: Iterable[Path]) -> bytes:
    key = key_of(compiler, text, included)
    path = cache_folder() / key
    with suppress(OSError):
        stored = path.read_bytes()
        if stored[:32] == hashlib.sha256(key.encode() + stored[32:]).digest():
            return stored[32:]
    image = compiler.compile(text)
    # Without a cache that can be written, each start only takes longer.
    with suppress(OSError):
        if key == key_of(compiler, text, included):
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            write_whole(path, hashlib.sha256(key.encode() + image).digest() + image)
    return image


def write_whole(path: Path, data: bytes) -> None:
    if not path.parent.is_dir():
        raise FileNotFoundError(f"vigil: there is no folder {str(path.parent)!r}")
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        partial = Path(folder, "partial")
        partial.write_bytes(data)
        partial.replace(path)
