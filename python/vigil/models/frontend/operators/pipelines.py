"""The operators of `ai.onnx.ml` that scikit-learn's pipelines export, apart from the trees."""

from collections.abc import Sequence

import numpy as np

from ...ir.evaluation import Array
from ...ir.expressions import FLOAT, INT32, INT64, Coordinate, Expression, Literal, Op, is_float
from ...ir.graph import At, Graph
from ...ir.tensors import Tensor, Unsupported
from ..values import converted
from .elementwise import is_nan
from .linear import gemm
from .reductions import reduced, square
from .registry import Node, ml_operator
from .scores import (
    TRANSFORMS,
    floats,
    label_by_limit,
    label_of_best,
    labels_of,
    of_both_classes,
    transformed,
)
from .views import gathered, joined, padded_to, unchecked_positions, zero

Floats = Sequence[float]


def rows_of(graph: Graph, x: Tensor) -> Tensor:
    """In floats. A vector is one row."""
    return converted(graph, x.reshape(x.shape[0] if x.ndim > 1 else 1, -1), FLOAT)


def matches(x: Expression, key: Expression) -> Expression:
    """A NaN matches a NaN."""
    return Op.EQUAL(x, key) | (is_nan(x) & is_nan(key)) if is_float(x.dtype) else Op.EQUAL(x, key)


@ml_operator("Scaler")
def scale_features(node: Node, x: Tensor, /, *, offset: Floats = (0,), scale: Floats) -> Tensor:
    graph = node.graph
    constants = floats(graph, offset), floats(graph, scale)
    return graph.apply(lambda x, offset, scale: (x.astype(FLOAT) - offset) * scale, x, *constants)


@ml_operator("Imputer")
def impute(
    node: Node,
    x: Tensor,
    /,
    *,
    imputed_value_floats: Floats = (),
    imputed_value_int64s: Sequence[int] = (),
    replaced_value_float: float = 0,
    replaced_value_int64: int = 0,
) -> Tensor:
    given = (
        (replaced_value_float, imputed_value_floats)
        if is_float(x.dtype)
        else (replaced_value_int64, imputed_value_int64s)
    )
    old, new = (node.graph.constant(np.array(one, x.dtype)) for one in given)
    return node.graph.apply(lambda x, old, new: Op.WHERE(matches(x, old), new, x), x, old, new)


@ml_operator("Normalizer", norm=("L1", "L2", "MAX"))
def normalise_rows(node: Node, x: Tensor, /, *, norm: str = "MAX") -> Tensor:
    graph = node.graph
    rows = rows_of(graph, x)
    if norm == "MAX":
        size = reduced(graph, Op.MAXIMUM, rows, [1])
    else:
        size = reduced(graph, Op.ADD, graph.apply(Op.ABS if norm == "L1" else square, rows), [1])
        size = size if norm == "L1" else graph.apply(Op.SQRT, size)
    made = graph.apply(lambda x, size: Op.WHERE(Op.EQUAL(size, 0), x, x / size), rows, size)
    return made.reshape(*x.shape)


@ml_operator("Binarizer")
def binarise(node: Node, x: Tensor, /, *, threshold: float = 0) -> Tensor:
    limit = floats(node.graph, threshold)
    return node.graph.apply(lambda x, limit: (x.astype(FLOAT) > limit).astype(x.dtype), x, limit)


@ml_operator("ArrayFeatureExtractor")
def extract_features(node: Node, x: Tensor, indices: Tensor, /) -> Tensor:
    rows = x if x.ndim > 1 else x.reshape(1, -1)
    return gathered(node.graph, rows, indices.reshape(-1), rows.ndim - 1)


@ml_operator("FeatureVectorizer")
def join_features(node: Node, /, *inputs: Tensor, inputdimensions: Sequence[int]) -> Tensor:
    """Each input is cut to its length, or filled up with zeros."""
    pairs = zip(inputs, inputdimensions, strict=True)
    return joined([padded_to(rows_of(node.graph, x), n, zero(FLOAT)) for x, n in pairs], 1)


@ml_operator("OneHotEncoder")
def encode_one_hot(
    node: Node, x: Tensor, /, *, cats_int64s: Sequence[int], zeros: int = 1
) -> Tensor:
    graph, categories = node.graph, node.graph.constant(np.array(cats_int64s, np.int64))
    if is_float(x.dtype):
        # Converting a NaN or a huge number is undefined, and neither is a category.
        x = graph.apply(lambda x: Op.WHERE(abs(x) < 2.0**62, x, -(2.0**62)), x)
    marks = graph.apply(Op.EQUAL, converted(graph, x, INT64).reshape(*x.shape, 1), categories)
    if not zeros:
        graph.require(reduced(graph, Op.MAXIMUM, marks, [-1]))
    return converted(graph, marks, FLOAT)


