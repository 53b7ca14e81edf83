"""Integer arithmetic on coordinates, kept as a sum of multiples.

A strided view is such a sum. Reshaping adds quotients and remainders, which cancel wherever the
ranges of the variables allow. A table is the fallback.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import gcd, prod


@dataclass(frozen=True)
class Variable:
    """It runs from 0 up to its extent."""

    name: str
    extent: int

    @property
    def text(self) -> str:
        return f"{self.name}<{self.extent}"


@dataclass(frozen=True)
class Quotient:
    of: "Index"
    """It is never negative."""
    divisor: int

    @property
    def text(self) -> str:
        return f"({self.of.text})/{self.divisor}"


@dataclass(frozen=True)
class Remainder:
    of: "Index"
    """It is never negative."""
    divisor: int

    @property
    def text(self) -> str:
        return f"({self.of.text})%{self.divisor}"


@dataclass(frozen=True)
class Lookup:
    """An item of a node of integers, all of which lie from 0 up to the extent."""

    node: int
    at: tuple["Index", ...]
    extent: int

    @property
    def text(self) -> str:
        return f"v{self.node}[{', '.join(one.text for one in self.at)}]"


Atom = Variable | Quotient | Remainder | Lookup


def bounds_of(atom: Atom) -> tuple[int, int]:
    match atom:
        case Quotient(of, divisor):
            return of.low // divisor, of.high // divisor
        case Remainder(_, divisor):
            return 0, divisor - 1
    return 0, atom.extent - 1


class Index:
    """`constant` plus each atom of `terms` times its factor."""

    def __init__(self, constant: int = 0, terms: Mapping[Atom, int] | None = None) -> None:
        self.constant = self.low = self.high = int(constant)
        self.terms: dict[Atom, int] = {}
        self.text = ""
        named = [(-abs(n), atom.text, n, atom) for atom, n in (terms or {}).items() if n]
        # No two atoms have the same text, so the atoms themselves are never compared.
        for _, text, factor, atom in sorted(named):
            low, high = bounds_of(atom)
            self.low += factor * (low if factor > 0 else high)
            self.high += factor * (high if factor > 0 else low)
            self.terms[atom] = factor
            self.text += f"{factor}*{text}+"
        self.text += str(self.constant)

    @staticmethod
    def of(value: "Index | Atom | int") -> "Index":
        if isinstance(value, Index):
            return value
        if not isinstance(value, Atom):
            return Index(value)
        low, high = bounds_of(value)
        return Index(low) if low >= high else Index(0, {value: 1})

    def __hash__(self) -> int:
        return hash(self.text)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Index) and self.text == other.text

    def __repr__(self) -> str:
        return self.text

    def __add__(self, other: "Index | int") -> "Index":
        return total([(self, 1), (Index.of(other), 1)])

    __radd__ = __add__

    def __sub__(self, other: "Index | int") -> "Index":
        return total([(self, 1), (Index.of(other), -1)])

    def __rsub__(self, other: int) -> "Index":
        return -self + other

    def __neg__(self) -> "Index":
        return self * -1

    def __mul__(self, factor: int) -> "Index":
        return total([(self, int(factor))])

    __rmul__ = __mul__

    def __floordiv__(self, divisor: int) -> "Index":
        whole, rest = self._divided(divisor := int(divisor))
        if rest.high < divisor:
            return whole
        if split := rest._at_common_factor(divisor):
            return whole + split[1] // (divisor // split[0])
        match rest.only_atom:
            case Quotient(of, earlier):
                return whole + of // (earlier * divisor)
            case Remainder(of, earlier) if earlier % divisor == 0:
                return whole + of // divisor % (earlier // divisor)
        return whole + Index.of(Quotient(rest, divisor))

    def __mod__(self, divisor: int) -> "Index":
        rest = self._divided(divisor := int(divisor))[1]
        if rest.high < divisor:
            return rest
        if split := rest._at_common_factor(divisor):
            factor, upper, lower = split
            return upper % (divisor // factor) * factor + lower
        match rest.only_atom:
            case Remainder(of, earlier) if earlier % divisor == 0:
                return of % divisor
        return Index.of(Remainder(rest, divisor))

    def _divided(self, divisor: int) -> tuple["Index", "Index"]:
        """As `divisor * whole + rest`, where the least value of the rest is below the divisor."""
        whole = {atom: n // divisor for atom, n in self.terms.items() if n % divisor == 0}
        rest = {atom: n for atom, n in self.terms.items() if n % divisor != 0}
        carried = Index(self.constant, rest).low // divisor
        return Index(carried, whole), Index(self.constant - carried * divisor, rest)

    def _at_common_factor(self, divisor: int) -> tuple[int, "Index", "Index"] | None:
        """As `factor * upper + lower`, where the lower part never reaches that factor."""
        for factor in sorted({gcd(divisor, n) for n in self.terms.values()} - {1}, reverse=True):
            upper, lower = self._divided(factor)
            if lower.high < factor:
                return factor, upper, lower
        return None

    @property
    def only_atom(self) -> Atom | None:
        is_plain = self.constant == 0 and list(self.terms.values()) == [1]
        return next(iter(self.terms)) if is_plain else None

    def atoms(self) -> Iterator[Atom]:
        """At any depth."""
        for atom in self.terms:
            yield atom
            if not isinstance(atom, Variable):
                for inner in atom.at if isinstance(atom, Lookup) else [atom.of]:
                    yield from inner.atoms()

    @cached_property
    def variables(self) -> frozenset[Variable]:
        return frozenset(atom for atom in self.atoms() if isinstance(atom, Variable))

    def substitute(self, values: "Values") -> "Index":
        if self.variables.isdisjoint(values):
            return self
        if isinstance(atom := self.only_atom, Variable):
            return values[atom]

        def value_of(atom: Atom) -> Index:
            match atom:
                case Quotient(of, divisor):
                    return of.substitute(values) // divisor
                case Remainder(of, divisor):
                    return of.substitute(values) % divisor
                case Lookup(node, at, extent):
                    return Index.of(Lookup(node, tuple(i.substitute(values) for i in at), extent))
            return values[atom] if atom in values else Index.of(atom)

        parts = [(value_of(atom), factor) for atom, factor in self.terms.items()]
        return recombined(total(parts, self.constant))


Values = Mapping[Variable, Index]


def total(parts: Iterable[tuple[Index, int]], constant: int = 0) -> Index:
    terms: dict[Atom, int] = {}
    for index, factor in parts:
        constant += factor * index.constant
        for atom, own in index.terms.items():
            terms[atom] = terms.get(atom, 0) + factor * own
    return Index(constant, terms)


def recombined(index: Index) -> Index:
    """Puts `x` back in place of `x // n * n + x % n`."""
    for atom, factor in reversed(index.terms.items()):
        if not isinstance(atom, Remainder):
            continue
        quotient = atom.of // atom.divisor
        scale = factor * atom.divisor
        for other, own in index.terms.items():
            parts = [(index, 1), (Index.of(atom), -factor)]
            if all(index.terms.get(one) == scale * n for one, n in quotient.terms.items()):
                return recombined(total([*parts, (quotient, -scale), (atom.of, factor)]))
            if own == scale and isinstance(other, Remainder) and other.of == quotient:
                joined = atom.of % (atom.divisor * other.divisor)
                if len(joined.terms) == 1:
                    return recombined(total([*parts, (Index.of(other), -own), (joined, factor)]))
    return index


def strides_of(shape: Sequence[int]) -> list[int]:
    return [prod(shape[axis + 1 :]) for axis in range(len(shape))]


def offset_of(at: Sequence[Index], strides: Sequence[int]) -> Index:
    return recombined(total(zip(at, strides, strict=True)))


def flatten(at: Sequence[Index], shape: Sequence[int]) -> Index:
    return offset_of(at, strides_of(shape))


def unflatten(flat: Index, shape: Sequence[int]) -> tuple[Index, ...]:
    """`flat` lies within the shape wherever the result is used."""
    at, before = [], 1
    for length, stride in zip(shape, strides_of(shape), strict=True):
        at.append(
            Index() if length == 1 else flat // stride % length if before > 1 else flat // stride
        )
        before *= length
    return tuple(at)


def variables_for(prefix: str, shape: Sequence[int]) -> tuple[Variable, ...]:
    return tuple(Variable(f"{prefix}{axis}", length) for axis, length in enumerate(shape))


def axes_of(shape: Sequence[int]) -> tuple[Variable, ...]:
    """The variables in which a tensor or a node of that shape is written."""
    return variables_for("a", shape)


def terms_of(shape: Sequence[int]) -> tuple[Variable, ...]:
    """The variables that a reduction runs over."""
    return variables_for("k", shape)


def indices_of(variables: Iterable[Variable]) -> tuple[Index, ...]:
    return tuple(map(Index.of, variables))


def joined(variables: Sequence[Variable]) -> Index:
    """One index that counts through all of them, the last fastest."""
    return flatten(indices_of(variables), [one.extent for one in variables])


def split(flat: Index, variables: Sequence[Variable]) -> dict[Variable, Index]:
    """The inverse of `joined`."""
    return dict(zip(variables, unflatten(flat, [one.extent for one in variables]), strict=True))


def count_of(variables: Iterable[Variable]) -> int:
    return prod(one.extent for one in variables)
