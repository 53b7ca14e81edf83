"""Shows on a terminal that a long step is still running."""

import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TextIO

FIRST_AFTER = 1.0
"""A step that takes fewer seconds shows nothing."""
INTERVAL = 0.25
ERASE_LINE = "\r\x1b[K"


@contextmanager
def showing(step: str) -> Iterator[None]:
    """Keeps one line on stderr, with the step and its seconds, and erases it at the end."""
    terminal = sys.stderr
    if not can_show(terminal):
        yield
        return
    ended = threading.Event()
    writer = threading.Thread(target=show_until, args=(ended, step, terminal), daemon=True)
    try:
        writer.start()
        yield
    finally:
        ended.set()
        if writer.is_alive():
            writer.join()


def can_show(stream: TextIO) -> bool:
    """A program may have closed stderr, or replaced it with any object or with `None`."""
    try:
        return os.isatty(stream.fileno()) and os.environ.get("TERM") != "dumb"
    except (AttributeError, OSError, ValueError):
        return False


def show_until(ended: threading.Event, step: str, terminal: TextIO) -> None:
    began = time.monotonic()
    if ended.wait(FIRST_AFTER):
        return
    # The step must not fail because its terminal has gone.
    with suppress(OSError, ValueError):
        while not ended.is_set():
            line = f"vigil: {step} ({time.monotonic() - began:.0f} s)"
            # A line that has wrapped cannot be erased.
            width = os.get_terminal_size(terminal.fileno()).columns or 80
            print(ERASE_LINE + line[: width - 1], end="", file=terminal, flush=True)
            ended.wait(INTERVAL)
        print(ERASE_LINE, end="", file=terminal, flush=True)
