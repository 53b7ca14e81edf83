"""Writes indices and expressions as C++. No name comes from the model."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from ...dtypes import CPP_NUMBERS, code_of
from ..ir.expressions import (
    FLOAT,
    HALF,
    Apply,
    Argument,
    Coordinate,
    DType,
    Expression,
    Literal,
    Load,
    Op,
    Select,
    computed_as,
    is_float,
)
from ..ir.indices import Atom, Index, Lookup, Quotient, Remainder, Values, recombined
from ..passes.memory import Home
from ..passes.placement import Placement

ON_ANY_TYPE = {
    Op.ADD: "({} + {})",
    Op.EQUAL: "({} == {})",
    Op.LESS: "({} < {})",
    Op.LESS_EQUAL: "({} <= {})",
    Op.MAXIMUM: "vigil::math::larger({}, {})",
    Op.MINIMUM: "vigil::math::smaller({}, {})",
    Op.POWER: "vigil::math::power({}, {})",
    Op.SUBTRACT: "({} - {})",
    Op.WHERE: "({} ? {} : {})",
}
ON_FLOATS = ON_ANY_TYPE | {
    Op.ABS: "fabsf({})",
    Op.CEIL: "ceilf({})",
    Op.COS: "cosf({})",
    Op.DIVIDE: "({} / {})",
    Op.ERF: "erff({})",
    Op.EXP: "expf({})",
    Op.EXPM1: "expm1f({})",
    Op.FLOOR: "floorf({})",
    Op.LOG: "logf({})",
    Op.LOG1P: "log1pf({})",
    Op.MULTIPLY: "vigil::math::times({}, {})",
    Op.REMAINDER: "fmodf({}, {})",
    Op.ROUND: "rintf({})",
    Op.SIGMOID: "vigil::math::sigmoid({})",
    Op.SIN: "sinf({})",
    Op.SQRT: "sqrtf({})",
    Op.TANH: "tanhf({})",
}
# Signed numbers that overflow would be undefined, so they are added and multiplied as unsigned.
ON_INTEGERS = ON_ANY_TYPE | {
    Op.ABS: "({0} < 0 ? 0 - std::uint64_t({0}) : {0})",
    Op.ADD: "(std::uint64_t({}) + {})",
    Op.DIVIDE: "vigil::math::quotient({}, {})",
    Op.MULTIPLY: "(std::uint64_t({}) * {})",
    Op.REMAINDER: "vigil::math::remainder({}, {})",
    Op.SUBTRACT: "(std::uint64_t({}) - {})",
}
ROUNDED = {"float16": "float(__half({}))", "bfloat16": "vigil::math::round_to_bfloat16({})"}


def type_of(dtype: DType) -> str:
    """In which it is computed."""
    return CPP_NUMBERS[code_of(computed_as(dtype))]


def literal(value: float, dtype: DType) -> str:
    if not is_float(dtype):
        whole = int(value)
        text = f"{whole}" if abs(whole) < 1 << 31 else f"{whole % (1 << 64)}ULL"
        return f"{type_of(dtype)}({text})"
    if math.isnan(value):
        return "vigil::math::not_a_number()"
    if abs(value) > float(np.finfo(np.float32).max):
        return "vigil::math::infinity()" if value > 0 else "(-vigil::math::infinity())"
    text = f"{np.float32(value)!s}f"
    return f"({text})" if text.startswith("-") else text


def applied(op: Op, dtype: DType, given: DType, arguments: Sequence[str]) -> str:
    """`given` is the type of the last argument."""
    if op is Op.CAST:
        text = (
            arguments[0]
            if type_of(given) == type_of(dtype)
            else f"{type_of(dtype)}({arguments[0]})"
        )
        return ROUNDED.get(dtype.name, "{}").format(text)
    if is_float(given):
        return ON_FLOATS[op].format(*arguments)
    return f"{type_of(dtype)}({ON_INTEGERS[op].format(*arguments)})"


@dataclass
class Scope:
    """Writes expressions for one function of a stage."""

    placement: Placement
    values: Values
    """Of the stage's variables, in the function's own."""
    slot: Index
    """The request's place in its batch."""
    names: dict[Expression, str] = field(default_factory=dict)
    """Of the items that the function has computed."""

    def index(self, index: Index) -> str:
        """For one that is in the function's own variables."""
        parts = [
            self.atom(atom) + ("" if factor == 1 else f" * {factor}")
            for atom, factor in index.terms.items()
        ]
        return " + ".join(parts + [str(index.constant)] * (index.constant != 0 or not parts))

    def atom(self, atom: Atom) -> str:
        match atom:
            case Quotient(of, divisor):
                return f"quotient({self.index(of)}, {divisor})"
            case Remainder(of, divisor):
                return f"remainder({self.index(of)}, {divisor})"
            case Lookup(node, at, _):
                return self.item(node, self.placement.schedule.layouts[node].offset(at))
        return atom.name

    def offset(self, load: Load) -> Index:
        offset = self.placement.schedule.layouts[load.node].offset(load.at)
        return offset.substitute(self.values)

    def item(self, node: int, offset: Index) -> str:
        """A reference to it."""
        layout, place = self.placement.schedule.layouts[node], self.placement.fit.places[node]
        if place.home in (Home.CHIP, Home.DEVICE) and place.bytes > layout.bytes:
            offset = recombined(offset + self.slot * (layout.bytes // layout.item.itemsize))
        start = f"{self.base(place.home)}, {place.offset}"
        return f"at<{CPP_NUMBERS[code_of(layout.item)]}>({start})[{self.index(offset)}]"

    def base(self, home: Home) -> str:
        schedule, slot = self.placement.schedule, self.index(self.slot)
        request = f"requests[{slot}]" if schedule.has_batches else "request"
        response = f"requests.response({slot})" if schedule.has_batches else "response"
        outputs = schedule.signature.packed_outputs
        return {
            Home.CHIP: "own.bytes.items",
            Home.DEVICE: "memory.data()",
            Home.STREAM: f"&requests.state({slot})",
            Home.RESIDENT: "&net.first_weights",
            Home.WEIGHTS: "weights.data()",
            Home.INPUTS: f"&{request}",
            Home.OUTPUTS: f"{request}.outputs.data()" if outputs.view_bytes else f"&{response}",
        }[home]

    def text(self, expression: Expression) -> str:
        match expression:
            case Load(dtype, node, _):
                if expression in self.names:
                    return self.names[expression]
                item = self.item(node, self.offset(expression))
                is_plain = self.placement.schedule.layouts[node].item == computed_as(dtype)
                return item if is_plain else f"float({item})"
            case Literal(dtype, value):
                return literal(value, dtype)
            case Coordinate(dtype, index):
                return f"{type_of(dtype)}({self.index(index.substitute(self.values))})"
            case Apply(dtype, op, arguments):
                return applied(op, dtype, arguments[-1].dtype, list(map(self.text, arguments)))
            case Select(_, index, then, otherwise):
                chooser = index.substitute(self.values)
                if chooser.low >= 0 or chooser.high < 0:
                    return self.text(then if chooser.low >= 0 else otherwise)
                return f"({self.index(chooser)} >= 0 ? {self.text(then)} : {self.text(otherwise)})"
        assert isinstance(expression, Argument)
        return self.names[expression]

    def term(self, expression: Expression) -> str:
        """Of a reduction. A last product may be fused with the addition, as only one way can be."""
        if (
            isinstance(expression, Apply)
            and expression.op is Op.MULTIPLY
            and is_float(expression.dtype)
        ):
            return " * ".join(map(self.text, expression.arguments))
        return self.text(expression)

    def define(self, items: Mapping[Load, Expression]) -> list[str]:
        """Each item comes after those that it needs."""
        lines = []
        for item, expression in items.items():
            value, name = self.text(expression), f"t{len(self.names)}"
            lines.append(f"const {type_of(item.dtype)} {name} = {value};")
            self.names[item] = name
        return lines

    def store(self, target: Load, value: str) -> str:
        is_half = self.placement.schedule.layouts[target.node].item == HALF
        converted = f"__half({value})" if is_half else value
        return f"{self.item(target.node, self.offset(target))} = {converted};"

    def four(self, items: Sequence[Expression]) -> str:
        """With one read if they lie side by side. They are in the function's own variables."""
        first = items[0]
        selects = [one for one in items if isinstance(one, Select)]
        if len(selects) == 4 and len({one.index for one in selects}) == 1:
            sides = [one.then for one in selects], [one.otherwise for one in selects]
            return "({} >= 0 ? {} : {})".format(
                self.index(selects[0].index), *map(self.four, sides)
            )
        loads = [one for one in items if isinstance(one, Load)]
        if isinstance(first, Load) and [load.node for load in loads] == [first.node] * 4:
            offset, place = self.offset(first), self.placement.fit.places[first.node]
            is_aligned = offset % 4 == Index() and place.offset % 16 == 0
            are_floats = self.placement.schedule.layouts[first.node].item == FLOAT
            if (
                is_aligned
                and are_floats
                and all(self.offset(loads[k]) == offset + k for k in range(4))
            ):
                return f"four({self.item(first.node, offset)})"
        return f"vigil::four_floats{{{', '.join(map(self.text, items))}}}"
