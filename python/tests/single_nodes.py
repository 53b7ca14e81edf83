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
from vigil.models.frontend.folding import BY_REFERENCE
from vigil.models.frontend.values import is_sent

# The positions of the inputs that must be constant, because they decide shapes.
SETTINGS = {
    **dict.fromkeys([*BY_REFERENCE, "ConstantOfShape", "Range"], (0, 1, 2, 3, 4)),
    **dict.fromkeys(["CumProd", "CumSum", "Expand", "OneHot", "Reshape", "Split"], (1,)),
    **dict.fromkeys(["AffineGrid", "CenterCropPad", "Squeeze", "Tile", "TopK", "Unsqueeze"], (1,)),
    **dict.fromkeys(["DFT", "Resize", "Slice", "Upsample"], (1, 2, 3, 4)),
    "Dropout": (2,),
    "Loop": (0, 1),
    "Pad": (1, 3),
    "STFT": (1, 3),
}


def may_be_live(operator, position, array):
    settings = (1,) if operator.startswith("Reduce") else SETTINGS.get(operator, ())
    return position not in settings and array.size > 0 and is_sent(array.dtype)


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
    got, wanted = np.asarray(got), np.asarray(wanted)
    if got.shape != wanted.shape:
        return False
    if wanted.dtype.kind in "biu":
        return np.array_equal(got, wanted)
    tolerance = {"bfloat16": 2e-2, "float16": 3e-3}.get(wanted.dtype.name, 1e-4)
    return np.allclose(got.astype(float), wanted.astype(float), tolerance, tolerance / 10, True)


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
            # A subgraph may read its parent's values, and its nodes belong to one opset.
            if any(one.type == onnx.AttributeProto.GRAPH for one in node.attribute):
                continue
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
        ("GRU", 3, {"direction": "bidirectional", "linear_before_reset": 1}),
        ("LSTM", 4, {"direction": "bidirectional", "input_forget": 1}),
        ("RNN", 1, {"direction": "bidirectional", "activations": ["Relu", "Tanh"]}),
        ("RNN", 1, {"activations": ["ScaledTanh"], **hard}),
    ]:
        ways = 2 if more.get("direction") == "bidirectional" else 1
        weights = floats(ways, 2 * gates, 4), floats(ways, 2 * gates, 2), floats(ways, 4 * gates)
        yield case(operator, x, *weights, outputs=2, hidden_size=2, **more)
        lengths = np.int32([3, 1, 2])
        yield case(operator, floats(3, 3, 4), *weights, lengths, outputs=2, hidden_size=2, **more)
    # These weights do not fit in registers.
    weights = floats(2, 4 * 131, 4), floats(2, 4 * 131, 131) / 12
    yield case("LSTM", x, *weights, outputs=3, hidden_size=131, direction="bidirectional")

    image = floats(2, 4, 5, 3)
    for kernel, stride, dilation, group in product((1, 3, 4), (1, 2, 3), (1, 2), (1, 2)):
        window = {"strides": [stride, 2], "dilations": [dilation, 1], "group": group}
        extra = {"pads": [1, 0, kernel // 2, 1], "output_padding": [stride - 1, 1]}
        yield case(
            "ConvTranspose", image, floats(4, 3, kernel, 2), floats(3 * group), **window, **extra
        )
    for how in "SAME_UPPER", "SAME_LOWER", "VALID":
        yield case("ConvTranspose", image, floats(4, 1, 3, 4), strides=[2, 2], auto_pad=how)
    yield case("MaxPool", image.round(), kernel_shape=[2, 2], pads=[1, 0, 1, 1], outputs=2)
    yield case("GlobalLpPool", image, p=3)
    yield case("LpNormalization", x * (x[..., :1] > 0), p=1)
    yield case("GroupNormalization", image, *floats(2, 4), num_groups=2)
    for mode, scales in product(("linear", "nearest"), ([1, 1, 2, 3], [1, 1, 1.5, 0.7])):
        yield Case(f"{mode} {scales}", "Resize", 10, [image, np.float32(scales)], {"mode": mode})
        for how in "align_corners", "asymmetric", "half_pixel", "pytorch_half_pixel":
            given = image, np.float32([]), np.float32(scales)
            yield case("Resize", *given, mode=mode, coordinate_transformation_mode=how)
    for length, exclusive, reverse in product((70, 2100), (0, 1), (0, 1)):
        whole = random.integers(-9, 9, (length, 2))
        yield case("CumSum", whole, 0, exclusive=exclusive, reverse=reverse)
    for (length, k), largest in product(
        ((9, 9), (401, 1), (401, 100), (5003, 40), (700, 333)), (0, 1)
    ):
        tied = (3 * floats(2, length)).round()
        tied[1, 5:] = -np.inf if largest else np.inf
        yield case("TopK", tied, [k], largest=largest, outputs=2)
    yield case("TopK", np.array([5, -(2**63), 2**63 - 1, 5]), [3], largest=0, outputs=2)
    for indices in [[1, 1], [1, 2]], [[0, 2], [1, 0]], [[-1, -1], [-1, -2]]:
        yield case("ScatterND", x, indices, floats(2, 4))
    yield case("ScatterND", x, [[1]], floats(1, 3, 4))
    yield case("ScatterElements", x, np.array([[[3, -4], [1, 2]]]), floats(1, 2, 2), axis=2)
    yield case("Einsum", x, floats(4, 5), floats(2, 5), equation="bij,jk,bk->ib")
    yield case("Einsum", x, floats(1, 4, 2), equation="...ij,...jk")
    yield case("MatMul", floats(4), floats(3, 4, 2))
    yield case("MatMul", floats(2, 1, 3, 4), floats(5, 4, 2))
    for operator in "Asinh", "Atan", "Sinh":
        yield case(operator, np.float32([-50, -1.1, -1e-6, 0, 0.4, 1, 7]))
    for inverse in 0, 1:
        yield case("DFT", floats(2, 6, 2), 5, inverse=inverse)
    yield case("DFT", floats(2, 7, 1), onesided=1)
    yield case("STFT", floats(2, 21, 1), 3, floats(8))
    for operator in "Acos", "Asin":
        yield case(operator, np.float32([-1, -0.3, 0, 0.999, 1, 2]))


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
    for case in (*own_cases(), *filter(is_small, standard_single_nodes())):
        for opset in versions_of(case.operator) if case.operator in operators else ():
            if (adapted := at_opset(case, opset)) and (answered := with_answers(adapted)):
                yield answered
