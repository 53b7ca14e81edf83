"""Writes the files that a user has named."""

import os
import shutil
import tempfile
from pathlib import Path


def write_whole(path: Path, data: bytes) -> None:
    """Replaces a file in one step. A link is followed, and a pipe or a device is written to."""
    if path.exists() and not path.is_file():
        path.write_bytes(data)
        return
    real = Path(os.path.realpath(path))
    if not real.parent.is_dir():
        raise FileNotFoundError(f"vigil: there is no folder {str(real.parent)!r}")
    with tempfile.TemporaryDirectory(dir=real.parent) as folder:
        partial = Path(folder, "partial")
        partial.write_bytes(data)
        if real.exists():
            shutil.copymode(real, partial)
        partial.replace(real)
