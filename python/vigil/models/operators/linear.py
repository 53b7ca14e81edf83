"""Products with constant weights."""

import numpy as np

from ..graph import Tensor, Unsupported, Value
from .registry import Node, constant, operator


def transposed(x: Value) -> Value:
    return Tensor(x.items.swapaxes(-1, -2)) if isinstance(x, Tensor) else x.swapaxes(-1, -2)


@operator("MatMul")
def matmul(node: Node, a: Value, b: Value, /) -> Tensor:
    if isinstance(a, Tensor) and isinstance(b, Tensor):
        raise Unsupported(
            "neither side is constant; if one is an input of weights, give it in constants="
        )
    left, right = (np.arange(np.prod(side.shape)).reshape(side.shape) for side in (a, b))
    rows = np.atleast_2d(left)[..., :, None, :]
    columns = (right[None] if right.ndim == 1 else right.swapaxes(-1, -2))[..., None, :, :]
    if rows.shape[-1] != columns.shape[-1]:
        raise Unsupported(f"it multiplies the shape {a.shape} by {b.shape}")
    if isinstance(b, Tensor):
        product = node.graph.weighted_sums(constant(a, "one side"), rows, b, columns)
    else:
        product = node.graph.weighted_sums(b, columns, a, rows)
    return product[..., 0 if left.ndim == 1 else slice(None), 0 if right.ndim == 1 else slice(None)]


@operator("Gemm")
def gemm(
    node: Node,
    a: Value,
    b: Value,
    c: Value | None = None,
    /,
    *,
    alpha: float = 1,
    beta: float = 1,
    transA: int = 0,
    transB: int = 0,
) -> Value:
    a, b = transposed(a) if transA else a, transposed(b) if transB else b
    product = matmul(node, a, b) if isinstance(a, Tensor) or isinstance(b, Tensor) else a @ b
    if c is None or beta == 0:
        # Exporters leave out a bias of zeros, and `update` may bring one that has been trained.
        c = np.zeros(product.shape[-1])
    return node.graph.apply(lambda sums, bias: alpha * sums + beta * bias, product, c)
