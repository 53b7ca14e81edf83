"""Microsecond round trips to a resident GPU kernel."""

from ._native import Error, gpu_count
from ._native import version as __version__
from .dtypes import Messages, view
from .errors import CompileError, Failed, Faulted, Full, Stopped, TimedOut
from .options import Options
from .program import Program, compile, load_image
from .requests import Request
from .runtime import Runtime, Stats
from .tensors import View, mapped

__all__ = [
    "CompileError",
    "Error",
    "Failed",
    "Faulted",
    "Full",
    "Messages",
    "Options",
    "Program",
    "Request",
    "Runtime",
    "Stats",
    "Stopped",
    "TimedOut",
    "View",
    "__version__",
    "compile",
    "gpu_count",
    "load_image",
    "mapped",
    "view",
]
