"""Builds models of one `ai.onnx.ml` node, and compares their answers with ONNX Runtime's."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from interpreter import run
from onnx import helper, numpy_helper
from vigil.models.frontend.labels import as_served
from vigil.models.frontend.lowering import lower
from vigil.models.frontend.reading import Binding, ModelFile, bind

MODES = ["LEQ", "LT", "GTE", "GT", "EQ", "NEQ", "MEMBER"]
THRESHOLDS = np.float32([-np.inf, -2, -0.3, 0, 0.1, 1, 2, 5, np.inf])


def model_of(operator, rows, outputs=1, **attributes):
    """It has no standard opset."""
    names = ["y", "scores"][:outputs]
    node = helper.make_node(operator, ["x"], names, "only", domain="ai.onnx.ml", **attributes)
    item = helper.np_dtype_to_tensor_dtype(rows.dtype)
    x = helper.make_tensor_value_info("x", item, [None, *rows.shape[1:]])
    graph = helper.make_graph([node], "test", [x], [onnx.ValueInfoProto(name=n) for n in names])
    version = 5 if operator == "TreeEnsemble" else 4
    opsets = [helper.make_opsetid("ai.onnx.ml", version)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def expected(proto, rows):
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads, settings.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(proto.SerializeToString(), settings)
    answers = session.run(None, {proto.graph.input[0].name: rows})
    pairs = zip(answers, proto.graph.output, strict=True)
    return [as_served(answer, proto, output.name) for answer, output in pairs]


def interpreted(proto, rows):
    binding = Binding.of({proto.graph.input[0].name: rows.shape}, None, None)
    outputs, _, failed = run(lower(bind(ModelFile(Path("model.onnx"), proto), binding)), [rows])
    assert not failed
    return outputs


def assert_agrees(proto, rows):
    for got, wanted in zip(interpreted(proto, rows), expected(proto, rows), strict=True):
        np.testing.assert_allclose(got, wanted, 1e-4, 1e-5, strict=True)


def hard_rows(count=200, features=4):
    """They lie on the thresholds and beside them, and have NaNs and infinities."""
    beside = [np.nextafter(THRESHOLDS, end) for end in np.float32([-np.inf, np.inf])]
    values = np.concatenate([THRESHOLDS, THRESHOLDS, *beside, np.float32([np.nan, np.nan, 2.5])])
    return np.random.default_rng(1).choice(values, (count, features))


def whole_rows(count=200):
    """ONNX Runtime truncates the feature for some sets of members, and for others it does not."""
    return np.round(hard_rows(count))


def random_trees(count, splits, modes=MODES[:6], seed=1):
    """Returns the roots, and each node's tree and children, which are -1 for a leaf."""
    random, nodes, size = np.random.default_rng(seed), [], 2 * splits + 1
    for tree in range(count):
        own, leaves = [[tree, -1, -1]], [0]
        for _ in range(splits):
            own[leaves.pop(random.integers(len(leaves)))][1:] = new = len(own), len(own) + 1
            own += [[tree, -1, -1], [tree, -1, -1]]
            leaves += new
        nodes += own
    trees, yes, no = np.array(nodes).T
    pairs = zip(random.choice(modes, len(yes)), yes, strict=True)
    return {
        "nodes_treeids": trees.tolist(),
        "nodes_nodeids": list(range(size)) * count,
        "nodes_truenodeids": np.maximum(yes, 0).tolist(),
        "nodes_falsenodeids": np.maximum(no, 0).tolist(),
        "nodes_modes": ["LEAF" if child < 0 else f"BRANCH_{mode}" for mode, child in pairs],
        "nodes_featureids": random.integers(4, size=len(yes)).tolist(),
        "nodes_values": random.choice(THRESHOLDS, len(yes)).tolist(),
        "nodes_missing_value_tracks_true": random.integers(2, size=len(yes)).tolist(),
    }


def with_weights(nodes, prefix, outputs, low=-1.0, high=1.0):
    """Each leaf has a weight for each of the outputs."""
    leaves = np.repeat(np.flatnonzero(np.array(nodes["nodes_modes"]) == "LEAF"), len(outputs))
    return nodes | {
        f"{prefix}_treeids": np.take(nodes["nodes_treeids"], leaves).tolist(),
        f"{prefix}_nodeids": np.take(nodes["nodes_nodeids"], leaves).tolist(),
        f"{prefix}_ids": np.resize(outputs, len(leaves)).tolist(),
        f"{prefix}_weights": np.random.default_rng(2).uniform(low, high, len(leaves)).tolist(),
    }


def regressor(count, splits, targets=1, seed=1, **changes):
    attributes = with_weights(random_trees(count, splits, seed=seed), "target", range(targets))
    return model_of(
        "TreeEnsembleRegressor", hard_rows(1), n_targets=targets, **attributes | changes
    )


def ensemble(count, splits, **changes):
    """A `TreeEnsemble` of two targets, with every split mode."""
    nodes = {name: np.array(one) for name, one in random_trees(count, splits, MODES).items()}
    random, is_leaf = np.random.default_rng(3), nodes["nodes_modes"] == "LEAF"
    numbers = np.where(is_leaf, np.cumsum(is_leaf), np.cumsum(~is_leaf)) - 1
    first = nodes["nodes_treeids"] * (2 * splits + 1)
    modes = np.uint8([MODES.index(one[7:]) for one in nodes["nodes_modes"][~is_leaf]])
    sets = [
        [*random.choice([-2, 0, 1, 2, 5, 70], random.integers(1, 6), replace=False), np.nan]
        for _ in range((modes == 6).sum())
    ]
    attributes = {
        "nodes_modes": numpy_helper.from_array(modes),
        "nodes_splits": numpy_helper.from_array(np.float32(nodes["nodes_values"][~is_leaf])),
        "membership_values": numpy_helper.from_array(np.float32(np.concatenate(sets))),
        "leaf_weights": numpy_helper.from_array(random.random(is_leaf.sum(), np.float32)),
        "leaf_targetids": random.integers(2, size=is_leaf.sum()).tolist(),
        "tree_roots": list(range(0, count * splits, splits)),
    }
    for name in "nodes_featureids", "nodes_missing_value_tracks_true":
        attributes[name] = nodes[name][~is_leaf].tolist()
    for side in "true", "false":
        children = (first + nodes[f"nodes_{side}nodeids"])[~is_leaf]
        attributes[f"nodes_{side}nodeids"] = numbers[children].tolist()
        attributes[f"nodes_{side}leafs"] = is_leaf[children].astype(int).tolist()
    return model_of("TreeEnsemble", hard_rows(1), n_targets=2, **attributes | changes)
