"""Images on disk, each with the digests of the files that it was built from.

An entry begins with its own digest, so that a damaged one is noticed and built again.
"""

import hashlib
import json
import os
import warnings
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from .files import write_whole
from .jit import HEADERS, Compiler

VERSION_HEADERS = ("cuda_runtime_api.h", "cuda/std/__cccl/version.h")

Digests = dict[str, str | None]
"""By path. `None` stands for a file that does not exist."""


def cache_folder() -> Path:
    shared = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(os.environ.get("VIGIL_CACHE_DIR") or Path(shared, "vigil"))


def digests_of(paths: Iterable[str | Path]) -> Digests:
    def digest_of(path: Path) -> str | None:
        try:
            return hashlib.sha256(path.read_bytes()).hexdigest()
        except OSError:
            return None

    return {str(path): digest_of(Path(path)) for path in paths}


def key_of(compiler: Compiler, text: str) -> str:
    versions = (folder / name for folder in compiler.cuda_folders for name in VERSION_HEADERS)
    headers = digests_of([*sorted(HEADERS.rglob("*")), *versions])
    return hashlib.sha256(ascii((compiler.identity, text, headers)).encode()).hexdigest()


def find(key: str) -> bytes | None:
    """The image, if none of its files has changed."""
    try:
        stored = (cache_folder() / key).read_bytes()
    except OSError:
        return None
    if stored[:32] != hashlib.sha256(key.encode() + stored[32:]).digest():
        return None
    files, image = stored[32:].split(b"\n", 1)
    digests = json.loads(files)
    return image if digests == digests_of(digests) else None


def store(key: str, digests: Digests, image: bytes) -> None:
    """Does nothing if a file has changed since `digests` were taken, before the compilation."""
    if digests != digests_of(digests):
        return
    entry = json.dumps(digests).encode() + b"\n" + image
    folder = cache_folder()
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_whole(folder / key, hashlib.sha256(key.encode() + entry).digest() + entry)
    except OSError as problem:
        warn_once(folder, problem.strerror)


@cache
def warn_once(folder: Path, reason: str | None) -> None:
    warnings.warn(
        f"vigil: cannot write the cache {str(folder)!r} ({reason}), so every start compiles "
        "again; set VIGIL_CACHE_DIR to a folder that this user can write",
        RuntimeWarning,
        stacklevel=1,
    )
