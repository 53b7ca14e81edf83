"""Writes each stage as one call of a part in `device/vigil/`."""

import re
from collections.abc import Iterator, Sequence

from ...dtypes import CPP_NUMBERS, code_of
from ..ir.evaluation import identity_of
from ..ir.expressions import FLOAT, Argument, Expression, Literal, Load, select, substitute
from ..ir.indices import Index, Values, Variable, count_of, indices_of, joined, split
from ..ir.nodes import Fail, Forest, LoopEnd, LoopStart, Recurrence
from ..passes.memory import COPIED_INPUTS, Home
from ..passes.ordering import Shares, Step, Sync
from ..passes.packing import packed_item
from ..passes.placement import Placement
from ..passes.products import Product
from ..passes.stages import Stage
from .expressions import Scope, applied, literal, type_of
from .forests import prediction

SYNCS = {Sync.NONE: [], Sync.BLOCK: ["team.block().sync();"], Sync.GRID: ["team.sync();"]}
Variables = Sequence[Variable]


def indented(lines: Sequence[str]) -> list[str]:
    return [f"  {line}" for line in lines]


def function(parameters: Sequence[str], body: Sequence[str]) -> list[str]:
    """A parameter without a type is an index."""
    typed = ", ".join(
        f"[[maybe_unused]] {one if ' ' in one else f'int {one}'}" for one in parameters
    )
    if len(body) == 1:
        return [f"[&]({typed}) {{ {body[0]} }}"]
    return [f"[&]({typed}) {{", *indented(body), "}"]


def call(head: str, *arguments: Sequence[str]) -> list[str]:
    """`head` has the name and the first arguments."""
    lines = [f"{head},"]
    for position, argument in enumerate(arguments, 1):
        lines += indented(
            [*argument[:-1], argument[-1] + (");" if position == len(arguments) else ",")]
        )
    return lines


def counter(name: str, extent: int) -> Index:
    return Index.of(Variable(name, extent))


