"""Finds the nodes that some of a graph's values need."""

from collections.abc import Iterable, Sequence

import onnx


def names_read(node: onnx.NodeProto) -> list[str]:
    """Its inputs, and what its subgraphs read from the graphs around them."""
    names = [name for name in node.input if name]
    for attribute in node.attribute:
        if attribute.type == onnx.AttributeProto.GRAPH:
            body = attribute.g
            own = {one.name for one in (*body.input, *body.initializer)}
            own.update(name for inner in body.node for name in inner.output)
            names += prune(body.node, [one.name for one in body.output])[1] - own
    return names


def prune(nodes: Sequence[onnx.NodeProto], wanted: Iterable[str]) -> tuple[list[int], set[str]]:
    """Returns the positions of the nodes that are needed, and the names that are."""
    names, kept = set(wanted), []
    for position in reversed(range(len(nodes))):
        if not names.isdisjoint((node := nodes[position]).output):
            kept.append(position)
            names.update(names_read(node))
    return kept[::-1], names
