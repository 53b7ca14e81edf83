"""Collects the reasons why a model cannot be served, so that a refusal lists them all."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ...errors import ModelError

MAX_LINES = 20


@dataclass(frozen=True)
class Obstacle:
    reason: str
    operator: str = ""
    """It is empty if the obstacle is not a node."""
    node: str = ""


@dataclass(frozen=True, eq=False)
class Missing:
    """Stands for a value that cannot be computed. It is refused only if an output needs it."""

    obstacles: Sequence[Obstacle] = ()
    causes: Sequence["Missing"] = ()
    """The missing values that it would be computed from."""


class Blocked(Exception):
    """A subgraph or a function lacks some of its results."""

    def __init__(self, causes: Sequence[Missing]) -> None:
        self.causes = causes


def obstacles_behind(values: Sequence[Missing]) -> list[Obstacle]:
    """A value's obstacles come after those of its causes."""
    found: list[Obstacle] = []
    seen: set[Missing] = set()
    stack = [(one, False) for one in reversed(values)]
    while stack:
        value, has_causes_listed = stack.pop()
        if has_causes_listed:
            found += value.obstacles
        elif value not in seen:
            seen.add(value)
            stack += [(value, True), *((one, False) for one in reversed(value.causes))]
    return found


def refusal(obstacles: Iterable[Obstacle]) -> ModelError:
    """Nodes that have the same reason share a line, which names the first of each type."""
    groups: dict[str, dict[str, list[str]]] = {}
    for one in dict.fromkeys(obstacles):
        groups.setdefault(one.reason, {}).setdefault(one.operator, []).append(one.node)
    lines = []
    for reason, nodes in groups.items():
        subjects = [
            f"the {operator!r:.80} node {first}" + (f" and {len(others)} more" if others else "")
            for operator, (first, *others) in nodes.items()
            if operator
        ]
        lines.append(f"{', '.join(at_most(subjects))}: {reason}" if subjects else reason)
    if len(lines) == 1:
        is_node = "" not in next(iter(groups.values()))
        return ModelError(f"vigil: {'cannot serve ' if is_node else ''}{lines[0]}")
    listed = "".join(f"\n- {line}" for line in at_most(lines))
    return ModelError(f"vigil: cannot serve the model, for {len(lines)} reasons:{listed}")


def at_most(lines: list[str]) -> list[str]:
    rest = len(lines) - MAX_LINES
    return lines if rest <= 0 else [*lines[:MAX_LINES], f"and {rest} more"]
