"""LSTM, GRU and RNN: one product for the inputs of all steps, and then a loop."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from ...ir.expressions import FLOAT, INT32, Coordinate, Op
from ...ir.graph import Graph
from ...ir.indices import Index
from ...ir.recurrences import Cell, product, recur
from ...ir.tensors import Tensor, Unsupported
from .elementwise import FORMULAS, Formula, clip
from .registry import Node, operator
from .views import expanded, flipped, joined, moved, stacked

# Each activation, with the attributes that it takes in turn.
PARAMETERS = {
    "Affine": ("alpha", "beta"),
    "Elu": ("alpha",),
    "HardSigmoid": ("alpha", "beta"),
    "LeakyRelu": ("alpha",),
    "Relu": (),
    "ScaledTanh": ("alpha", "beta"),
    "Sigmoid": (),
    "Softplus": (),
    "Softsign": (),
    "Tanh": (),
    "ThresholdedRelu": ("alpha",),
}
CURVES: dict[str, Formula] = FORMULAS | {
    "Affine": lambda x, alpha=1, beta=0: alpha * x + beta,
    "ScaledTanh": lambda x, alpha=1, beta=1: alpha * Op.TANH(beta * x),
}
SPELLINGS = {spelt: name for name in PARAMETERS for spelt in (name, name.lower())}
BACKWARDS = {"bidirectional": (False, True), "forward": (False,), "reverse": (True,)}

Activation = tuple[str, tuple[tuple[str, float], ...]]
Results = tuple[Tensor, list[Tensor]]
"""As those of `recur`."""


@dataclass(frozen=True)
class Layer:
    """Directions that have the same activations. The shapes are those that `recur` takes."""

    graph: Graph
    weights: Tensor
    inputs: Tensor
    initial: list[Tensor]
    formulas: list[Formula]
    limit: float | None
    has_lengths: bool
    """Whether the last input of a step tells if the step lies within its sequence."""

    def activate(self, which: int, x: Any) -> Any:
        return self.formulas[which](x if self.limit is None else clip(x, -self.limit, self.limit))

    def masked(
        self,
        apply: Callable[..., Any],
        inputs: Sequence[Any],
        new: Sequence[Any],
        old: Sequence[Any],
    ) -> list[Any]:
        if not self.has_lengths:
            return list(new)
        return [
            apply(lambda counts, a, b: Op.WHERE(counts > 0, a, b), inputs[-1], *pair)
            for pair in zip(new, old, strict=True)
        ]

    def run(self, cell: Cell) -> Results:
        def step(apply: Callable[..., Any], sums: Any, inputs: Any, carried: Any) -> list[Any]:
            return self.masked(apply, inputs, cell(apply, sums, inputs, carried), carried)

        return recur(self.graph, self.weights, self.inputs, self.initial, step)


def activations_of(names: list[str], alphas: list[float], betas: list[float]) -> list[Activation]:
    unread = {"alpha": list(alphas), "beta": list(betas)}
    return [
        (name, tuple((key, unread[key].pop(0)) for key in PARAMETERS[name] if unread[key]))
        for name in map(SPELLINGS.__getitem__, names)
    ]


def in_order(x: Tensor, backwards: Sequence[bool]) -> Tensor:
    """Reverses the steps of the directions that go backwards, in (step, direction, ...)."""
    parts = [x.slice(1, range(i, i + 1)) for i in range(len(backwards))]
    return joined(
        [flipped(one, 0) if back else one for one, back in zip(parts, backwards, strict=True)], 1
    )


def biases_of(node: Node, b: Tensor | None, r: Tensor) -> Tensor:
    """As (side, direction, gate, unit), where those of the inputs are the first side."""
    directions, rows, units = r.shape
    return moved((b or node.zeros(directions, 2 * rows)).reshape(directions, 2, -1, units), 1, 0)


def recurrent(
    node: Node,
    run: Callable[[Layer], Results],
    defaults: list[str],
    x: Tensor,
    w: Tensor,
    r: Tensor,
    bias: Tensor,
    extras: list[Tensor],
    lengths: Tensor | None,
    initial: list[Tensor | None],
    *,
    activation_alpha: list[float] | None = None,
    activation_beta: list[float] | None = None,
    activations: list[str] | None = None,
    clip: float | None = None,
    direction: str = "forward",
    hidden_size: int | None = None,
    layout: int = 0,
) -> list[Tensor]:
    """The bias and the extras are (direction, gate, unit). A step gets its gates, then those."""
    graph, backwards = node.graph, BACKWARDS[direction]
    x = x.transpose(1, 0, 2) if layout else x
    given = [one.transpose(1, 0, 2) if one and layout else one for one in initial]
    (steps, batch, width), (directions, gates, units) = x.shape, bias.shape
    first = [one or node.zeros(directions, batch, units) for one in given]
    if (
        (directions, units) != (len(backwards), hidden_size or units)
        or (w.shape, r.shape[1]) != ((directions, gates * units, width), gates * units)
        or any(one.shape != (directions, batch, units) for one in first)
    ):
        raise Unsupported("its weights do not suit its inputs or attributes")

    sums = graph.reduce(
        Op.ADD,
        (steps, batch, directions, gates, units),
        [width],
        lambda at, k: w[at[2], at[3] * units + at[4], *k] * x[*at[:2], *k],
    )
    parts = [graph.apply(Op.ADD, sums, bias), *extras]
    if lengths is not None and (known := graph.value_of(lengths)) is not None:
        lengths = None if (known == steps).all() else lengths
    if (ends := lengths) is not None:
        graph.require(graph.apply(lambda n: (n >= 0) & (n <= steps), ends))
        counts = graph.build(
            (steps, batch, 1, 1, 1),
            lambda step, row, *_: (Coordinate(INT32, step) < ends[row].astype(INT32)).astype(FLOAT),
        )
        parts.append(counts)
    inputs = joined([expanded(one, (steps, batch, directions, 1, units)) for one in parts], 3)
    inputs = in_order(inputs.transpose(0, 2, 1, 3, 4), backwards)

    chosen = activations_of(
        activations or defaults * directions, activation_alpha or [], activation_beta or []
    )
    each = len(defaults)
    are_alike = directions == 1 or chosen[:each] == chosen[each:]
    weights, results = r.reshape(directions, gates, units, units), []
    for own in [range(directions)] if are_alike else [range(1), range(1, 2)]:
        formulas = [partial(CURVES[name], **dict(keys)) for name, keys in chosen[own[0] * each :]]
        layer = Layer(
            graph,
            weights.slice(0, own),
            inputs.slice(1, own),
            [one.slice(0, own) for one in first],
            list(formulas),
            clip,
            ends is not None,
        )
        results.append(run(layer))
    history = in_order(joined([one for one, _ in results], 1), backwards)
    finals = [joined(pair, 0) for pair in zip(*(one for _, one in results), strict=True)]
    if ends is not None:
        mask = counts.reshape(steps, 1, batch, 1)
        history = graph.apply(lambda counts, h: Op.WHERE(counts > 0, h, 0), mask, history)
    if layout:
        return [history.transpose(2, 0, 1, 3), *(one.transpose(1, 0, 2) for one in finals)]
    return [history, *finals]


@operator("RNN", activations=SPELLINGS, direction=BACKWARDS)
def rnn(
    node: Node,
    x: Tensor,
    w: Tensor,
    r: Tensor,
    b: Tensor | None = None,
    lengths: Tensor | None = None,
    first_h: Tensor | None = None,
    /,
    **attributes: Any,
) -> list[Tensor]:
    def run(layer: Layer) -> Results:
        return layer.run(
            lambda apply, sums, inputs, _: [
                apply(lambda a, b: layer.activate(0, a + b), sums[0], inputs[0])
            ]
        )

    biases = biases_of(node, b, r)
    bias = node.graph.apply(Op.ADD, biases.take(0, 0), biases.take(0, 1))
    return recurrent(node, run, ["Tanh"], x, w, r, bias, [], lengths, [first_h], **attributes)


@operator("LSTM", activations=SPELLINGS, direction=BACKWARDS)
def lstm(
    node: Node,
    x: Tensor,
    w: Tensor,
    r: Tensor,
    b: Tensor | None = None,
    lengths: Tensor | None = None,
    first_h: Tensor | None = None,
    first_c: Tensor | None = None,
    peepholes: Tensor | None = None,
    /,
    *,
    input_forget: int = 0,
    **attributes: Any,
) -> list[Tensor]:
    def cell(layer: Layer, apply: Callable[..., Any], sums: Any, inputs: Any, carried: Any) -> Any:
        def gate(index: int, peeped: Any) -> Any:
            total = apply(Op.ADD, sums[index], inputs[index])
            if peepholes is not None and index < 3:
                total = apply(lambda a, weight, c: a + weight * c, total, inputs[4 + index], peeped)
            return apply(partial(layer.activate, int(index == 3)), total)

        c = carried[1]
        admitted = gate(0, c)
        retained = apply(lambda i: 1 - i, admitted) if input_forget else gate(2, c)
        c = apply(lambda f, c, i, g: f * c + i * g, retained, c, admitted, gate(3, c))
        return [apply(lambda o, c: o * layer.formulas[2](c), gate(1, c), c), c]

    biases = biases_of(node, b, r)
    return recurrent(
        node,
        lambda layer: layer.run(partial(cell, layer)),
        ["Sigmoid", "Tanh", "Tanh"],
        x,
        w,
        r,
        node.graph.apply(Op.ADD, biases.take(0, 0), biases.take(0, 1)),
        [peepholes.reshape(r.shape[0], 3, -1)] if peepholes else [],
        lengths,
        [first_h, first_c],
        **attributes,
    )


def blended(layer: Layer, apply: Callable[..., Any], update: Any, candidate: Any, h: Any) -> Any:
    """A GRU's next value, from the sums of its update gate and of its candidate."""
    z, new = (apply(partial(layer.activate, i), one) for i, one in enumerate((update, candidate)))
    return apply(lambda z, new, old: (1 - z) * new + z * old, z, new, h)


