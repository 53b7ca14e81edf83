"""Writes a list of indices as a formula, where it has one."""

import numpy as np

from .graph import Indices


def formula_for(indices: Indices, variable: str) -> str | None:
    """C++ for `indices[variable]`, if they are the offsets of a strided array of any rank."""
    parts = [str(indices[0])] if indices[0] != 0 else []
    rest = indices - indices[0]
    divisor = 1
    while rest.size > 1:
        stride = int(rest[1])
        breaks = np.flatnonzero(rest != stride * np.arange(rest.size))
        length = int(breaks[0]) if breaks.size else rest.size
        if (
            rest.size % length
            or (rest.reshape(-1, length) - rest[::length, None] != rest[:length]).any()
        ):
            return None
        coordinate = (
            variable
            + (f" / {divisor}" if divisor > 1 else "")
            + (f" % {length}" if breaks.size else "")
        )
        if stride != 0:
            parts.append(
                coordinate
                if stride == 1
                else f"{coordinate} * {stride}"
                if stride > 0
                else f"{coordinate} * ({stride}u)"
            )
        rest = rest[::length]
        divisor *= length
    return " + ".join(parts) or "0"
