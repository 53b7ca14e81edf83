"""What the regressors and classifiers of `ai.onnx.ml` do with their scores.

The standard leaves much of this open, above all for two classes, so it follows ONNX Runtime.
"""

import math
from collections.abc import Sequence

import numpy as np

from ...ir.expressions import Expression, Op
from ...ir.graph import Graph
from ...ir.tensors import Tensor, Unsupported
from .ranking import extreme_position
from .reductions import reduced
from .views import joined, unchecked_positions

TRANSFORMS = ("NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT")
"""In the order in which `TreeEnsemble` numbers them."""


def floats(graph: Graph, values: object) -> Tensor:
    """An attribute as a constant, which `update` can change."""
    with np.errstate(over="ignore"):
        return graph.constant(np.asarray(values, np.float32))


def softmax(graph: Graph, scores: Tensor, skips_zeros: bool = False) -> Tensor:
    def power(x: Expression, peak: Expression) -> Expression:
        if skips_zeros:
            return Op.WHERE(abs(x) > 1e-7, Op.EXP(x - peak), x * Op.EXP(-peak))
        return Op.EXP(x - peak)

    powers = graph.apply(power, scores, reduced(graph, Op.MAXIMUM, scores, [-1]))
    return graph.apply(Op.DIVIDE, powers, reduced(graph, Op.ADD, powers, [-1]))


def probit(graph: Graph, scores: Tensor) -> Tensor:
    """It uses Winitzki's approximation of the inverse error function, as ONNX Runtime does."""
    shape = 0.147

    def inverse(x: Expression, log: Expression) -> Expression:
        middle = 2 / (math.pi * shape) + 0.5 * log
        size = Op.SQRT(2 * (Op.SQRT(middle * middle - log / shape) - middle))
        return Op.WHERE(x < 0, -size, size)

    centred = graph.apply(lambda p: 2 * p - 1, scores)
    return graph.apply(inverse, centred, graph.apply(lambda x: Op.LOG((1 - x) * (1 + x)), centred))


def transformed(graph: Graph, scores: Tensor, transform: str) -> Tensor:
    """Only the probit applies to a single score."""
    if transform == "PROBIT":
        return probit(graph, scores)
    if transform == "NONE" or scores.shape[-1] == 1:
        return scores
    if transform == "LOGISTIC":
        return graph.apply(Op.SIGMOID, scores)
    return softmax(graph, scores, transform == "SOFTMAX_ZERO")


def of_both_classes(graph: Graph, score: Tensor, total: Tensor, transform: str) -> Tensor:
    """`score` is the second class's. Without the logistic transform, both add up to `total`."""
    if transform == "PROBIT":
        raise Unsupported("PROBIT is not defined for two classes with one score")
    if transform == "LOGISTIC":
        signs = floats(graph, [-1, 1])
        return graph.apply(lambda x, sign: Op.SIGMOID(x * sign), score, signs)
    return joined([graph.apply(Op.SUBTRACT, total, score), score], 1)


def labels_of(numbers: Sequence[int], strings: Sequence[str]) -> list[int]:
    """A message has no strings, so such a label is served as its index."""
    return list(numbers or range(len(strings)))


def label_of_best(graph: Graph, scores: Tensor, labels: Sequence[int]) -> Tensor:
    table = graph.constant(np.array(labels, np.int64))
    best = extreme_position(graph, Op.MAXIMUM, scores, 1).take(1, 0)
    position = unchecked_positions(graph, best, len(labels))
    return graph.build(best.shape, lambda *at: table[position(at)])


def label_by_limit(graph: Graph, score: Tensor, limit: Tensor, labels: Sequence[int]) -> Tensor:
    """The second of two labels goes to a score above the limit."""
    table = graph.constant(np.array(labels, np.int64))
    return graph.apply(
        lambda x, limit: Op.WHERE(x > limit, table[1], table[0]), score.take(1, 0), limit
    )
