"""An exception for each status but `ok`, and for what cannot be compiled."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from ._native import Error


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
    """The kernel has died. The request may or may not have run."""


class Failed(Error):
    """The handler called `fail` with `code`. After `map`, `index` is the first such request."""

    def __init__(self, code: int, index: int | None = None) -> None:
        super().__init__(code, index)
        self.code = code
        self.index = index

    def __str__(self) -> str:
        which = "the request" if self.index is None else f"request {self.index}"
        return f"vigil: the handler failed {which} with code {self.code}"


def error_for(status: str, fault: bytes, code: int = 0, index: int | None = None) -> Error:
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
            return Failed(code, index)
    return Stopped("vigil: the runtime has stopped, or belongs to this process's parent")


PYTHON_TERMS = {
    "vigil::device::host(), or VIGIL_HOST in C": 'device="host"',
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
