"""LSTM and GRU, with their steps written out."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..formulas import Formula, clip
from ..graph import Graph, Tensor, Unsupported, Value
from .elementwise import FORMULAS
from .registry import Node, constant, operator

MAX_STEPS = 16
ACTIVATIONS = {
    name.lower(): name
    for name in (
        "Elu",
        "HardSigmoid",
        "LeakyRelu",
        "Relu",
        "Sigmoid",
        "Softplus",
        "Softsign",
        "Tanh",
    )
}
PARAMETERS = {"Elu": ["alpha"], "HardSigmoid": ["alpha", "beta"], "LeakyRelu": ["alpha"]}


@dataclass(frozen=True)
class Cell:
    """One direction's weights, each with the gates along its first axis."""

    graph: Graph
    inputs: NDArray[Any]
    recurrent: NDArray[Any]
    input_bias: NDArray[Any]
    recurrent_bias: NDArray[Any]
    formulas: list[Formula]
    clip: float | None

    def activate(self, which: int, x: Tensor) -> Tensor:
        if (limit := self.clip) is not None:
            x = self.graph.apply(lambda x: clip(x, -limit, limit), x)
        return self.graph.apply(self.formulas[which], x)

    def gates(self, x: Value, weights: NDArray[Any], bias: NDArray[Any]) -> Tensor:
        """As (gate, batch, unit)."""
        sums = self.graph.linear(x, weights.reshape(-1, weights.shape[-1]))
        biased = self.graph.apply(np.add, sums, bias.ravel())
        return Tensor(biased.items.reshape(x.shape[0], *bias.shape).swapaxes(0, 1))

    def products(self, x: Value, weights: NDArray[Any]) -> Tensor:
        sums = self.graph.linear(x, weights.reshape(-1, weights.shape[-1]))
        return Tensor(sums.items.reshape(x.shape[0], *weights.shape[:2]).swapaxes(0, 1))


Step = Callable[[Cell, int, Value, list[Value]], list[Value]]


def formulas_of(names: list[str], alphas: list[float], betas: list[float]) -> list[Formula]:
    unread = {"alpha": list(alphas), "beta": list(betas)}
    formulas: list[Formula] = []
    for given in names:
        if (name := ACTIVATIONS.get(given.lower())) is None:
            raise Unsupported(f"its activation {given!r} is not supported")
        keys = (key for key in PARAMETERS.get(name, ()) if unread[key])
        formulas.append(partial(FORMULAS[name], **{key: unread[key].pop(0) for key in keys}))
    return formulas


