"""Serves the labels that are strings as their indices, because a message has no strings."""

from typing import Any

import numpy as np
import onnx

from .pruning import names_read


def is_label_table(tensor: onnx.TensorProto, nodes: list[onnx.NodeProto]) -> bool:
    """Whether it is a vector of strings from which a classifier only picks its label."""
    if tensor.data_type != onnx.TensorProto.STRING or len(tensor.dims) != 1:
        return False
    readers = [node for node in nodes if tensor.name in names_read(node)]
    return bool(readers) and all(node.op_type == "ArrayFeatureExtractor" for node in readers)


def string_labels(proto: onnx.ModelProto) -> list[str]:
    """Those of the model's classifier, in the order of their indices."""
    nodes = list(proto.graph.node)
    tables = [one.string_data for one in proto.graph.initializer if is_label_table(one, nodes)]
    tables += [
        one.strings for node in nodes for one in node.attribute if one.name == "classlabels_strings"
    ]
    return [label.decode(errors="replace") for table in tables[:1] for label in table]


def as_served(answer: Any, proto: onnx.ModelProto, name: str) -> Any:
    """Turns the labels and the maps that ONNX Runtime gives for that output into arrays."""
    if isinstance(answer, list) and answer and isinstance(answer[0], dict):
        nodes = [node for node in proto.graph.node if node.op_type == "ZipMap"]
        node = next((one for one in nodes if name in one.output), nodes[0])
        keys = [
            key for one in node.attribute for key in (*one.ints, *map(bytes.decode, one.strings))
        ]
        return np.array([[row[key] for key in keys] for row in answer], np.float32)
    if isinstance(answer, np.ndarray) and answer.dtype == object:
        return np.vectorize(string_labels(proto).index, [np.int64])(answer)
    return answer
