"""From a handler's source to an image: the C++ around it, and a compiler for each back end."""

from .common import HEADERS
from .host import HostCompiler
from .nvrtc import STANDARD_HEADERS, Nvrtc

Compiler = Nvrtc | HostCompiler

__all__ = ["HEADERS", "STANDARD_HEADERS", "Compiler", "HostCompiler", "Nvrtc"]