def unroll(
    node: Node,
    step: Step,
    defaults: list[str],
    x: Value,
    w: Value,
    r: Value,
    b: Value | None,
    lengths: Value | None,
    initial: list[Value | None],
    *,
    activation_alpha: list[float] | None = None,
    activation_beta: list[float] | None = None,
    activations: list[str] | None = None,
    clip: float | None = None,
    direction: str = "forward",
    hidden_size: int | None = None,
    layout: int = 0,
) -> list[Tensor]:
    graph = node.graph

    def by_time(value: Value) -> Tensor:
        items = graph.tensor(value).items
        return Tensor(items.swapaxes(0, 1) if layout else items)

    inputs, recurrent = constant(w, "its input weights"), constant(r, "its recurrent weights")
    directions, rows, units = recurrent.shape
    backward = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}[direction]
    sequence = by_time(x)
    steps, batch, _ = sequence.shape
    if steps > MAX_STEPS and not graph.folds:
        raise Unsupported(
            f"it takes {steps} steps, and the limit is {MAX_STEPS}; export one step, with its "
            "state as an input"
        )
    if lengths is not None and (constant(lengths, "its sequence lengths") != steps).any():
        raise Unsupported("its sequences differ in length")
    if (directions, units) != (len(backward), hidden_size or units):
        raise Unsupported("its weights do not suit its attributes")
    biases = np.zeros((directions, 2 * rows)) if b is None else constant(b, "its biases")
    formulas = formulas_of(
        activations or defaults * directions, activation_alpha or [], activation_beta or []
    )

    outputs, finals = [], []
    for index, is_backward in enumerate(backward):
        input_bias, recurrent_bias = biases[index].reshape(2, -1, units)
        own = formulas[index * len(defaults) :]
        by_gate = (
            weights[index].reshape(rows // units, units, -1) for weights in (inputs, recurrent)
        )
        cell = Cell(graph, next(by_gate), next(by_gate), input_bias, recurrent_bias, own, clip)
        state: list[Value] = [
            np.zeros((batch, units)) if one is None else by_time(one)[index] for one in initial
        ]
        hidden = {}
        for time in range(steps)[:: -1 if is_backward else 1]:
            state = step(cell, index, sequence[time], state)
            hidden[time] = graph.tensor(state[0]).items
        outputs.append([hidden[time] for time in range(steps)])
        finals.append([graph.tensor(one).items for one in state])
    every_step = np.array(outputs).transpose((2, 1, 0, 3) if layout else (1, 0, 2, 3))
    return [Tensor(every_step), *(by_time(Tensor(one)) for one in np.array(finals).swapaxes(0, 1))]


@operator("LSTM")
def lstm(
    node: Node,
    x: Value,
    w: Value,
    r: Value,
    b: Value | None = None,
    lengths: Value | None = None,
    first_h: Value | None = None,
    first_c: Value | None = None,
    peepholes: Value | None = None,
    /,
    *,
    input_forget: int = 0,
    **attributes: Any,
) -> list[Tensor]:
    if input_forget:
        raise Unsupported("its attribute 'input_forget' is not supported")
    apply = node.graph.apply

    def step(cell: Cell, direction: int, x: Value, state: list[Value]) -> list[Value]:
        h, c = state
        earlier = cell.gates(h, cell.recurrent, cell.input_bias + cell.recurrent_bias)
        sums = apply(np.add, cell.products(x, cell.inputs), earlier)

        def gate(index: int, peeped: Value) -> Tensor:
            if peepholes is None:
                return cell.activate(0, sums[index])
            return cell.activate(
                0,
                apply(
                    lambda total, weight, cell: total + weight * cell,
                    sums[index],
                    peepholes[direction].reshape(3, -1)[index],
                    peeped,
                ),
            )

        kept = apply(
            lambda f, c, i, g: f * c + i * g, gate(2, c), c, gate(0, c), cell.activate(1, sums[3])
        )
        return [apply(np.multiply, gate(1, kept), apply(cell.formulas[2], kept)), kept]

    return unroll(
        node,
        step,
        ["Sigmoid", "Tanh", "Tanh"],
        x,
        w,
        r,
        b,
        lengths,
        [first_h, first_c],
        **attributes,
    )


@operator("GRU")
def gru(
    node: Node,
    x: Value,
    w: Value,
    r: Value,
    b: Value | None = None,
    lengths: Value | None = None,
    first_h: Value | None = None,
    /,
    *,
    linear_before_reset: int = 0,
    **attributes: Any,
) -> list[Tensor]:
    apply = node.graph.apply

    def step(cell: Cell, direction: int, x: Value, state: list[Value]) -> list[Value]:
        (h,) = state
        new = cell.gates(x, cell.inputs, cell.input_bias)
        early = slice(3 if linear_before_reset else 2)
        earlier = cell.gates(h, cell.recurrent[early], cell.recurrent_bias[early])
        update, reset = (
            cell.activate(0, apply(np.add, new[gate], earlier[gate])) for gate in (0, 1)
        )
        if linear_before_reset:
            recalled = apply(np.multiply, reset, earlier[2])
        else:
            recalled = cell.gates(
                apply(np.multiply, reset, h), cell.recurrent[2:], cell.recurrent_bias[2:]
            )[0]
        candidate = cell.activate(1, apply(np.add, new[2], recalled))
        return [apply(lambda z, new, old: (1 - z) * new + z * old, update, candidate, h)]

    return unroll(node, step, ["Sigmoid", "Tanh"], x, w, r, b, lengths, [first_h], **attributes)