def reset_after_product(layer: Layer) -> Results:
    def cell(apply: Callable[..., Any], sums: Any, inputs: Any, carried: Any) -> Any:
        reset = apply(lambda a, b: layer.activate(0, a + b), sums[1], inputs[1])
        candidate = apply(lambda x, r, h, b: x + r * (h + b), inputs[2], reset, sums[2], inputs[3])
        return [blended(layer, apply, apply(Op.ADD, sums[0], inputs[0]), candidate, carried[0])]

    return layer.run(cell)


def reset_before_product(layer: Layer) -> Results:
    """Each step has two products in turn, which `recur` does not offer."""
    graph, apply = layer.graph, layer.graph.apply
    steps, directions, _, count, _ = layer.inputs.shape

    def following(step: Index, direction: int, h: Tensor) -> Tensor:
        matrix, given = layer.weights.take(0, direction), layer.inputs.take(0, step)
        inputs = [given.take(0, direction).take(1, i) for i in range(count)]
        sums = product(graph, matrix.slice(0, range(2)), h)
        kept = apply(lambda a, b, h: layer.activate(0, a + b) * h, sums.take(1, 1), inputs[1], h)
        recalled = product(graph, matrix.slice(0, range(2, 3)), kept).take(1, 0)
        candidate = apply(lambda x, h, bias: x + h + bias, inputs[2], recalled, inputs[3])
        new = blended(layer, apply, apply(Op.ADD, sums.take(1, 0), inputs[0]), candidate, h)
        result: Tensor = layer.masked(apply, inputs, [new], [h])[0]
        return result

    def body(step: Index, carried: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        hidden = [following(step, direction, h) for direction, h in enumerate(carried)]
        return hidden, hidden

    last, history = graph.loop(
        steps, [layer.initial[0].take(0, i) for i in range(directions)], body
    )
    return stacked(history, 1), [stacked(last)]


@operator("GRU", activations=SPELLINGS, direction=BACKWARDS)
def gru(
    node: Node,
    x: Tensor,
    w: Tensor,
    r: Tensor,
    b: Tensor | None = None,
    lengths: Tensor | None = None,
    first_h: Tensor | None = None,
    /,
    *,
    linear_before_reset: int = 0,
    **attributes: Any,
) -> list[Tensor]:
    biases = biases_of(node, b, r)
    # The reset gate may scale the candidate's recurrent bias, so that one stays apart.
    early, late = (biases.take(0, 1).slice(1, gates) for gates in (range(2), range(2, 3)))
    rest = joined([early, node.zeros(*late.shape)], 1)
    return recurrent(
        node,
        reset_after_product if linear_before_reset else reset_before_product,
        ["Sigmoid", "Tanh"],
        x,
        w,
        r,
        node.graph.apply(Op.ADD, biases.take(0, 0), rest),
        [late],
        lengths,
        [first_h],
        **attributes,
    )
