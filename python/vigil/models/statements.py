"""Writes the C++ of stages, and notes the memory that it uses. No name comes from the model."""

from collections.abc import Iterator

import numpy as np

from .formulas import Code, text_of
from .graph import Constant, Elementwise, Floats, Indices, Input, Vector
from .indexing import formula_for
from .lowering import Network
from .placement import Placement, loop_times, stays_in_l2
from .schedule import LoopStage, MatrixStage, Schedule, Stage, Term, walk
from .storage import multiplying_copies, only_multiplied, only_replied, reuse_storage

START: dict[np.ufunc, float] = {np.add: 0, np.multiply: 1, np.maximum: -np.inf, np.minimum: np.inf}


def indented(lines: list[str]) -> list[str]:
    return [f"  {line}" for line in lines]


def each(count: int, statement: str) -> str:
    return f"each(team.block(), {count}, [&](unsigned i) {{ {statement} }});"


class Writer:
    def __init__(self, network: Network, placement: Placement, schedule: Schedule) -> None:
        self.network = network
        self.placement = placement
        self.weights: list[Floats] = []
        self.fields: dict[str, list[str]] = {"resident": [], "registers": [], "block_state": []}
        self.loads: list[str] = []
        self.outputs = [
            ("out" if len(network.outputs) == 1 else f"out.output_{index}", vector)
            for index, (_, vector) in enumerate(network.outputs)
        ]
        direct = only_replied(network, schedule, placement.shared)
        self.names = {vector: name for name, vector in self.outputs if vector in direct}
        self.reused = reuse_storage(network, schedule)
        self.in_shares: set[Vector] = set()
        """Stored vectors of which each block has only its own share so far."""
        self.has_request = True
        self.saved_inputs: list[Input] = []
        self.halves = only_multiplied(network, schedule) if placement.in_halves else set()
        self.multiplying_copies = multiplying_copies(network, schedule, placement.in_halves)
        self.matrix_type = "__half" if placement.in_halves else "float"

    def add_weights(self, values: Floats) -> int:
        self.weights.append(values.ravel())
        return sum(part.size for part in self.weights[:-1])

    def declare(self, name: str, size: int, item: str) -> str:
        if (field := f"vigil::dense_vector<{item}, {size}> {name};") not in self.fields[
            "block_state"
        ]:
            self.fields["block_state"].append(field)
        return f"own.{name}"

    def name_of(self, vector: Vector) -> str:
        if isinstance(vector, Input) and self.has_request:
            return (
                "request.value"
                if len(self.network.inputs) == 1
                else f"request.input_{vector.position}"
            )
        vector = self.reused.get(vector, vector)
        if vector in self.names:
            return self.names[vector]
        if not isinstance(vector, Constant):
            name = self.declare(
                f"v{vector.number}", vector.size, "__half" if vector in self.halves else "float"
            )
        elif stays_in_l2(vector):
            name = f"(weights.data() + {self.add_weights(vector.values)})"
        else:
            name = f"net.c{len(self.names)}"
            self.fields["resident"].append(f"float {name[4:]}[{vector.size}];")
            first = self.add_weights(vector.values)
            self.loads.append(each(vector.size, f"{name}[i] = from[{first} + i];"))
        if isinstance(vector, Input):
            self.saved_inputs.append(vector)
        self.names[vector] = name
        return name

    def look_up(self, indices: Indices, variable: str) -> str:
        if (formula := formula_for(indices, variable)) is not None:
            return formula
        # Floats hold these exactly, and a table in device memory needs no room on the chip.
        return f"unsigned(weights[{self.add_weights(indices.astype(np.float32))} + {variable}])"

    def index(self, indices: Indices) -> str:
        """In `i`, and for rows of terms in `k`."""
        if indices.ndim == 1:
            return self.look_up(indices, "i")
        across = indices[0] - indices[0, 0]
        if (indices != indices[:, :1] + across).any():
            return self.look_up(indices.ravel(), f"(i * {indices.shape[1]} + k)")
        lowest = across.min()
        parts = self.look_up(indices[:, 0] + lowest, "i"), self.look_up(across - lowest, "k")
        return " + ".join(part for part in parts if part != "0") or "0"

    def compute(self, roots: list[Term], names: dict[Term, str]) -> list[str]:
        """Adds a name for each term."""
        lines = []
        for term in walk(*roots):
            if term in names:
                continue
            if isinstance(term.vector, Elementwise) and term.arguments:
                value = text_of(term.vector.formula(*(Code(names[one]) for one in term.arguments)))
            else:
                value = f"{self.name_of(term.vector)}[{self.index(term.indices)}]"
            names[term] = f"t{len(names)}"
            lines.append(f"const float {names[term]} = {value};")
        return lines

    def gather(self, vector: Vector) -> Iterator[str]:
        if vector in self.in_shares:
            self.in_shares.remove(vector)
            yield f"team.all_gather({self.name_of(vector)});"

    def gather_operands(self, roots: list[Term], own_share_of: int | None) -> Iterator[str]:
        for term in walk(*roots):
            is_own = term.vector.size == own_share_of and np.array_equal(
                term.indices, np.arange(term.vector.size)
            )
            if not term.arguments and not is_own:
                yield from self.gather(term.vector)

    def matrix_stage(self, stage: MatrixStage) -> Iterator[str]:
        is_shared = stage in self.placement.shared
        rows, columns = stage.sums[0].indices.size, stage.x.size
        number = len(self.loads)
        kind, home, owner = (
            ("register_matrix", "registers", "fast")
            if stage in self.placement.in_registers
            else ("matrix", "resident", "net")
        )
        blocks = "grid_blocks" if is_shared else "vigil::every_block"
        self.fields[home].append(
            f"vigil::{kind}<{self.matrix_type}, {rows}, {columns}, {blocks}, {len(stage.sums)}> "
            f"m{number};"
        )
        first = self.add_weights(stage.weights)
        self.loads.append(
            f"{owner}.m{number}.load(team, [&](unsigned row, unsigned column) "
            f"{{ return from[{first} + row * {columns} + column]; }});"
        )

        x = source = self.name_of(stage.x)
        if stage in self.multiplying_copies:
            yield from self.gather(stage.x)
            x = self.declare(f"x{columns}", columns, self.matrix_type)
            item = f"float({source}[i])"
            if stage.is_sparse:
                item = f"finite_part<{self.matrix_type}>({item}, own.has_non_finite)"
            yield each(columns, f"{x}[i] = {item};")
        verb = "gather_and_multiply" if stage.x in self.in_shares else "multiply"
        self.in_shares.discard(stage.x)
        yield from self.gather_operands(stage.stores, rows if is_shared else None)
        names = {term: f"s{level}" for level, term in enumerate(stage.sums)}
        sums = ", ".join(f"float {name}" for name in names.values())
        body = [
            f"if (own.has_non_finite) {name} += non_finite_part<{self.matrix_type}>("
            f"weights.data() + {first + level * rows * columns} + i * {columns}, "
            f"{source}, {columns});"
            for level, name in enumerate(names.values())
            if stage.is_sparse
        ]
        body += self.compute(stage.stores, names)
        body += [f"{self.name_of(term.vector)}[i] = {names[term]};" for term in stage.stores]
        yield f"{owner}.m{number}.{verb}(team, {x}, [&](unsigned i, {sums}) {{"
        yield from indented(body)
        yield "});"
        if is_shared:
            self.in_shares.update(term.vector for term in stage.stores)

    def loop_stage(self, stage: LoopStage) -> Iterator[str]:
        yield from self.gather_operands([stage.value], None)
        names: dict[Term, str] = {}
        body = self.compute([stage.value], names)
        target = f"{self.name_of(stage.target)}[{self.index(stage.places)}]"
        count = stage.places.size
        if stage.combine is None:
            yield f"each(team.block(), {count}, [&](unsigned i) {{"
            yield from indented([*body, f"{target} = {names[stage.value]};"])
            yield "});"
            return
        is_shared = stage in self.placement.shared
        terms = stage.value.indices.shape[1]
        by_threads_us, by_warps_us = loop_times(stage, self.placement.blocks if is_shared else 1)
        by_warps = str(by_warps_us < by_threads_us).lower()
        own = f"team.share({count})" if is_shared else f"{{0, {count}}}"
        start, combined = START[stage.combine], stage.combine(Code("a"), Code("b"))
        yield f"reduce_each<{by_warps}>(team.block(), {own}, {terms}, {text_of(start)},"
        yield f"  [](float a, float b) {{ return {text_of(combined)}; }},"
        yield f"  [&](unsigned i, float total) {{ {target} = total; }},"
        yield "  [&]([[maybe_unused]] unsigned i, [[maybe_unused]] unsigned k) {"
        yield from indented(indented([*body, f"return {names[stage.value]};"]))
        yield "  });"
        if is_shared:
            self.in_shares.add(stage.target)

    def write(self, stages: list[Stage]) -> list[str]:
        return [
            line
            for stage in stages
            for line in (
                self.matrix_stage(stage)
                if isinstance(stage, MatrixStage)
                else self.loop_stage(stage)
            )
        ]

    def copy(self, target: str, source: Vector) -> list[str]:
        """`target` is an array."""
        if self.name_of(source) == target:
            return []
        statement = f"{target}[i] = float({self.name_of(source)}[i]);"
        return [*self.gather(source), each(source.size, statement)]
