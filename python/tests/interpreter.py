"""Runs a lowered model with NumPy, so that the front end can be tested without compiling."""

from pathlib import Path

import numpy as np
import onnxruntime
from vigil.models.frontend.lowering import lower
from vigil.models.frontend.reading import Binding, ModelFile, bind, open_model
from vigil.models.ir import nodes
from vigil.models.ir.evaluation import FUNCTIONS, Evaluator
from vigil.models.ir.expressions import Apply, Argument, Load, Op, Select
from vigil.models.ir.indices import Lookup, axes_of
from vigil.models.ir.trees import LEAF


class StrictEvaluator(Evaluator):
    """A back end reads without checking, so this one checks the coordinates of what is chosen."""

    def check(self, expression, is_read):
        match expression:
            case Select(_, index, then, otherwise):
                self.check_index(index, is_read)
                self.check(then, is_read & (self.index(index) >= 0))
                self.check(otherwise, is_read & (self.index(index) < 0))
            case Apply(_, op, arguments):
                assert op is Op.CAST or len({one.dtype for one in arguments[op is Op.WHERE :]}) == 1
                for argument in arguments:
                    self.check(argument, is_read)
            case Load(_, node, at):
                self.check_at(node, at, is_read)

    def check_at(self, node, at, is_read):
        for index, length in zip(at, self.items(node).shape, strict=True):
            self.check_index(index, is_read)
            found = self.index(index)
            assert not np.any(is_read & ((found < 0) | (found >= length))), (node, at)

    def check_index(self, index, is_read):
        for atom in index.atoms():
            if isinstance(atom, Lookup):
                self.check_at(atom.node, atom.at, is_read)
                found = self.atom(atom)
                assert not np.any(is_read & ((found < 0) | (found >= atom.extent))), atom


def walk_trees(trees, rows, outputs):
    nodes, at = trees.nodes, np.tile(trees.roots, (len(rows), 1))
    while (is_split := nodes.left[at] != LEAF).any():
        x = np.take_along_axis(rows, nodes.feature[at], 1)
        goes_left = x <= nodes.value[at]
        for place in zip(*np.nonzero(nodes.category_count[at]), strict=True):
            own = nodes.categories[nodes.first_category[at[place]] :]
            own = own[: nodes.category_count[at[place]]]
            goes_left[place] = x[place] >= 0 and np.trunc(x[place]) in own
        goes_left = np.where(np.isnan(x), nodes.missing_goes_left[at], goes_left)
        at = np.where(is_split, np.where(goes_left, nodes.left[at], nodes.right[at]), at)
    return np.array([np.bincount(trees.outputs, row, outputs) for row in nodes.value[at]])


class Interpreter:
    def __init__(self, program, inputs, states):
        self.nodes, self.inputs, self.states = list(program.values()), inputs, states
        self.items, self.steps, self.failed = {}, {}, False

    @property
    def evaluator(self):
        return Evaluator(self.items.__getitem__, self.steps)

    def check(self, expression, variables):
        grid = np.indices([one.extent for one in variables], sparse=True)
        values = self.steps | dict(zip(variables, grid, strict=True))
        StrictEvaluator(self.items.__getitem__, values).check(expression, np.True_)

    def over(self, expression, variables):
        self.check(expression, variables)
        return self.evaluator.over(expression, variables)

    def run(self):
        position, starts = 0, {}
        while position < len(self.nodes):
            match node := self.nodes[position]:
                case nodes.LoopStart():
                    starts[node.number], self.steps[node.step] = position, 0
                case nodes.LoopEnd():
                    step = self.nodes[starts[node.start]].step
                    self.steps[step] += 1
                    if self.steps[step] < step.extent:
                        position = starts[node.start]
                    else:
                        del self.steps[step]
                case _:
                    self.execute(node)
            position += 1

    def execute(self, node):
        match node:
            case nodes.Input():
                found = np.reshape(self.inputs[node.position], node.shape)
            case nodes.State():
                found = np.reshape(self.states[node.position], node.shape)
            case nodes.Constant():
                found = node.values
            case nodes.Output() | nodes.Mutable():
                found = np.full(node.shape, 77)
            case nodes.Store():
                at = tuple(map(self.evaluator.index, node.leading))
                self.items[node.target][at] = self.over(node.expression, node.axes)
                return
            case nodes.Fail():
                self.failed |= bool(self.over(node.expression, ()))
                return
            case nodes.Recurrence():
                self.recur(node)
                return
            case nodes.Forest():
                rows = self.over(node.rows, axes_of((node.shape[0], node.features)))
                found = walk_trees(node.trees, rows, node.shape[1])
            case _:
                self.check(node.expression, (*node.axes, *getattr(node, "terms", ())))
                found = self.evaluator.node(node)
        self.items[node.number] = np.array(found).astype(node.dtype)

    def recur(self, node):
        def value(expression, arguments):
            match expression:
                case Argument(_, position):
                    return arguments[position]
                case Apply(_, op, operands):
                    return FUNCTIONS[op](*(value(one, arguments) for one in operands))
            return self.evaluator.value(expression)

        weights = [self.over(one, (*node.axes, node.term)) for one in node.weights]
        inputs = [self.over(one, (node.step, *node.axes)) for one in node.inputs]
        carried = [self.over(one, node.axes) for one in node.initial]
        for step in range(node.step.extent):
            sums = [(one * carried[0][:, :, None, :]).sum(-1) for one in weights]
            arguments = [*sums, *(one[step] for one in inputs), *carried]
            carried = [value(one, arguments) for one in node.cell]
            self.items[node.history][step] = carried[0]
        for number, last in zip(node.finals, carried, strict=True):
            self.items[number][...] = last

    def all_of(self, kind):
        found = {one.position: one.number for one in self.nodes if isinstance(one, kind)}
        return [self.items[found[position]] for position in range(len(found))]


def run(network, inputs, states=None):
    """Returns the outputs, the next states, and whether the request failed."""
    if states is None:
        states = [np.zeros(port.shape, port.dtype) for port in network.states]
    interpreter = Interpreter(network.program, inputs, states)
    with np.errstate(all="ignore"):
        interpreter.run()
    return interpreter.all_of(nodes.Output), interpreter.all_of(nodes.State), interpreter.failed


def lowered(path, shapes=None, constants=None, state=None, outputs=None):
    return lower(bind(open_model(path), Binding.of(shapes, constants, state, outputs)))


def lowered_proto(proto, constants=None):
    return lower(bind(ModelFile(Path("model.onnx"), proto), Binding.of(None, constants, None)))


def nodes_of(network, kind):
    return [one for one in network.program.values() if isinstance(one, kind)]


def assert_agrees(path, state=None, steps=3):
    """With ONNX Runtime, on random inputs. Returns the network."""
    network, random = lowered(path, state=state), np.random.default_rng(1)
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads, settings.log_severity_level = 1, 3
    settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(path, settings)
    names = [port.name for port in network.outputs] + [state[port.name] for port in network.states]
    ours = theirs = [np.zeros(port.shape, port.dtype) for port in network.states]
    for _ in range(steps):
        inputs = [random.standard_normal(port.shape).astype(port.dtype) for port in network.inputs]
        feeds = zip(network.inputs + network.states, inputs + theirs, strict=True)
        answers = session.run(names, {port.name: one for port, one in feeds})
        outputs, ours, failed = run(network, inputs, ours)
        theirs = answers[len(outputs) :]
        assert not failed
        for got, wanted in zip(outputs + ours, answers, strict=True):
            np.testing.assert_allclose(
                got, wanted, 0, 5e-5 * max(abs(wanted).max(), 1), strict=True
            )
    return network
