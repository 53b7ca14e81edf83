"""What each ONNX operator adds to a graph.

A function takes the node, the node's inputs in order, and its attributes as keywords. An attribute
that it does not name is refused. If all inputs are constant, its graph is evaluated at once.
"""

from . import elementwise, linear, recurrent, reductions, shapes, windows
from .registry import OPERATORS, Node

__all__ = [
    "OPERATORS",
    "Node",
    "elementwise",
    "linear",
    "recurrent",
    "reductions",
    "shapes",
    "windows",
]