class StageWriter:
    def __init__(self, placement: Placement, most_requests: int) -> None:
        self.placement = placement
        self.schedule, self.fit = placement.schedule, placement.fit
        self.slots = Variable("slot", most_requests)
        self.matrices = {
            stage: f"{'fast' if self.fit.methods[stage].in_registers else 'net'}.m{number}"
            for number, stage in enumerate(one for one in self.schedule.stages if one.is_matrix)
        }

    def check_and_copy_views(self) -> Iterator[str]:
        signature = self.schedule.signature
        request = "requests[0]" if self.schedule.has_batches else "request"
        for name, packing in (
            ("inputs", signature.packed_inputs),
            ("outputs", signature.packed_outputs),
        ):
            if packing.view_bytes:
                yield f"if (!holds({request}.{name}, {packing.view_bytes}))"
                yield "  return team.fail(wrong_size);"
        if copy := self.fit.places.get(COPIED_INPUTS):
            target = f"at<vigil::four_floats>(memory.data(), {copy.offset})"
            source = f"at<vigil::four_floats>({request}.inputs.data(), 0)"
            yield f"copy<4>(team, {target}, {source}, {copy.bytes // 16});"
            yield from SYNCS[Sync.GRID if self.fit.blocks > 1 else Sync.BLOCK]

    def write(self, step: Step) -> Iterator[str]:
        stage, gathers = step.stage, list(step.gathers)
        verb = "multiply"
        if stage is not None and stage.is_matrix and step.sync is Sync.NONE:
            own = self.vectors_of(stage)
            # For several vectors it would gain little, and repeat the product's code.
            if own in gathers and own.vectors * self.slots.extent == 1:
                gathers.remove(own)
                verb = "gather_and_multiply"
        yield from (f"team.all_gather({self.vectors(one)});" for one in gathers)
        yield from SYNCS[step.sync]
        if stage is not None and self.is_for_first_block(stage):
            yield from [
                "if (team.block_index() == 0) {",
                *indented(list(self.work(stage, verb))),
                "}",
            ]
        elif stage is not None:
            yield from self.work(stage, verb)

    def is_for_first_block(self, stage: Stage) -> bool:
        """Only its response is sent, and the others' reads of L2 would be in its way."""
        homes = {self.fit.places[number].home for number in stage.targets}
        is_whole = stage in self.fit.methods and not self.fit.methods[stage].is_split
        return homes == {Home.OUTPUTS} and is_whole and self.fit.blocks > 1 and not stage.is_matrix

    def work(self, stage: Stage, verb: str) -> Iterator[str]:
        match stage.root:
            case LoopStart(step=Variable(name, extent)):
                yield f"for (int {name} = 0; {name} < {extent}; ++{name}) {{"
            case LoopEnd():
                yield "}"
            case Fail():
                yield from self.failure(stage)
            case Forest() as forest:
                head, read, store = prediction(self, stage, forest)
                take = function(["row", "output", "float sum"], [store])
                yield from call(head, function(["row", "feature"], [read]), take)
            case Recurrence() as root:
                yield from self.recurrence(stage, root)
            case _ if stage.product is not None and stage.is_matrix:
                yield from self.matrix(stage, stage.product, verb)
            case _ if stage.product is not None:
                yield from self.product(stage, stage.product)
            case _:
                yield from self.reduction(stage) if stage.reduction else self.loop(stage)

    def team(self, stage: Stage) -> str:
        return "team" if self.fit.methods[stage].is_split else "team.block()"

    def count(self, variables: Variables) -> str:
        """For all requests of the batch."""
        return f"{'requests.size() * ' * (self.slots.extent > 1)}{count_of(variables)}"

    def spread(self, name: str, variables: Variables) -> dict[Variable, Index]:
        return split(counter(name, count_of(variables)), variables)

    def scope(self, values: Values) -> Scope:
        return Scope(self.placement, values, values.get(self.slots, Index()))

    def room(self, stage: Stage) -> str:
        return f"at<float>(own.bytes.items, {self.fit.places[stage].offset})"

    def finish(self, stage: Stage, values: Values, defers: bool) -> tuple[list[str], list[str]]:
        """The parameters that take a stage's sums, and the statements that store its results."""
        scope = self.scope(values)
        scope.names = {item: f"s{level}" for level, item in enumerate(stage.sums)}
        sums = [f"{type_of(item.dtype)} s{level}" for level, item in enumerate(stage.sums)]
        body = scope.define(dict(reversed(stage.values.items())))
        stores = []
        for target, value in stage.stores.items():
            if value not in scope.names:
                body += scope.define({target: value})
            stores.append(scope.store(target, scope.names.get(value) or scope.names[target]))
        if not defers:
            return sums, body + stores
        captured = ["&", *(one.name for one in variables_of(values)), *scope.names.values()]
        wanted = [one for one in captured if one == "&" or uses(stores, one)]
        return sums, [*body, f"return [{', '.join(wanted)}] {{ {' '.join(stores)} }};"]

    def loop(self, stage: Stage) -> list[str]:
        in_flight = self.fit.methods[stage].in_flight
        values = self.spread("i", (self.slots, *stage.space))
        body = self.finish(stage, values, in_flight > 1)[1]
        head = f"vigil::for_each<{in_flight}>({self.team(stage)}, {self.count(stage.space)}"
        return call(head, function(["i"], body))

    def failure(self, stage: Stage) -> list[str]:
        fails = self.scope(self.spread("i", [self.slots])).text(stage.root.expressions[0])
        action = "requests.fail(i, " if self.schedule.has_batches else "team.fail("
        body = [f"if ({fails}) {action}index_out_of_range);"]
        return call(f"vigil::for_each(team.block(), {self.count([])}", function(["i"], body))

    def reduction(self, stage: Stage) -> list[str]:
        node = stage.reduction
        assert node is not None
        values = self.spread("i", (self.slots, *stage.space))
        term = self.scope(values | self.spread("k", node.terms)).term(*stage.sums.values())
        dtype, name = node.dtype, type_of(node.dtype)
        start = literal(identity_of(node.op, dtype), dtype)
        combined = applied(node.op, dtype, dtype, ["a", "b"])
        sums, body = self.finish(stage, values, False)
        return call(
            f"vigil::reduce_each<{count_of(node.terms)}, {self.fit.methods[stage].lanes}>("
            f"{self.team(stage)}, {self.count(stage.space)}, {start}",
            [f"[]({name} a, {name} b) {{ return {combined}; }}"],
            function(["i", "k"], [f"return {term};"]),
            function(["i", *sums], body),
        )

    def quad(self, item: Expression, values: Values, terms: Variables) -> list[str]:
        """The body of a function that reads four neighbouring terms."""
        depth = count_of(terms)
        first = counter("quad", -(-depth // 4)) * 4
        items = [
            select(
                depth - 1 - first - k,
                substitute(item, {**values, **split(first + k, terms)}),
                Literal(item.dtype, 0),
            )
            for k in range(4)
        ]
        return [f"return {Scope(self.placement, {}, values.get(self.slots, Index())).four(items)};"]

    def left_side(
        self, stage: Stage, lefts: Sequence[Expression], values: Values, parts: Sequence[Variables]
    ) -> list[str]:
        """`parts` are the variables of its groups, its rows and its terms."""
        groups, rows, terms = parts
        length = count_of(rows)
        row = counter("row", len(lefts) * length)
        if stage.weights is not None:
            term = Variable("term", -(-count_of(terms) // 4) * 4)
            item: Expression = packed_item(stage.weights, joined(groups), row, Index.of(term))
            return self.quad(item, values, [term])
        item = lefts[0]
        for level, left in enumerate(lefts[1:], 1):
            item = select(row - level * length, left, item)
        return self.quad(item, {**values, **split(row % length, rows)}, terms)

    def product(self, stage: Stage, product: Product) -> list[str]:
        method = self.fit.methods[stage]
        # Requests are further columns if they share the left side, and otherwise further groups.
        size: tuple[int | str, ...]
        if product.has_weights:
            groups, columns = product.groups, (self.slots, *product.columns)
            size = count_of(groups), count_of(product.rows), self.count(product.columns)
        else:
            groups, columns = (self.slots, *product.groups), product.columns
            size = self.count(product.groups), count_of(product.rows), count_of(columns)
        of_group, of_column = self.spread("group", groups), self.spread("column", columns)
        parts = product.groups, product.rows, product.terms
        sums, body = self.finish(
            stage, of_group | of_column | self.spread("row", product.rows), True
        )
        tiling = (
            f"{product.depth}, {len(product.lefts)}, {method.column_tiles}, {method.slices}, "
            f"{str(self.schedule.in_halves).lower()}"
        )
        return call(
            f"vigil::multiply<vigil::product_tiling{{{tiling}}}>({self.team(stage)}, "
            f"{{{', '.join(map(str, size))}}}",
            function(
                ["group", "row", "quad"], self.left_side(stage, product.lefts, of_group, parts)
            ),
            function(
                ["group", "column", "quad"],
                self.quad(product.right, of_group | of_column, product.terms),
            ),
            function(["group", "row", "column", *sums], body),
            *([[self.room(stage)]] if method.room else []),
        )

    def vectors_of(self, stage: Stage) -> Shares:
        """What a matrix multiplies."""
        assert stage.product is not None and isinstance(stage.product.right, Load)
        number, columns = stage.product.right.node, count_of(stage.product.columns)
        layout = self.schedule.layouts[number]
        pitch = layout.bytes // layout.item.itemsize // columns
        return Shares(number, columns, stage.product.depth, pitch)

    def vectors(self, shares: Shares) -> str:
        item = self.schedule.layouts[shares.node].item
        shape = f"{CPP_NUMBERS[code_of(item)]}, {shares.length}"
        first = f"vector<{shape}>({self.scope({}).item(shares.node, Index())})"
        if shares.vectors * self.slots.extent == 1:
            return first
        pitch = str(shares.pitch * item.itemsize)
        if self.fit.places[shares.node].home is Home.INPUTS:
            pitch = "unsigned(at<char>(&requests[1], 0) - at<char>(&requests[0], 0))"
        count = self.count([Variable("vector", shares.vectors)])
        return f"vigil::vector_span<{shape}>{{&{first}, {count}, {pitch}}}"

    def matrix(self, stage: Stage, product: Product, verb: str) -> list[str]:
        columns = (self.slots, *product.columns)
        values = self.spread("column", columns) | self.spread("row", product.rows)
        sums, body = self.finish(stage, values, False)
        indices = ["column", "row"] if count_of(columns) > 1 else ["row"]
        head = f"{self.matrices[stage]}.{verb}(team, {self.vectors(self.vectors_of(stage))}"
        return call(head, function([*indices, *sums], body))

    def recurrence(self, stage: Stage, root: Recurrence) -> list[str]:
        direction, batch, unit = root.axes
        of_sequence = self.spread("sequence", (self.slots, direction, batch))
        scope = self.scope(of_sequence | self.spread("unit", [unit]))

        def array_of(expressions: Sequence[Expression]) -> list[str]:
            items = ", ".join(map(scope.text, expressions))
            return [f"return vigil::dense_vector<float, {len(expressions)}>{{{items}}};"]

        arrays = {"sums": root.gates, "inputs": len(root.inputs), "carried": len(root.initial)}
        names = [f"{name}[{i}]" for name, count in arrays.items() for i in range(count)]
        scope.names = {Argument(FLOAT, i): name for i, name in enumerate(names)}
        at = indices_of(root.axes)
        in_history = Index.of(root.step), *at
        keep = scope.store(Load(FLOAT, root.history, in_history), "hidden") if root.history else ""
        finals = [
            scope.store(Load(FLOAT, final, at), f"carried[{i}]")
            for i, final in enumerate(root.finals)
        ]
        shape = f"{unit.extent}, {root.gates}, {self.fit.methods[stage].lanes}"
        weights = self.left_side(
            stage, root.weights, of_sequence, ([direction], [unit], [root.term])
        )
        return call(
            f"vigil::recur<vigil::recurrence_shape{{{shape}}}>({self.team(stage)}, "
            f"{self.count([direction, batch])}, {root.step.extent}, {self.room(stage)}",
            function(["sequence", "row", "quad"], weights),
            function(["sequence", "unit"], array_of(root.initial)),
            function(["step", "sequence", "unit"], array_of(root.inputs)),
            function([f"auto {name}" for name in arrays], array_of(root.cell)),
            function(["step", "sequence", "unit", "float hidden"], [keep]),
            function(["sequence", "unit", "auto carried"], finals),
        )


def variables_of(values: Values) -> list[Variable]:
    return sorted({one for index in values.values() for one in index.variables}, key=str)


def uses(statements: Sequence[str], name: str) -> bool:
    return any(re.search(rf"\b{name}\b", statement) for statement in statements)
