"""Seeded random models of convolutions, attention, recurrences, loops and indices."""

import numpy as np
import onnx
from networks import Builder
from onnx import TensorProto, helper

SIZES = [3, 5, 7, 11, 13, 17, 19, 37]


class Inner(Builder):
    """Builds a subgraph, whose names differ from those around it."""

    def __init__(self, outer):
        super().__init__(outer.random.integers(1 << 30), outer.opset)
        self.prefix = f"{self.random.integers(1 << 30)}/"

    def typed_input(self, name, kind, *shape):
        self.inputs.append(helper.make_tensor_value_info(self.prefix + name, kind, shape))
        return self.prefix + name

    def input(self, name, *shape):
        return self.typed_input(name, TensorProto.FLOAT, *shape)

    def constant(self, value):
        self.constants[-1].name = self.prefix + super().constant(value)
        return self.constants[-1].name

    def __call__(self, operator, *inputs, outputs=1, **attributes):
        super().__call__(operator, *inputs, outputs=outputs, **attributes)
        names = self.nodes[-1].output
        names[:] = [self.prefix + name for name in names]
        return names[0] if outputs == 1 else list(names)

    def body(self, *results):
        ports = [onnx.ValueInfoProto(name=self("Identity", one)) for one in results]
        return helper.make_graph(self.nodes, self.prefix, self.inputs, ports, self.constants)


