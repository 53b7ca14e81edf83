"""If, Loop and Scan, whose attributes are graphs."""

from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from itertools import count

import numpy as np

from ...ir.expressions import BOOL, INT64, Coordinate, DType, Op
from ...ir.graph import TRUE
from ...ir.indices import Index
from ...ir.tensors import Tensor, Unsupported
from ..obstacles import Blocked, Missing
from ..pruning import prune
from ..values import Value, constant_value, declare
from .registry import Node, Subgraph, operator
from .views import flipped, moved, stacked

MAX_UNROLLED = 16
"""The most steps of a loop that is written out, because its shapes or slices differ by step."""
MAX_STEPS = 1 << 20
MAX_COUNTED_STEPS = 4096
"""The most steps that are run at load, to find where a condition on constants ends a loop."""


def output_names(body: Subgraph) -> list[str]:
    return [one.name for one in body.proto.output]


def placed(positions: Iterable[int], values: Iterable[Tensor], length: int) -> list[Tensor | None]:
    found = dict(zip(positions, values, strict=True))
    return [found.get(i) for i in range(length)]


@operator("If")
def choose(
    node: Node, condition: Tensor, /, *, then_branch: Subgraph, else_branch: Subgraph
) -> list[Tensor | None]:
    graph, holds = node.graph, condition.reshape()
    wanted = [i for i, is_needed in enumerate(node.needed) if is_needed]

    def results_of(branch: Subgraph) -> list[Value]:
        return branch([], [output_names(branch)[i] for i in wanted])

    if (known := graph.value_of(holds)) is not None:
        return placed(wanted, results_of(then_branch if known else else_branch), len(node.needed))
    sides: list[list[Value]] = []
    causes: list[Missing] = []
    for branch, is_taken in (then_branch, holds), (else_branch, graph.apply(lambda c: ~c, holds)):
        try:
            with graph.only_if(is_taken):
                sides.append(results_of(branch))
        except Blocked as blocked:
            causes += blocked.causes
    if len(sides) < 2:
        raise Blocked(causes)
    results = []
    for a, b in zip(*sides, strict=True):
        if (a.shape, a.dtype) != (b.shape, b.dtype):
            raise Unsupported(
                f"its condition depends on the inputs, and its branches give {a.dtype} {a.shape} "
                f"and {b.dtype} {b.shape}; give the inputs that decide it in constants="
            )
        results.append(declare(graph.apply(Op.WHERE, holds, a, b), a.declared))
    return placed(wanted, results, len(node.needed))


