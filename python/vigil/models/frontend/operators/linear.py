"""Products of matrices and of tensors."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from ...ir.expressions import FLOAT, Expression, Op
from ...ir.graph import At, Graph
from ...ir.tensors import Tensor, Unsupported
from .elementwise import check_types
from .registry import Node, operator
from .views import moved

Labelled = tuple[Tensor, Sequence[str]]
"""A tensor with a label for each axis."""


@operator("MatMul")
def matmul(node: Node, a: Tensor, b: Tensor, /) -> Tensor:
    check_types(a, b)
    if 0 in (a.ndim, b.ndim) or a.shape[-1] != b.shape[-min(b.ndim, 2)]:
        raise Unsupported(f"it multiplies the shape {a.shape} by {b.shape}")
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    rows, columns = a.shape[-2:-1], b.shape[-1:] if b.ndim > 1 else ()
    first, last = len(batch), len(batch) + len(rows)
    return node.graph.reduce(
        Op.ADD,
        (*batch, *rows, *columns),
        a.shape[-1:],
        lambda at, k: a.broadcast((*at[:last], *k)) * b.broadcast((*at[:first], *k, *at[last:])),
    )


@operator("Gemm")
def gemm(
    node: Node,
    a: Tensor,
    b: Tensor,
    c: Tensor | None = None,
    /,
    *,
    alpha: float = 1,
    beta: float = 1,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    def scaled(x: Expression, factor: float) -> Expression:
        return x if factor == 1 else (x.astype(FLOAT) * factor).astype(x.dtype)

    left = moved(a, -1, -2) if transA and a.ndim > 1 else a
    sums = matmul(node, left, moved(b, -1, -2) if transB else b)
    if c is None or beta == 0:
        # Exporters leave out a bias of zeros, and `update` may bring one that has been trained.
        c = node.graph.constant(np.zeros(sums.shape[-1], sums.dtype))
    return node.graph.apply(lambda sums, bias: scaled(sums, alpha) + scaled(bias, beta), sums, c)


def contracted(graph: Graph, operands: Sequence[Labelled], kept: Sequence[str]) -> Tensor:
    """Sums the product of the operands over all the labels that are not kept."""
    lengths: dict[str, int] = {}
    for x, labels in operands:
        for label, length in zip(labels, x.shape, strict=True):
            (lengths[label],) = np.broadcast_shapes(lengths.get(label, 1), length)
    summed = [label for label in lengths if label not in kept]

    def term(at: At, k: At) -> Expression:
        indices = dict(zip((*kept, *summed), (*at, *k), strict=True))
        factors = (x.broadcast([indices[label] for label in labels]) for x, labels in operands)
        return reduce(Op.MULTIPLY, factors)

    return graph.reduce(
        Op.ADD, [lengths[one] for one in kept], [lengths[one] for one in summed], term
    )


def labels_in(term: str, unnamed: int) -> list[str]:
    """The axes of an ellipsis are numbered from the last, as they broadcast."""
    before, ellipsis, after = term.partition("...")
    return [*before, *(f".{i}" for i in reversed(range(unnamed if ellipsis else 0))), *after]


@operator("Einsum")
def einsum(node: Node, /, *inputs: Tensor, equation: str) -> Tensor:
    check_types(*inputs)
    left, arrow, right = equation.replace(" ", "").partition("->")
    operands: list[Labelled] = [
        (x, labels_in(term, x.ndim - len(term) + 3))
        for x, term in zip(inputs, left.split(","), strict=True)
    ]
    if not arrow:
        right = "..." + "".join(sorted(c for c in left if c.isalpha() and left.count(c) == 1))
    unnamed = {one for _, labels in operands for one in labels if one.startswith(".")}
    kept = labels_in(right, len(unnamed))
    # Two at a time, so that each step is a product of matrices.
    while len(operands) > 2:
        later = {*kept, *(one for _, labels in operands[2:] for one in labels)}
        own = list(
            dict.fromkeys(one for _, labels in operands[:2] for one in labels if one in later)
        )
        operands[:2] = [(contracted(node.graph, operands[:2], own), own)]
    return contracted(node.graph, operands, kept)
