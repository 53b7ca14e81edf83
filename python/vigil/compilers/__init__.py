"""The compilers that turn C++ into an image. Each can also say which files a text includes."""

from .common import HEADERS
from .host import HostCompiler
from .nvrtc import STANDARD_HEADERS, Nvrtc

Compiler = Nvrtc | HostCompiler

__all__ = ["HEADERS", "STANDARD_HEADERS", "Compiler", "HostCompiler", "Nvrtc"]
