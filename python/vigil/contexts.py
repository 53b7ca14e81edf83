"""Creates a GPU's CUDA context while the caller does other work."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from . import _native
from .options import HOST


@contextmanager
def creating_context(ordinal: int) -> Iterator[None]:
    """Its end waits for the context, so that the process never exits while CUDA creates one."""
    if ordinal == HOST or _native.has_context(ordinal):
        yield
        return

    def create() -> None:
        # The first use of the GPU meets the same error, and reports it.
        with suppress(_native.Error):
            _native.create_primary_context(ordinal)

    creator = threading.Thread(target=create)
    creator.start()
    try:
        yield
    finally:
        creator.join()
