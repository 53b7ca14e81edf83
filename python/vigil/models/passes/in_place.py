"""Computes a loop's next value, or a next state, in its final place wherever that is safe."""

from collections import defaultdict
from dataclasses import replace

from ..ir.expressions import Expression, Load, computed_as, loads_in, nodes_in, rewrite, tables_in
from ..ir.indices import flatten, joined
from ..ir.nodes import Map, Mutable, Program, Reduce, Store
from .phases import Phase
from .stages import Stage, multiplied_vectors

MAX_OVERWRITTEN_VECTOR = 8192


def may_overwrite(stage: Stage, stored: Load, target: Load, program: Program) -> bool:
    """Whether each thread has read all that it needs of the target before any is overwritten."""
    own = replace(target, at=stored.at)
    for expression in stage.item_wise:
        loads = [load for load in loads_in(expression) if load.node == target.node]
        if target.node in tables_in(expression) or any(load != own for load in loads):
            return False
    if all(target.node not in nodes_in(term) for term in stage.sums.values()):
        return True
    # A matrix has read its vectors by then, and each block has its own.
    node, product = program[target.node], stage.product
    return (
        stage.is_matrix
        and product is not None
        and node.size <= MAX_OVERWRITTEN_VECTOR
        and flatten(own.at, node.shape) == joined((*product.columns, *product.rows))
    )


def rename(stage: Stage, old: int, new: int) -> None:
    def moved(load: Load) -> Load:
        return replace(load, node=new) if load.node == old and load not in own else load

    def changed(expression: Expression) -> Expression:
        return rewrite(expression, load=moved)

    own = {*stage.values, *stage.sums}
    stage.root = stage.root.changed(changed)
    stage.values = {item: changed(value) for item, value in stage.values.items()}
    stage.sums = {item: changed(term) for item, term in stage.sums.items()}
    stage.stores = {
        replace(target, node=new) if target.node == old else target: changed(value)
        for target, value in stage.stores.items()
    }
    if (product := stage.product) is not None:
        lefts = tuple(map(changed, product.lefts))
        stage.product = replace(product, lefts=lefts, right=changed(product.right))


def with_updates_in_place(stages: list[Stage], program: Program, states: set[int]) -> list[Stage]:
    """Without the copies that it has saved. Of the states, only these are considered."""
    readers: dict[int, list[int]] = defaultdict(list)
    writer: dict[int, int] = {}
    tables: set[int] = set()
    for position, stage in enumerate(stages):
        for expression in (*stage.item_wise, *stage.sums.values()):
            tables.update(tables_in(expression))
            for number in nodes_in(expression):
                readers[number].append(position)
        writer |= {target.node: position for target in stage.stores}

    vectors, saved = multiplied_vectors(stages), set()
    for position, copy in enumerate(stages):
        root = copy.root
        if not isinstance(root, Store) or root.leading or writer[root.target] != position:
            continue
        ((target, value),) = copy.stores.items()
        is_carried = isinstance(program[root.target], Mutable) and copy.loop != 0
        if not (is_carried or root.target in states) or copy.values or not isinstance(value, Load):
            continue
        source = program[value.node]
        if type(source) not in (Map, Reduce) or (source.whole, source.shape) != (value, root.shape):
            continue
        stage = stages[first := writer[source.number]]
        stored = next(load for load in stage.stores if load.node == source.number)
        if (
            source.number not in tables
            # A state is not laid out as a matrix's vectors are.
            and (is_carried or source.number not in vectors)
            and computed_as(source.dtype) == computed_as(program[root.target].dtype)
            and stage.loop == copy.loop
            and stage.phase is not Phase.EARLY
            and all(
                reader <= first
                for reader in readers[root.target]
                if reader < position or not is_carried
            )
            and may_overwrite(
                stage, stored, replace(target, dtype=program[root.target].dtype), program
            )
        ):
            for reader in {first, *readers[source.number]}:
                rename(stages[reader], source.number, root.target)
            saved.add(copy)
    return [stage for stage in stages if stage not in saved]
