"""A stage is one loop of a kernel: at most one reduction, and the item-wise work after it."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

from ..ir.expressions import Expression, Load, nodes_in
from ..ir.indices import Variable, count_of
from ..ir.nodes import Constant, Forest, Node, Recurrence, Reduce
from .operands import MatrixProduct
from .phases import Phase
from .products import Product


@dataclass(eq=False)
class Stage:
    root: Node
    """The last node that it computes."""
    phase: Phase
    loop: int
    """The start of the innermost loop around it, or 0."""
    space: tuple[Variable, ...]
    """What it runs over, the last fastest."""
    stores: dict[Load, Expression] = field(default_factory=dict)
    values: dict[Load, Expression] = field(default_factory=dict)
    """The items that it computes in place of loading them. Each comes before those it needs."""
    sums: dict[Load, Expression] = field(default_factory=dict)
    """The items that its reduction gives, each with its term."""
    reduction: Reduce | None = None
    product: Product | None = None
    weights: Constant | None = None
    """The left side of its product, or a recurrence's weights, in the order of reading."""

    @property
    def size(self) -> int:
        return count_of(self.space)

    @property
    def is_matrix(self) -> bool:
        return isinstance(self.reduction, MatrixProduct)

    @property
    def item_wise(self) -> list[Expression]:
        """All but the terms of its reduction."""
        if isinstance(root := self.root, Recurrence):
            return [*root.inputs, *root.initial, *(() if self.weights else root.weights)]
        return [*self.stores.values(), *self.values.values()] or list(root.expressions)

    @cached_property
    def targets(self) -> list[int]:
        if isinstance(self.root, Forest):
            return [self.root.number]
        return [target.node for target in self.stores] or list(self.root.writes)

    @cached_property
    def reads(self) -> list[int]:
        """The stored nodes, but for its `weights`. It must not be asked before those are set."""
        terms = list(self.sums.values())
        if self.product is not None and self.weights is not None:
            terms = [self.product.right]
        own = {load.node for load in (*self.values, *self.sums)}
        found = (number for one in (*self.item_wise, *terms) for number in nodes_in(one))
        return [number for number in dict.fromkeys(found) if number not in own]


def multiplied_vectors(stages: Iterable[Stage]) -> set[int]:
    """The nodes that resident matrices multiply."""
    products = (stage.product for stage in stages if stage.is_matrix and stage.product)
    return {number for product in products for number in nodes_in(product.right)}