@ml_operator("LabelEncoder")
def encode_labels(
    node: Node,
    x: Tensor,
    /,
    *,
    keys_floats: Floats = (),
    keys_int64s: Sequence[int] = (),
    keys_tensor: Array | None = None,
    values_floats: Floats = (),
    values_int64s: Sequence[int] = (),
    values_tensor: Array | None = None,
    default_float: float = -0.0,
    default_int64: int = -1,
    default_string: str = "",
    default_tensor: Array | None = None,
) -> Tensor:
    graph = node.graph
    keys = np.array(keys_floats or keys_int64s if keys_tensor is None else keys_tensor)
    values = np.array(values_floats or values_int64s if values_tensor is None else values_tensor)
    if (
        not keys.size
        or keys.shape != values.shape
        or {keys.dtype.kind, values.dtype.kind} - {*"if"}
    ):
        raise Unsupported("it needs a value for each key, and both must be numbers")
    dtype, default = (FLOAT, default_float) if is_float(values.dtype) else (INT64, default_int64)
    values = np.append(values, default if default_tensor is None else default_tensor)
    known, table = graph.constant(keys.astype(x.dtype)), graph.constant(values.astype(dtype))

    def candidate(at: At, k: At) -> Expression:
        return Op.WHERE(
            matches(x[at], known[k]), Coordinate(INT32, k[0]), Literal(INT32, keys.size)
        )

    found = graph.reduce(Op.MINIMUM, x.shape, keys.shape, candidate)
    position = unchecked_positions(graph, found, values.size)
    return graph.build(x.shape, lambda *at: table[position(at)])


@ml_operator("ZipMap")
def zip_map(
    node: Node,
    x: Tensor,
    /,
    *,
    classlabels_int64s: Sequence[int] = (),
    classlabels_strings: Sequence[str] = (),
) -> Tensor:
    """The scores stay an array, in the order of the labels."""
    return rows_of(node.graph, x)


def linear_scores(node: Node, x: Tensor, coefficients: Floats, intercepts: Floats) -> Tensor:
    graph = node.graph
    rows = rows_of(graph, x)
    if len(coefficients) != len(intercepts) * rows.shape[1]:
        raise Unsupported(
            f"it has {len(coefficients)} coefficients for {len(intercepts)} scores of "
            f"{rows.shape[1]} features"
        )
    weights = floats(graph, np.reshape(coefficients, (len(intercepts), -1)))
    return gemm(node, rows, weights, floats(graph, intercepts), transB=1)


@ml_operator("LinearRegressor", post_transform=TRANSFORMS)
def regress_linearly(
    node: Node,
    x: Tensor,
    /,
    *,
    coefficients: Floats,
    intercepts: Floats = (),
    post_transform: str = "NONE",
    targets: int = 1,
) -> Tensor:
    scores = linear_scores(node, x, coefficients, intercepts or [0] * targets)
    return transformed(node.graph, scores, post_transform)


@ml_operator("LinearClassifier", post_transform=TRANSFORMS)
def classify_linearly(
    node: Node,
    x: Tensor,
    /,
    *,
    coefficients: Floats,
    intercepts: Floats = (),
    classlabels_ints: Sequence[int] = (),
    classlabels_strings: Sequence[str] = (),
    multi_class: int = 0,
    post_transform: str = "NONE",
) -> list[Tensor]:
    graph, labels = node.graph, labels_of(classlabels_ints, classlabels_strings)
    scores = linear_scores(node, x, coefficients, intercepts or [0] * len(labels))
    if scores.shape[1] > 1:
        if len(labels) != scores.shape[1]:
            raise Unsupported(f"it has {len(labels)} labels for {scores.shape[1]} scores")
        return [label_of_best(graph, scores, labels), transformed(graph, scores, post_transform)]
    label = label_by_limit(graph, scores, floats(graph, 0), labels if len(labels) == 2 else [0, 1])
    if len(labels) == 2:
        return [label, of_both_classes(graph, scores, floats(graph, 1), post_transform)]
    return [label, transformed(graph, scores, post_transform)]
