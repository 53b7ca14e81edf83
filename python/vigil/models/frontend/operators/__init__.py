"""What each ONNX operator adds to a graph.

A function takes the node, the node's inputs in order, and its attributes as keywords. An attribute
that it does not name is refused. It returns a tensor, or a list with one for each output. The graph
computes at once whatever depends only on constants, so a function need not tell those apart.
"""

from . import (
    constants,
    control,
    conversions,
    elementwise,
    forests,
    gathers,
    linear,
    normalisations,
    pipelines,
    ranking,
    recurrent,
    reductions,
    resizing,
    scatters,
    sequences,
    shapes,
    spectra,
    windows,
)
from .registry import ML_DOMAIN, ML_OPERATORS, OPERATORS, Node

__all__ = [
    "ML_DOMAIN",
    "ML_OPERATORS",
    "OPERATORS",
    "Node",
    "constants",
    "control",
    "conversions",
    "elementwise",
    "forests",
    "gathers",
    "linear",
    "normalisations",
    "pipelines",
    "ranking",
    "recurrent",
    "reductions",
    "resizing",
    "scatters",
    "sequences",
    "shapes",
    "spectra",
    "windows",
]
