"""One request type of a runtime, as a function."""

import threading
import time
import weakref
from collections.abc import Iterable, Mapping, Sized
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from . import _native
from .conversion import assign, has_shape
from .dtypes import Kind, ViewType, natural
from .errors import Failed, error_for, error_of_map
from .tensors import Items, view_as


class Request(_native.Callable):
    """Called as `request(x, out=None, timeout=None)`. It keeps its runtime alive."""

    def __init__(self, runtime: _native.Runtime, index: int, name: str, kind: Kind) -> None:
        self.name = name
        self.request_dtype = kind.request
        self.response_dtype = np.dtype(np.uint8) if kind.response is None else kind.response
        self._runtime = runtime
        examples = np.zeros((), self.request_dtype), np.zeros((), self.response_dtype)
        self._caller = _native.Caller(runtime, index, *examples, kind.response is None)
        super().__init__(self._caller)

    def map(
        self, requests: Any, *, out: NDArray[Any] | None = None, timeout: float | None = None
    ) -> NDArray[Any]:
        """Pipelines the requests along the first axis, and returns their responses in order."""
        if not isinstance(requests, Sized):
            requests = list(requests)
        count = len(next(iter(requests.values())) if isinstance(requests, Mapping) else requests)
        if out is not None:
            self._check_out(out, (count,))
        responses = self._call_each(requests, count, timeout)
        return responses if out is None else self._copy_out(out, responses)

    def _call_each(self, requests: Any, count: int, timeout: float | None) -> NDArray[Any]:
        dtype = self.request_dtype
        if type(requests) is np.ndarray and (requests.dtype, requests.shape[1:]) == (
            dtype.base,
            dtype.shape,
        ):
            return self._caller.call_all(self, np.ascontiguousarray(requests), timeout)
        converted = np.zeros(count, dtype)
        assign(converted, requests, f"a batch of {self.name}")
        return self._caller.call_all(self, converted, timeout)

    # The native call uses these when what it is given does not fit as it is.

    @property
    def _usage(self) -> str:
        return "vigil: a call takes one request, and the keywords out and timeout"

    def _convert(self, request: Any) -> NDArray[Any]:
        converted = np.zeros((), self.request_dtype)
        assign(converted, request, self.name)
        return converted

    def _check_out(self, out: object, batch: tuple[int, ...]) -> None:
        dtype = self.response_dtype
        if not isinstance(out, np.ndarray) or dtype.base not in (
            out.dtype,
            natural(out.dtype, "out"),
        ):
            raise TypeError(f"vigil: out must be a NumPy array of {dtype.base}")
        if not has_shape(out, batch + dtype.shape):
            raise ValueError(
                f"vigil: out must have the shape {batch + dtype.shape}, not {out.shape}"
            )
        if not out.flags.writeable:
            raise ValueError("vigil: out is read-only")

    def _copy_out(self, out: NDArray[Any], responses: NDArray[Any]) -> NDArray[Any]:
        out[...] = responses.reshape(out.shape)
        return out

    def _raise(self, status: str, code: int) -> NoReturn:
        raise error_for(status, self._runtime.fault(), code)

    def _raise_with_responses(
        self, responses: NDArray[Any], unanswered: list[int], code: int, first_failure: int | None
    ) -> NoReturn:
        answered = np.ones(len(responses), bool)
        answered[unanswered] = False
        raise error_of_map(responses, answered, code, first_failure)


def release_when_finished(runtime: "weakref.ref[_native.Runtime]", running: threading.Lock) -> None:
    """Lets go of the tensors of requests that were given up, as those requests finish."""

    def any_are_left() -> bool:
        alive = runtime()
        return alive is not None and alive.release_finished()

    while True:
        time.sleep(0.005)
        # The lock is free during the look, so that a request given up meanwhile is not missed.
        running.release()
        if not any_are_left() or not running.acquire(blocking=False):
            return


class RequestWithViews(Request):
    """Its views come only from tensors, which it keeps for as long as the request may run."""

    def __init__(
        self, runtime: _native.Runtime, index: int, name: str, kind: Kind, ordinal: int
    ) -> None:
        super().__init__(runtime, index, name, kind)
        self._ordinal = ordinal
        self._releasing = threading.Lock()

    def __call__(
        self, request: Any, /, *, out: NDArray[Any] | None = None, timeout: float | None = None
    ) -> Any:
        kept: list[Any] = []

        def make_view(tensor: Any, wanted: ViewType, where: str) -> tuple[int, int]:
            item = wanted.item
            items = Items(item.name, item.itemsize, item.itemsize, wanted.writable)
            return view_as(tensor, items, self._ordinal, where, kept)

        converted = np.zeros((), self.request_dtype)
        assign(converted, request, self.name, make_view)
        try:
            return self._caller.call(self, converted, out, timeout, kept)
        except BaseException:  # A timeout, or whatever a signal's handler has raised.
            self._release_later()
            raise

    def _release_later(self) -> None:
        if self._runtime.release_finished() and self._releasing.acquire(blocking=False):
            arguments = weakref.ref(self._runtime), self._releasing
            threading.Thread(None, release_when_finished, "vigil", arguments, daemon=True).start()

    def _call_each(
        self, requests: Iterable[Any], count: int, timeout: float | None
    ) -> NDArray[Any]:
        responses = np.zeros(count, self.response_dtype)
        for index, request in enumerate(requests):
            try:
                self(request, out=responses[index, ...], timeout=timeout)
            except Failed as failure:
                answered = np.arange(count) < index
                raise error_of_map(responses, answered, failure.code, index) from None
        return responses
