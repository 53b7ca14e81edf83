"""A resident kernel."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple, Self

from . import _native
from .dtypes import DType, Kind, has_views
from .errors import error_for, in_python_terms
from .requests import Request, RequestWithViews
from .streams import StreamStates, operation_of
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
    replicas: int


class Runtime:
    """Made by `Program.start`. It stops at the end of a `with`, or once nothing refers to it."""

    def __init__(
        self,
        native: _native.Runtime,
        ordinal: int,
        kinds: Mapping[str, Kind],
        stream_state: DType | None,
    ) -> None:
        self._native = native
        self._ordinal = ordinal
        self._requests = {
            name: RequestWithViews(native, index, name, kind, ordinal)
            if has_views(kind.request)
            else Request(native, index, name, kind)
            for index, (name, kind) in enumerate(kinds.items())
        }
        self._states = None
        if stream_state is not None:
            access = {name: self._requests.pop(name) for name in kinds if operation_of(name)}
            self._states = StreamStates(access, stream_state, ordinal)

    def __getitem__(self, name: str) -> Request:
        if name not in self._requests:
            raise KeyError(f"vigil: this runtime serves {list(self._requests)}, not {name!r}")
        return self._requests[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._requests)

    def view(self, tensor: Any, *, writable: bool = False) -> View:
        """Checks a tensor once, for many requests. It waits for the work that is queued on it."""
        return make_view(tensor, self._ordinal, writable, "the tensor")

    def read_stream(self, stream: int, *, timeout: float | None = None) -> Any:
        """Returns a copy of that stream's state: an array, or a NumPy scalar or record."""
        return self._stream_states().read(stream, timeout)

    def write_stream(self, stream: int, state: Any, *, timeout: float | None = None) -> None:
        """Replaces that stream's state. The value is converted as a request is."""
        self._stream_states().write(stream, state, timeout)

    def reset_stream(self, stream: int, *, timeout: float | None = None) -> None:
        """Gives that stream the state that it had at the start."""
        self._stream_states().reset(stream, timeout)

    def _stream_states(self) -> StreamStates:
        if self._states is None:
            raise TypeError(
                "vigil: to reach a stream's state, pass its dtype as stream_state to compile, or "
                "to load_image for an image that CMake built"
            )
        return self._states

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
