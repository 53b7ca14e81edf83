"""Models of one node, at every version of its operator, with ONNX Runtime's answers."""

import warnings
from dataclasses import dataclass, replace
from functools import cache
from itertools import product

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper
from onnx.backend.test.case.node import collect_testcases


@dataclass(frozen=True)
class Case:
    name: str
    operator: str
    opset: int
    inputs: list
    attributes: dict
    outputs: int = 1
    answers: tuple = ()

    def node(self, prefix=""):
        return helper.make_node(
            self.operator,
            ["" if one is None else f"{prefix}in{i}" for i, one in enumerate(self.inputs)],
            [f"{prefix}out{i}" for i in range(self.outputs)],
            **self.attributes,
        )

    def feeds(self, prefix=""):
        return {f"{prefix}in{i}": one for i, one in enumerate(self.inputs) if one is not None}


def port(name, array):
    kind = helper.np_dtype_to_tensor_dtype(array.dtype)
    return helper.make_tensor_value_info(name, kind, array.shape)


def model_of(nodes, opset, inputs, outputs, constants=()):
    graph = helper.make_graph(nodes, "cases", inputs, outputs, constants)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10)


def array_of(value):
    return numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def is_small(case):
    return sum(np.size(one) for one in case.inputs) < 2000


def agree(got, wanted):
    if wanted.dtype.kind != "f":
        return got.shape == wanted.shape and np.array_equal(got, wanted)
    tolerance = 2e-3 if wanted.dtype == np.float16 else 1e-4
    return got.shape == wanted.shape and np.allclose(got, wanted, tolerance, tolerance / 10, True)


@cache
def standard_cases():
    with warnings.catch_warnings(action="ignore"):
        return collect_testcases(None)


def standard_single_nodes():
    for case in standard_cases():
        graph = case.model.graph
        if len(graph.node) != 1 or graph.node[0].domain or not all(graph.node[0].output):
            continue
        (node,) = graph.node
        arrays = [array_of(one) for one in case.data_sets[0][0]]
        if all(isinstance(one, np.ndarray | np.generic) for one in arrays):
            given = {
                value.name: np.asarray(a) for value, a in zip(graph.input, arrays, strict=True)
            }
            inputs = [given.get(name) for name in node.input]
            attributes = {one.name: helper.get_attribute_value(one) for one in node.attribute}
            opset = case.model.opset_import[0].version
            made = Case(case.name, node.op_type, opset, inputs, attributes, len(node.output))
            # ONNX Runtime is no judge where it differs from the standard's own answer.
            theirs = with_answers(made) if is_small(made) else None
            if theirs is None or all(
                map(agree, theirs.answers, map(array_of, case.data_sets[0][1]))
            ):
                yield made


