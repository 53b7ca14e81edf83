"""The operators of `ai.onnx.ml` against ONNX Runtime, without compiling."""

import numpy as np
import onnx
import pytest
import vigil
from interpreter import lowered_proto, run
from ml_nodes import (
    assert_agrees,
    ensemble,
    hard_rows,
    interpreted,
    model_of,
    random_trees,
    regressor,
    whole_rows,
    with_weights,
)
from onnx import helper

ROWS = np.float32([[1, -2, 0.5], [0, 0, 0], [-1, -3, -0.25], [2, 7, 1]])
WITH_NANS = np.where(ROWS == 1, np.float32(np.nan), ROWS)
WHOLE = ROWS.astype(np.int64)
WEIGHTS = np.linspace(-1, 1, 9).tolist()
TRANSFORMS = ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"]


@pytest.mark.parametrize(
    ("operator", "rows", "attributes"),
    [
        ("Scaler", WHOLE, {"offset": [1.0, 2, 3], "scale": [0.5, 2, -1]}),
        (
            "Imputer",
            WITH_NANS,
            {"imputed_value_floats": [4.0, 5, 6], "replaced_value_float": np.nan},
        ),
        ("Imputer", WHOLE, {"imputed_value_int64s": [9], "replaced_value_int64": 0}),
        *(("Normalizer", ROWS, {"norm": norm}) for norm in ("L1", "L2", "MAX")),
        ("Binarizer", ROWS, {"threshold": 0.5}),
        ("FeatureVectorizer", ROWS, {"inputdimensions": [5]}),
        ("OneHotEncoder", ROWS, {"cats_int64s": [7, 0, -2]}),
        ("LabelEncoder", WHOLE, {"keys_int64s": [7, 0], "values_floats": [1.5, 2]}),
        ("LabelEncoder", WITH_NANS, {"keys_floats": [np.nan, 0.5], "values_int64s": [4, 3]}),
        ("ZipMap", ROWS, {"classlabels_strings": ["c", "a", "b"]}),
        ("LinearRegressor", ROWS, {"coefficients": WEIGHTS, "targets": 3}),
        ("LinearRegressor", ROWS, {"coefficients": WEIGHTS[:3], "intercepts": [2.0]}),
    ],
)
def test_a_step_of_a_pipeline(operator, rows, attributes):
    assert_agrees(model_of(operator, rows, **attributes), rows)


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("scores", [1, 3])
def test_a_linear_classifier(scores, transform):
    for labels in {"classlabels_ints": [8, 3, 5]}, {"classlabels_strings": ["c", "a", "b"]}:
        attributes = {name: given[: max(scores, 2)] for name, given in labels.items()}
        attributes |= {"coefficients": WEIGHTS[: 3 * scores], "intercepts": [0.0, 1, -1][:scores]}
        proto = model_of("LinearClassifier", ROWS, 2, post_transform=transform, **attributes)
        assert_agrees(proto, ROWS)


def test_an_unknown_category_fails_the_request_if_the_model_says_so():
    network = lowered_proto(model_of("OneHotEncoder", WHOLE, cats_int64s=[0, 1], zeros=0))
    assert [run(network, [row])[2] for row in ([0, 1, 1], [0, 2, 1])] == [False, True]


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize(("targets", "aggregate"), [(1, "SUM"), (3, "AVERAGE")])
def test_a_regressor_with_every_split_mode(targets, aggregate, transform):
    more = {"aggregate_function": aggregate, "base_values": [0.5, 1, -1][:targets]}
    assert_agrees(regressor(12, 9, targets, post_transform=transform, **more), hard_rows())


def test_the_probit():
    attributes = with_weights(random_trees(3, 5), "target", [0], 0.02, 0.3)
    attributes |= {"n_targets": 1, "post_transform": "PROBIT"}
    assert_agrees(model_of("TreeEnsembleRegressor", hard_rows(), **attributes), hard_rows())


@pytest.mark.parametrize("aggregate", [0, 1])
def test_an_ensemble_with_sets_of_members(aggregate):
    assert_agrees(ensemble(12, 9, aggregate_function=aggregate, post_transform=3), whole_rows())


def test_an_ensemble_numbers_its_transforms_as_the_standard_does():
    """ONNX Runtime exchanges these two."""
    sums, softmax, logistic = (
        interpreted(ensemble(3, 9, post_transform=n), hard_rows())[0] for n in range(3)
    )
    np.testing.assert_allclose(softmax, np.exp(sums) / np.exp(sums).sum(1, keepdims=True), 1e-5)
    np.testing.assert_allclose(logistic, 1 / (1 + np.exp(-sums)), 1e-5)


@pytest.mark.parametrize("transform", TRANSFORMS[:3])
@pytest.mark.parametrize("low", [-0.4, 0.0])
@pytest.mark.parametrize("classes", [[0], [1], [0, 1], [0, 1, 2]], ids=str)
def test_a_classifier_of_trees(classes, low, transform):
    attributes = with_weights(random_trees(3, 6), "class", classes, low, 0.4)
    attributes |= {"classlabels_int64s": [8, 3, 5][: max(len(classes), 2)]}
    for base in None, [0.1, -0.2, 0.3] if len(classes) == 3 else [0.1]:
        given = attributes | {"base_values": base, "post_transform": transform}
        assert_agrees(model_of("TreeEnsembleClassifier", hard_rows(), 2, **given), hard_rows())


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"nodes_truenodeids": [0, 0, 0]}, "they have a cycle"),
        ({"nodes_falsenodeids": [7, 0, 0]}, "the tree 0 has no node 7"),
        ({"nodes_featureids": [4, 0, 0]}, "reads the feature 4, which is out of range"),
        ({"nodes_nodeids": [0, 1, 1]}, "the same number"),
        ({"nodes_values": [0.5]}, "cut off"),
        ({"target_ids": [0, 1]}, "the output 1, which is out of range"),
        ({"target_weights": [np.nan, 1]}, "not a number"),
        ({"aggregate_function": "MAX"}, "aggregate_function='MAX' is not supported"),
    ],
)
def test_damaged_trees_are_refused(change, cause):
    with pytest.raises(vigil.ModelError, match=f"'only'.*{cause}"):
        lowered_proto(regressor(1, 1, **change))


def test_an_old_opset_matters_only_to_the_nodes_that_have_changed_since():
    def with_last_node(operator, **attributes):
        proto = model_of("Binarizer", ROWS)
        proto.opset_import.append(helper.make_opsetid("", 5))
        proto.graph.node.append(helper.make_node(operator, ["y"], ["z"], **attributes))
        proto.graph.output[0].CopyFrom(onnx.ValueInfoProto(name="z"))
        return proto

    assert run(lowered_proto(with_last_node("Identity")), [ROWS[0]])[0][0].tolist() == [[1, 0, 1]]
    with pytest.raises(vigil.ModelError, match="has opset 5"):
        lowered_proto(with_last_node("Relu"))
