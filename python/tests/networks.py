"""Builds ONNX files for the tests."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper


class Builder:
    def __init__(self, seed=1, opset=17):
        self.random = np.random.default_rng(seed)
        self.opset = opset
        self.nodes, self.inputs, self.constants = [], [], []

    def input(self, name, *shape):
        self.inputs.append(helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape))
        return name

    def constant(self, value):
        self.constants.append(numpy_helper.from_array(np.asarray(value), f"c{len(self.constants)}"))
        return self.constants[-1].name

    def weights(self, *shape, terms=1):
        return self.constant((self.random.standard_normal(shape) / np.sqrt(terms)).astype("f4"))

    def __call__(self, operator, *inputs, outputs=1, **attributes):
        names = [f"v{len(self.nodes)}_{i}" for i in range(outputs)]
        self.nodes.append(
            helper.make_node(operator, inputs, names, f"node {len(self.nodes)}", **attributes)
        )
        return names[0] if outputs == 1 else names

    def dense(self, x, inputs, units):
        return self(
            "Gemm", x, self.weights(units, inputs, terms=inputs), self.weights(units), transB=1
        )

    def reshape(self, x, *shape):
        return self("Reshape", x, self.constant(shape))

    def graph(self, **outputs):
        self.nodes += [
            helper.make_node("Identity", [value], [name]) for name, value in outputs.items()
        ]
        ports = [
            helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in outputs
        ]
        return helper.make_graph(self.nodes, "test", self.inputs, ports, self.constants)

    def save(self, path, **outputs):
        graph = self.graph(**outputs)
        onnx.save(
            helper.make_model(
                graph, opset_imports=[helper.make_opsetid("", self.opset)], ir_version=8
            ),
            path,
        )
        return path


def mlp(path, sizes, seed=1):
    net = Builder(seed)
    x = net.dense(net.input("x", "batch", sizes[0]), *sizes[:2])
    for inputs, units in zip(sizes[1:], sizes[2:], strict=False):
        x = net.dense(net("Relu", x), inputs, units)
    return net.save(path, y=x)


def counter(path, seed=1):
    """Its output is its new state: a product of the old one, plus the input."""
    net = Builder(seed)
    total = net("Add", net.input("x", 1, 8), net("Tanh", net.dense(net.input("s", 1, 8), 8, 8)))
    return net.save(path, y=total, next=total)


def looping_cell(path, steps):
    """A recurrent cell in a `Loop`, as Keras exports its GRU."""
    net, cell = Builder(), Builder(2)
    types = {"step": onnx.TensorProto.INT64, "goes on": onnx.TensorProto.BOOL}
    cell.inputs = [helper.make_tensor_value_info(name, kind, [1]) for name, kind in types.items()]
    row = cell("Gather", "x", "step")
    total = cell("Add", row, cell.dense(cell.input("h", 1, 8), 8, 8))
    hidden = cell("Tanh", total)
    body = cell.graph(next=hidden, each=cell("Mul", row, row))
    body.output.insert(0, cell.inputs[1])
    body = onnx.compose.add_prefix_graph(body, "cell/")
    net.input("x", steps, 8)
    given = net.constant(steps), net.constant([True]), net.input("first", 1, 8)
    last, every = net("Loop", *given, body=body, outputs=2)
    return net.save(path, last=last, every=every)


def random_network(path, seed):
    """Branches that join again, with recurrent cells and convolutions. Returns the state."""
    net = Builder(seed)
    pick = net.random.choice
    widths = [4, 6, 12, 20, 36, 64, 132]
    values = [
        (net.input(f"x{i}", 1, size := int(pick(widths))), size) for i in range(pick([1, 1, 2]))
    ]
    outputs, state = {}, {}

    def recurrent(x, size, cell, gates, parts, **attributes):
        units = int(pick(widths[:5]))
        kept = [net.input(f"s{len(state) + i}", 1, 1, units) for i in range(parts)]
        weights = [net.weights(1, gates * units, terms, terms=terms) for terms in (size, units)]
        results = net(
            cell,
            net.reshape(x, 1, 1, size),
            *weights,
            net.weights(1, 2 * gates * units),
            "",
            *kept,
            outputs=1 + parts,
            hidden_size=units,
            **attributes,
        )
        for name, following in zip(kept, results[1:], strict=True):
            state[name], outputs[f"{name}_next"] = f"{name}_next", following
        return net.reshape(results[0], 1, units), units

    for _ in range(10):
        (x, size), (other, other_size) = values[-1], values[pick(len(values))]
        match pick(11):
            case 0 | 1:
                units = int(pick(widths))
                made = (
                    net(pick(["Relu", "Tanh", "Softplus", "Elu"]), net.dense(x, size, units)),
                    units,
                )
            case 2:
                made = (
                    net(
                        pick(["Add", "Mul", "Max"]),
                        x,
                        other if size == other_size else net.dense(other, other_size, size),
                    ),
                    size,
                )
            case 3:
                made = net("Concat", x, other, axis=1), size + other_size
            case 4:
                first, second = net("Split", net.dense(x, size, 2 * size), axis=1, outputs=2)
                made = net("Mul", first, net("Sigmoid", second)), size
            case 5:
                made = (
                    net(
                        "Add", net("LayerNormalization", x, net.weights(size), net.weights(size)), x
                    ),
                    size,
                )
            case 6:
                made = net("Mul", net("Softmax", x), net("ReduceMax", other)), size
            case 7:
                made = recurrent(x, size, "LSTM", 4, 2)
            case 8:
                made = recurrent(x, size, "GRU", 3, 1, linear_before_reset=int(pick(2)))
            case 9:
                wider = net(
                    "Conv",
                    net.reshape(x, 1, 2, -1),
                    net.weights(2, 1, 3, terms=3),
                    net.weights(2),
                    pads=[2, 2],
                    dilations=[2],
                    group=2,
                )
                made = net.reshape(net("Transpose", wider, perm=[0, 2, 1]), 1, size), size
            case _:
                name = net.input(f"s{len(state)}", 1, other_size)
                state[name], outputs[f"{name}_next"] = f"{name}_next", other
                made = net("Concat", x, name, axis=1), size + other_size
        values.append(made)
    outputs |= {"y": values[-1][0]} | ({"z": values[pick(len(values))][0]} if pick(2) else {})
    net.save(path, **outputs)
    return state


def by_onnx_runtime(path, **feeds):
    return onnxruntime.InferenceSession(path).run(None, feeds)