class Loop:
    """The body takes the step, and then the carried values, of which the condition is the first."""

    def __init__(self, node: Node, body: Subgraph, initial: Sequence[Value]) -> None:
        self.node, self.graph, self.body, self.initial = node, node.graph, body, initial
        self.step, *self.inputs = body.proto.input
        self.outputs = output_names(body)
        if len(self.inputs) != len(initial):
            raise Unsupported("its body does not take the values that it carries")

    def carried_for(self, outputs: Iterable[int]) -> tuple[list[int], bool]:
        """The carried values that those outputs need, and whether they need the step."""
        wanted = set(outputs)
        while True:
            names = prune(self.body.proto.node, [self.outputs[i] for i in wanted])[1]
            read = {i for i, one in enumerate(self.inputs) if one.name in names}
            if read <= wanted:
                return sorted(i for i in wanted if i < len(self.inputs)), self.step.name in names
            wanted |= read

    def run(self, step: Tensor, carried: dict[int, Tensor], wanted: Sequence[int]) -> list[Value]:
        """One step. The carried values that are not given stay as they were at first."""
        given = [declare(carried.get(i, one), one.declared) for i, one in enumerate(self.initial)]
        step = step.reshape(*[1] * len(self.step.type.tensor_type.shape.dim))
        return self.body([declare(step, INT64), *given], [self.outputs[i] for i in wanted])

    def constant_step(
        self, step: int, carried: dict[int, Tensor], wanted: Sequence[int]
    ) -> list[Value]:
        return self.run(self.graph.constant(np.int64(step)), carried, wanted)

    def steps_taken(self, most: int | None) -> int | None:
        """It is `None` if the condition depends on the model's inputs."""
        kept, needs_step = self.carried_for([0])
        carried: dict[int, Tensor] = {i: self.initial[i] for i in kept}
        for step in count():
            if step == most:
                break
            if (goes_on := self.graph.value_of(carried[0])) is None:
                return None
            if not goes_on.item():
                break
            if step == 1 and kept == [0] and not needs_step and most is not None:
                return most
            if step == MAX_COUNTED_STEPS:
                raise Unsupported(f"its condition does not end it within {step:,} steps")
            carried = dict(zip(kept, self.constant_step(step, carried, kept), strict=True))
        return step

    def counters(self, kept: Sequence[int], steps: int) -> dict[int, tuple[int, int]]:
        """The start and the increment of each carried integer to which a step adds a constant."""
        makers = {name: one for one in self.body.proto.node for name in one.output}

        def origin(name: str) -> str:
            for _ in makers:
                if name not in makers or makers[name].op_type != "Identity":
                    break
                name = makers[name].input[0]
            return name

        found = {}
        for i in kept:
            first, maker = self.initial[i], makers.get(origin(self.outputs[i]))
            if first.size != 1 or first.dtype.kind != "i" or first.dtype.itemsize < 4:
                continue
            if maker is None or maker.op_type != "Add":
                continue
            others = [name for name in maker.input if origin(name) != self.inputs[i].name]
            names = prune(self.body.proto.node, others)[1]
            if len(others) != 1 or any(one.name in names for one in self.body.proto.input):
                continue
            (increment,) = self.body([first, *self.initial], others)
            start, step = self.graph.value_of(first), self.graph.value_of(increment)
            if start is None or step is None or step.size != 1:
                continue
            if abs(start.item()) + abs(step.item()) * steps < 1 << 31:
                found[i] = start.item(), step.item()
        return found

    def rolled(self, steps: int, kept: list[int], each: list[int], may_stop: bool) -> list[Tensor]:
        """If it may stop, all steps run, and those after the end change nothing."""
        graph = self.graph
        counters = {} if may_stop else self.counters(kept, steps)
        varying = [i for i in kept if i not in counters and (i or may_stop)]
        types: list[DType] = []

        def counters_at(step: Index) -> dict[int, Tensor]:
            return {
                i: Tensor(
                    self.initial[i].shape, Coordinate(self.initial[i].dtype, step * by + first)
                )
                for i, (first, by) in counters.items()
            }

        def body(step: Index, old: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
            carried = dict(zip(varying, old, strict=True)) | counters_at(step)
            goes_on = old[0].reshape() if may_stop else TRUE
            with graph.only_if(goes_on) if may_stop else nullcontext():
                results = self.run(Tensor((), Coordinate(INT64, step)), carried, varying + each)
            types.extend(one.declared for one in results[len(old) :])
            new: list[Tensor] = list(results[: len(old)])
            if may_stop:
                new[0] = new[0].reshape(*old[0].shape)
                if any(a.shape != b.shape for a, b in zip(new, old, strict=True)):
                    raise Unsupported("a step changes the shape of a value that it carries")
                new = [graph.apply(Op.WHERE, goes_on, *pair) for pair in zip(new, old, strict=True)]
            return new, list(results[len(old) :])

        last, collected = graph.loop(steps, [self.initial[i] for i in varying], body)
        finals = dict(zip(varying, last, strict=True)) | counters_at(Index(steps))
        return [
            *(declare(finals.get(i, self.initial[i]), self.initial[i].declared) for i in kept),
            *map(declare, collected, types),
        ]

    def unrolled(self, steps: int, kept: list[int], each: list[int]) -> list[Tensor]:
        carried: dict[int, Tensor] = {i: self.initial[i] for i in kept}
        rows = []
        for step in range(steps):
            results = self.constant_step(step, carried, kept + each)
            carried = dict(zip(kept, results, strict=False))
            rows.append(results[len(kept) :])
        columns = list(zip(*rows, strict=True))
        if len(columns) < len(each) or any(len({x.shape for x in one}) > 1 for one in columns):
            raise Unsupported("it takes no steps, or collects values of different shapes")
        return [*carried.values(), *(declare(stacked(one), one[0].declared) for one in columns)]


@operator("Loop")
def repeat(
    node: Node, limit: Tensor | None, condition: Value | None, /, *first: Value, body: Subgraph
) -> list[Tensor | None]:
    graph = node.graph
    rank = len(body.proto.input[1].type.tensor_type.shape.dim)
    holds = (condition or constant_value(graph, True)).reshape(*[1] * rank)
    loop = Loop(node, body, [declare(holds, BOOL), *first])
    most = None if limit is None else max(node.integers(limit, "its number of steps")[0], 0)
    steps = loop.steps_taken(most)
    if condition is None and steps != most:
        raise Unsupported("it has no condition, but its body ends it; runtimes differ on that")
    wanted = [i + 1 for i, is_needed in enumerate(node.needed) if is_needed]
    each = [i for i in wanted if i > len(first)]
    may_stop = steps is None
    if may_stop and (each or most is None or most > MAX_STEPS):
        raise Unsupported(
            "its number of steps depends on the inputs, so it needs a constant limit, and cannot "
            "collect a value from each step"
        )
    steps = (most if steps is None else steps) or 0
    if steps > MAX_STEPS:
        raise Unsupported(f"it takes {steps:,} steps, and the limit is {MAX_STEPS:,}")
    kept = loop.carried_for([0, *wanted] if may_stop else wanted)[0]
    try:
        results = (
            loop.rolled(steps, kept, each, may_stop) if steps else loop.unrolled(0, kept, each)
        )
    except (Blocked, Unsupported):
        if may_stop or steps > MAX_UNROLLED:
            raise
        results = loop.unrolled(steps, kept, each)
    return placed(kept + each, results, len(loop.outputs))[1:]


@operator("Scan")
def scan(
    node: Node,
    /,
    *inputs: Value,
    body: Subgraph,
    num_scan_inputs: int,
    scan_input_axes: Sequence[int] = (),
    scan_input_directions: Sequence[int] = (),
    scan_output_axes: Sequence[int] = (),
    scan_output_directions: Sequence[int] = (),
) -> list[Tensor | None]:
    carried, names = len(inputs) - num_scan_inputs, output_names(body)
    wanted = [i for i in range(len(names)) if i < carried or node.needs(i)]
    sequences = []
    for i, x in enumerate(inputs[carried:]):
        by_step = moved(x, scan_input_axes[i] if scan_input_axes else 0, 0)
        sequences.append(flipped(by_step, 0) if any(scan_input_directions[i : i + 1]) else by_step)
    steps = sequences[0].shape[0]
    types: list[DType] = []
    if steps == 0 or any(one.shape[0] != steps for one in sequences):
        raise Unsupported("its sequences are empty, or differ in length")

    def one_step(step: Index, old: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        given = zip((*old, *(one.take(0, step) for one in sequences)), inputs, strict=True)
        results = body([declare(x, like.declared) for x, like in given], [names[i] for i in wanted])
        types.extend(one.declared for one in results)
        return list(results[:carried]), list(results[carried:])

    results, collected = node.graph.loop(steps, inputs[:carried], one_step)
    for i, rows in zip((i - carried for i in wanted[carried:]), collected, strict=True):
        ordered = flipped(rows, 0) if any(scan_output_directions[i : i + 1]) else rows
        results.append(moved(ordered, 0, scan_output_axes[i] if scan_output_axes else 0))
    return placed(wanted, map(declare, results, types), len(names))