def own_cases():
    """What ONNX's own cases leave out."""
    random = np.random.default_rng(1)

    def floats(*shape):
        return random.standard_normal(shape).astype("f4")

    def case(operator, *inputs, outputs=1, **attributes):
        arrays = [one if one is None else np.asarray(one) for one in inputs]
        name = f"{operator} {[np.shape(one) for one in arrays]} {attributes}"
        return Case(name, operator, 21, arrays, attributes, outputs)

    x = floats(2, 3, 4)
    largest = np.finfo("f4").max
    extreme = np.array([[-largest] * 3, [largest, 1, 2], [-np.inf, 0, 100], [-100, 90, -90]], "f4")
    for operator in "Softmax", "LogSoftmax", "Hardmax":
        yield from (case(operator, x, axis=axis) for axis in (0, 1, -2))
        yield case(operator, extreme)
    for operator in "Elu", "Erf", "Mish", "Relu", "Sigmoid", "Softplus", "Tanh":
        yield case(operator, extreme[3])
    yield case("ReduceLogSumExp", extreme[2:], [1])
    for axes in [-2, -1], [3, 0], [-1, 1]:
        yield case("Unsqueeze", floats(2, 3), axes)
        yield case("Squeeze", np.expand_dims(floats(2, 3), axes), axes)
    for start, end, step in product((-9, -2, 1, 9), (-(2**63), -2, 0, 9), (-2, -1, 1)):
        yield replace(case("Slice", x, [start], [end], [2], [step]), name=f"{start}:{end}:{step}")
    yield case("Slice", x, [-3, 1], [9, -1], [2, 1])
    yield case("Pad", x, [0, -1, 2, 1, 0, -1], np.float32(3))
    yield case("Pad", x, [0, 1, 2, 0, 2, 0], mode="reflect")
    yield case("BatchNormalization", x, *floats(3, 3), abs(floats(3)), momentum=0.9)
    yield case("InstanceNormalization", x, *floats(2, 3))
    yield case("DepthToSpace", floats(1, 8, 2, 3), blocksize=2)
    yield Case("TopK with k as an attribute", "TopK", 9, [x], {"k": 2}, 2)
    yield case("CastLike", x, np.float16(0))
    yield case("Equal", x.round(), np.float32(1))
    yield case("Equal", x > 0, True)
    whole = np.array([-7, -1, 0, 7, 2**60 + 1])
    for operator in "Add", "Div", "Max", "Mod", "Mul", "Sub":
        yield case(operator, whole, np.array([2, -2, 3, -2, 3]))
    yield case("ReduceMean", np.array([[-7, 2], [7, 2]]), [1])
    yield case("Cast", 3 * x, to=onnx.TensorProto.INT64)
    yield case("DequantizeLinear", np.int8([[-3, 5]]), np.float32(0.5), np.int8(1))
    yield case("Conv", floats(2, 4, 7, 6), floats(6, 2, 3, 2), floats(6), group=2, dilations=[2, 1])
    for stride, padding in product(
        (1, 2, 3),
        (
            {"pads": [0, 1]},
            {"pads": [2, 1]},
            {"auto_pad": "SAME_UPPER"},
            {"auto_pad": "SAME_LOWER"},
        ),
    ):
        line, window = floats(2, 2, 9), {"strides": [stride], "kernel_shape": [4], **padding}
        yield case("Conv", line, floats(3, 2, 4), **window)
        for more in [{}, {"ceil_mode": 1}][: 1 + ("pads" in padding)]:
            yield case("MaxPool", line, **window, **more)
            yield case("AveragePool", line, **window, **more)
            yield case("AveragePool", line, **window, **more, count_include_pad=1)
    hard = {"activation_alpha": [0.3], "activation_beta": [0.4]}
    for operator, gates, more in [
        ("LSTM", 4, {"activations": ["HardSigmoid", "Tanh", "Softsign"], **hard}),
        ("LSTM", 4, {"clip": 0.5}),
        ("LSTM", 4, {"direction": "reverse"}),
        ("GRU", 3, {"activations": ["HardSigmoid", "Relu"], **hard}),
        ("GRU", 3, {"clip": 0.5, "linear_before_reset": 1}),
        ("GRU", 3, {"direction": "bidirectional"}),
    ]:
        ways = 2 if more.get("direction") == "bidirectional" else 1
        weights = floats(ways, 2 * gates, 4), floats(ways, 2 * gates, 2), floats(ways, 4 * gates)
        yield case(operator, x, *weights, outputs=2, hidden_size=2, **more)


def at_opset(case, opset):
    """Inputs and attributes have changed places between versions. None if that one lacks some."""
    own, other = (onnx.defs.get_schema(case.operator, one) for one in (case.opset, opset))
    inputs, attributes = list(case.inputs), dict(case.attributes)
    for index in reversed(range(other.max_input, len(inputs))):
        if (value := inputs.pop()) is not None:
            attributes[own.inputs[index].name.removeprefix("constant_")] = value.tolist()
    for index, formal in enumerate(other.inputs):
        if formal.name in attributes:
            inputs += [None] * (index - len(inputs)) + [np.array(attributes.pop(formal.name))]
    if attributes.keys() - other.attributes.keys() or [] in attributes.values():
        return None
    # Nothing says which values an attribute may have in which version.
    if attributes.get("reduction") == b"mean" and opset < case.opset:
        return None
    return replace(case, opset=opset, inputs=inputs, attributes=attributes)


def with_answers(case):
    """None if ONNX Runtime refuses it."""
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads, settings.log_severity_level = 1, 4
    feeds, node = case.feeds(), case.node()
    outputs = [onnx.ValueInfoProto(name=name) for name in node.output]
    model = model_of([node], case.opset, [port(*feed) for feed in feeds.items()], outputs)
    try:
        answers = onnxruntime.InferenceSession(model.SerializeToString(), settings).run(None, feeds)
    except Exception:
        return None
    is_plain = all(isinstance(one, np.ndarray) and one.dtype.kind in "biuf" for one in answers)
    # It returns the bytes of the floats that NumPy lacks.
    is_plain &= case.attributes.get("to", 0) < onnx.TensorProto.BFLOAT16
    return replace(case, answers=tuple(answers)) if is_plain else None


@cache
def versions_of(operator):
    """An opset for each version of the operator from opset 9 on."""
    schemas = onnx.defs.get_all_schemas_with_history()
    return sorted({max(one.since_version, 9) for one in schemas if one.name == operator})


def at_every_version(operators):
    for case in (*own_cases(), *standard_single_nodes()):
        for opset in (
            versions_of(case.operator) if case.operator in operators and is_small(case) else ()
        ):
            if (adapted := at_opset(case, opset)) and (answered := with_answers(adapted)):
                yield answered
