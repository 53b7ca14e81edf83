"""A resident kernel."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple, Self

from . import _native
from .dtypes import Kind, has_views
from .errors import error_for, in_python_terms
from .requests import Request, RequestWithViews
from .tensors import View, make_view


class Stats(NamedTuple):
    """As `vigil::stats`, with `longest_gap` in seconds."""

    requests: int
    timeouts: int
    handovers: int
    gaps: int
    longest_gap: float
    sm_clock_mhz: float
    gaps_in_driver: int
    gaps_without_keeper: int
    gaps_without_room: int


class Runtime:
    """Made by `Program.start`. It stops at the end of a `with`, or once nothing refers to it."""

    def __init__(self, native: _native.Runtime, ordinal: int, kinds: Mapping[str, Kind]) -> None:
        self._native = native
        self._ordinal = ordinal
        self._requests = {
            name: RequestWithViews(native, index, name, kind, ordinal)
            if has_views(kind.request)
            else Request(native, index, name, kind)
            for index, (name, kind) in enumerate(kinds.items())
        }

    def __getitem__(self, name: str) -> Request:
        if name not in self._requests:
            raise KeyError(f"vigil: this runtime serves {list(self._requests)}, not {name!r}")
        return self._requests[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._requests)

    def view(self, tensor: Any, *, writable: bool = False) -> View:
        """Checks a tensor once, for many requests. It waits for the work that is queued on it."""
        return make_view(tensor, self._ordinal, writable, "the tensor")

    @contextmanager
    def hold_lease(self) -> Iterator[None]:
        """Meanwhile no driver call interrupts the service, and those that synchronise block."""
        with in_python_terms():
            hold = self._native.hold_lease()
        try:
            yield
        finally:
            hold.release()

    def stats(self) -> Stats:
        return Stats(*self._native.stats())

    def stop(self, timeout: float | None = None) -> None:
        """Ends the kernel. Raises `TimedOut` for a stuck handler, and `Faulted` after a fault."""
        status = self._native.stop(timeout)
        if status != "ok":
            raise error_for(status, self._native.fault())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, raised: BaseException | None, traceback: object) -> None:
        if raised is None:
            self.stop()
        else:
            # A stuck handler must not keep Ctrl-C waiting, nor another error hide this one.
            self._native.stop(1.0 if isinstance(raised, KeyboardInterrupt) else None)
