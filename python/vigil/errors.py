"""An exception for each status but `ok`, and for what cannot be compiled."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._native import Error, malformed_request, no_such_stream


class CompileError(Error):
    """The compiler refused the source, or there is no compiler."""


class ModelError(Error):
    """The file is not a model that Vigil can serve."""


class Full(Error):
    """The request was not sent, because no channel or slot became free."""


class TimedOut(Error, TimeoutError):
    """The request was sent and may still run."""


class Stopped(Error):
    """The request did not run, because the runtime has stopped."""


class Faulted(Error):
    """The kernel or its process has died. The request may or may not have run."""


class Unanswered(Error):
    """A request has no response. After `map`, the responses to the others are kept here."""

    responses: NDArray[Any] | None = None
    """One for each request. Those that were not answered are zeros."""
    answered: NDArray[np.bool_] | None = None


class Skipped(Unanswered):
    """A `latest_only` request did not run, because a later one of its stream has replaced it."""


class Failed(Unanswered):
    """The handler called `fail` with `code`. After `map`, `index` is the first such request."""

    def __init__(self, code: int, index: int | None = None) -> None:
        super().__init__(code, index)
        self.code = code
        self.index = index
        self.reason = ""
        """What the code means, where Vigil has written the handler."""

    def __str__(self) -> str:
        if self.code == malformed_request:
            return f"vigil: {self._which} was damaged, or a list's size is above its capacity"
        text = f"vigil: the handler failed {self._which} with code {self.code}"
        return f"{text}: {self.reason}" if self.reason else text

    @property
    def _which(self) -> str:
        return "the request" if self.index is None else f"request {self.index}"


class NoSuchStream(Failed):
    """The request did not run, because its `stream_id` is out of range."""

    def __str__(self) -> str:
        wanted = self.reason or "below Options.streams, as given to start or connect"
        return f"vigil: the stream_id of {self._which} is not {wanted}"


def error_of_map(
    responses: NDArray[Any], answered: NDArray[np.bool_], code: int, first_failure: int | None
) -> Unanswered:
    """For a `map` in which requests have failed or been skipped. A failure takes precedence."""
    error: Unanswered
    if first_failure is None:
        error = Skipped(
            f"vigil: {np.count_nonzero(~answered)} of {len(answered)} requests were skipped, "
            "because later ones have replaced them; see this exception's responses and answered"
        )
    else:
        error = failure_for(code, first_failure)
    error.responses, error.answered = responses, answered
    return error


def failure_for(code: int, index: int | None = None) -> Failed:
    return (NoSuchStream if code == no_such_stream else Failed)(code, index)


def error_for(status: str, fault: bytes, code: int = 0) -> Error:
    match status:
        case "full":
            return Full(
                "vigil: no channel or slot became free; raise Options.channels, or allow more time"
            )
        case "timed_out":
            return TimedOut("vigil: the time is up, and the handler may still run")
        case "faulted":
            return Faulted(fault.decode(errors="replace"))
        case "failed":
            return failure_for(code)
        case "skipped":
            return Skipped("vigil: the request was skipped, because a later one has replaced it")
    return Stopped(
        "vigil: the runtime or its server has stopped, or belongs to this process's parent"
    )


PYTHON_TERMS = {
    "vigil::device::host(), or VIGIL_HOST in C": 'device="host"',
    "options::listen.": "Options.listen_",
    "options::": "Options.",
    "own_sms to false": "own_sms to False",
    "wait_policy::yield": 'Options(wait="yield")',
}


@contextmanager
def in_python_terms(terms: Mapping[str, str] = PYTHON_TERMS) -> Iterator[None]:
    """The library's advice names what a caller in C++ would change."""
    try:
        yield
    except Error as problem:
        text = str(problem)
        for term, replacement in terms.items():
            text = text.replace(term, replacement)
        problem.args = (text,)
        raise


@contextmanager
def needing_onnx() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as problem:
        raise ImportError("vigil: models need onnx; pip install 'vigil-cuda[onnx]'") from problem