class Layers:
    """Each layer takes a matrix of (row, column), and returns another with its shape."""

    def __init__(self, seed):
        self.net = Builder(seed, opset=18)
        self.state, self.outputs = {}, {}

    def pick(self, *choices):
        return choices[self.net.random.integers(len(choices))]

    def size(self):
        return self.pick(*SIZES)

    def project(self, x, columns, units):
        return self.net("MatMul", x, self.net.weights(columns, units, terms=columns))

    def image(self, x, rows, columns, channels):
        """As (1, channel, row, column)."""
        net = self.net
        planes = net("Mul", net.reshape(x, 1, 1, rows, columns), net.weights(channels, 1, columns))
        return net("Tanh", planes)

    def matrix(self, image, channels, rows, columns):
        by_row = self.net("Transpose", image, perm=[0, 2, 1, 3])
        units = self.size()
        flat = self.net.reshape(by_row, rows, channels * columns)
        return self.project(flat, channels * columns, units), rows, units

    def convolution(self, x, rows, columns):
        net, group = self.net, self.pick(1, 1, 3)
        depth, each = self.pick(1, 3, 5), self.pick(1, 2, 7)
        kernel, strides, gaps = ([self.pick(1, 2, 3) for _ in "hw"] for _ in range(3))
        spans = [(k - 1) * gap + 1 for k, gap in zip(kernel, gaps, strict=True)]
        y = net(
            "Conv",
            self.image(x, rows, columns, group * depth),
            net.weights(group * each, depth, *kernel, terms=depth * np.prod(kernel)),
            *[net.weights(group * each)] * self.pick(0, 1),
            group=group,
            strides=strides,
            dilations=gaps,
            pads=[span // 2 for span in spans] + [(span - 1) // 2 for span in spans],
        )
        lengths = (-(-n // stride) for n, stride in zip((rows, columns), strides, strict=True))
        return self.matrix(net("Relu", y), group * each, *lengths)

    def transposed_convolution(self, x, rows, columns):
        net, group = self.net, self.pick(1, 2)
        depth, each = self.pick(1, 3, 5), self.pick(1, 3)
        kernel, strides = [self.pick(2, 3), self.pick(3, 4, 5)], [1 + (rows < 12), self.pick(1, 2)]
        y = net(
            "ConvTranspose",
            self.image(x, rows, columns, group * depth),
            net.weights(group * depth, each, *kernel, terms=depth * np.prod(kernel)),
            net.weights(group * each),
            group=group,
            strides=strides,
            pads=[1, 1, 0, 1],
        )
        lengths = zip((rows, columns), strides, kernel, (1, 2), strict=True)
        return self.matrix(y, group * each, *((n - 1) * s + k - cut for n, s, k, cut in lengths))

    def pooling(self, x, rows, columns):
        y = self.net(
            self.pick("AveragePool", "MaxPool"),
            self.image(x, rows, columns, 3),
            kernel_shape=[3, 3],
            strides=[1, 2],
            pads=[1, 1, 1, 1],
        )
        return self.matrix(y, 3, rows, -(-columns // 2))

    def resizing(self, x, rows, columns):
        net, shape = self.net, (3, self.size(), self.size())
        normal = net(
            "InstanceNormalization", self.image(x, rows, columns, 3), *map(net.weights, (3, 3))
        )
        mode = self.pick("cubic", "linear", "nearest")
        how = "asymmetric" if mode == "nearest" else "half_pixel"
        given = normal, "", "", net.constant([1, *shape])
        y = net(
            "Resize", *given, mode=mode, coordinate_transformation_mode=how, nearest_mode="floor"
        )
        return self.matrix(y, *shape)

    def attend(self, queries, keys, values, rows, length, heads, depth):
        net = self.net
        q, k, v = (
            net("Transpose", net.reshape(one, -1, heads, depth), perm=order)
            for one, order in ((queries, [1, 0, 2]), (keys, [1, 2, 0]), (values, [1, 0, 2]))
        )
        scores = net("Mul", net("MatMul", q, k), net.constant(np.float32(depth**-0.5)))
        mask = net("Trilu", net.constant(np.ones((rows, length), bool)), upper=0)
        if self.pick(False, True):
            scores = net("Where", mask, scores, net.constant(np.float32(-np.inf)))
        mixed = net("Einsum", net("Softmax", scores), v, equation="hqk,hkd->qhd")
        return net.reshape(mixed, rows, heads * depth)

    def attention(self, x, rows, columns):
        net, heads, depth = self.net, self.pick(1, 3), self.pick(3, 5, 11)
        parts = (self.project(x, columns, heads * depth) for _ in "qkv")
        y = self.project(self.attend(*parts, rows, rows, heads, depth), heads * depth, columns)
        scale, bias = net.weights(columns), net.weights(columns)
        return net("LayerNormalization", net("Add", x, y), scale, bias, epsilon=0.1), rows, columns

    def cached_attention(self, x, rows, columns):
        """The cache takes a row at a position that is state too."""
        net, length, depth = self.net, self.size(), self.pick(5, 7)
        cache, count = (f"s{len(self.state) + i}" for i in range(2))
        position = net(
            "Mod", net("Cast", net.input(count, 1, 1), to=TensorProto.INT64), net.constant(length)
        )
        row = net("ReduceMean", self.project(x, columns, depth), net.constant([0]))
        written = net("ScatterND", net.input(cache, length, depth), position, row)
        following = net("Add", count, net.constant(np.float32(1)))
        for name, value in (cache, written), (count, following):
            self.state[name], self.outputs[f"{name}_next"] = f"{name}_next", value
        queries = self.project(x, columns, depth)
        y = self.attend(queries, written, written, rows, length, 1, depth)
        return net("Add", y, queries), rows, depth

    def recurrence(self, x, rows, columns):
        net, units = self.net, self.pick(*SIZES, 67, 131)
        cell, gates, more = self.pick(
            ("LSTM", 4, {}), ("GRU", 3, {"linear_before_reset": 1}), ("GRU", 3, {}), ("RNN", 1, {})
        )
        direction = self.pick("forward", "reverse", "bidirectional")
        ways, batch = 1 + (direction == "bidirectional"), self.pick(1, 1, 3)
        every, last = net(
            cell,
            net("Mul", net.reshape(x, rows, 1, columns), net.weights(batch, columns)),
            *(net.weights(ways, gates * units, terms, terms=terms) for terms in (columns, units)),
            net.weights(ways, 2 * gates * units, terms=4),
            outputs=2,
            direction=direction,
            hidden_size=units,
            **more,
        )
        width, kept = ways * batch * units, self.size()
        return (
            self.project(net.reshape(net("Add", every, last), rows, width), width, kept),
            rows,
            kept,
        )

    def loop(self, x, rows, columns):
        net, cell = self.net, Inner(self.net)
        step = cell.typed_input("step", TensorProto.INT64)
        goes_on = cell.typed_input("goes on", TensorProto.BOOL)
        recalled = cell.dense(cell.input("h", 1, columns), columns, columns)
        hidden = cell("Tanh", cell("Add", recalled, cell("Gather", x, step)))
        given = net.constant(rows), net.constant(True), net.weights(1, columns)
        last, every = net("Loop", *given, body=cell.body(goes_on, hidden, hidden), outputs=2)
        return net("Add", net.reshape(every, rows, columns), last), rows, columns

    def scan(self, x, rows, columns):
        net, cell = self.net, Inner(self.net)
        total = cell("Add", cell("Sin", cell.input("total", rows)), cell.input("column", rows))
        last, every = net(
            "Scan",
            net.weights(rows),
            x,
            body=cell.body(total, cell("Softmax", total)),
            num_scan_inputs=1,
            scan_input_axes=[1],
            scan_input_directions=[self.pick(0, 1)],
            scan_output_axes=[1],
            outputs=2,
        )
        return net("Add", every, net.reshape(last, rows, 1)), rows, columns

    def deciding_values(self, count):
        """They are an input, because a rounding error in anything computed could tip a choice."""
        return self.net.input(f"x{len(self.net.inputs)}", count)

    def choice(self, x, rows, columns):
        net, first, second = self.net, Inner(self.net), Inner(self.net)
        pair = net("Split", self.deciding_values(2), num_outputs=2, outputs=2)
        y = net(
            "If",
            net("Less", *pair),
            then_branch=first.body(first.dense(x, columns, columns)),
            else_branch=second.body(second("Cos", x)),
        )
        return y, rows, columns

    def lookup(self, x, rows, columns):
        net, count = self.net, self.size()
        scores = net.reshape(self.deciding_values(rows * count), rows, count)
        best = net(self.pick("ArgMax", "ArgMin"), scores, axis=1, keepdims=0)
        marks = net("OneHot", best, net.constant(count), net.constant(np.float32([0, 1])))
        embedded = net("Gather", net.weights(count, columns), best)
        return net("Sum", x, embedded, self.project(marks, count, columns)), rows, columns

    def ranking(self, x, rows, columns):
        net, length, count = self.net, self.pick(19, 37, 431), self.pick(3, 5, 7)
        values, found = net("TopK", self.deciding_values(length), net.constant([count]), outputs=2)
        chosen = net("Gather", x, net("Mod", found, net.constant(rows)))
        return net("Mul", chosen, net.reshape(net("Softmax", values), count, 1)), count, columns

    def running_sum(self, x, rows, columns):
        net = self.net
        sums = net("CumSum", net.reshape(x, -1), net.constant(0), reverse=self.pick(0, 1))
        scaled = net("Mul", sums, net.constant(np.float32((rows * columns) ** -0.5)))
        return net("Add", x, net("Tanh", net.reshape(scaled, rows, columns))), rows, columns


KINDS = [
    Layers.attention,
    Layers.cached_attention,
    Layers.choice,
    Layers.convolution,
    Layers.convolution,
    Layers.lookup,
    Layers.loop,
    Layers.pooling,
    Layers.ranking,
    Layers.recurrence,
    Layers.recurrence,
    Layers.resizing,
    Layers.running_sum,
    Layers.scan,
    Layers.transposed_convolution,
]


def random_graph(path, seed):
    """Returns the state. All ports are float32, and any three seeds in a row have every layer."""
    layers = Layers(seed)
    rows, columns = layers.size(), layers.size()
    x, made = layers.net.input("x", rows, columns), []
    for kind in layers.net.random.permutation(KINDS[seed % 3 :: 3]):
        x, rows, columns = kind(layers, x, rows, columns)
        made.append(x)
    layers.net.save(path, y=x, z=layers.pick(*made[:-1]), **layers.outputs)
    return layers.state
