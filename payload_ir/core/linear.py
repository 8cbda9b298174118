"""Integer expressions in a normal form: a constant plus a weighted sum of atoms.

Atoms are whatever the caller counts in (an affine map's dimensions, SSA values), or a `Nonlinear` term.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable, Iterator

from attrs import frozen

OPPOSITE = {"min": "max", "max": "min"}


@frozen(cache_hash=True)
class Nonlinear:
    """`floordiv`, `ceildiv`, `mod`, `*`, `min` or `max` of two sums, where it does not reduce to a sum."""

    kind: str
    left: Linear
    right: Linear


class Linear:
    """`constant + sum(weight * atom)`. Immutable; equal sums compare equal."""

    __slots__ = ("constant", "terms")

    def __init__(self, constant: int = 0, terms: dict[Hashable, int] | None = None) -> None:
        self.constant = constant
        self.terms = terms or {}

    @staticmethod
    def atom(atom: Hashable) -> Linear:
        return Linear(0, {atom: 1})

    @property
    def as_constant(self) -> int | None:
        return None if self.terms else self.constant

    @property
    def as_atom(self) -> Hashable | None:
        """The one atom, if that is all there is."""
        if self.constant == 0 and len(self.terms) == 1:
            ((atom, weight),) = self.terms.items()
            return atom if weight == 1 else None
        return None

    @property
    def is_linear(self) -> bool:
        return not any(isinstance(atom, Nonlinear) for atom in self.terms)

    def leaves(self) -> Iterator[Hashable]:
        """The caller's atoms, those inside nonlinear terms too. One may come more than once."""
        for atom in self.terms:
            if isinstance(atom, Nonlinear):
                yield from atom.left.leaves()
                yield from atom.right.leaves()
            else:
                yield atom

    def substitute(self, replacement: Callable[[Hashable], Linear | int]) -> Linear:
        """This sum with each leaf replaced."""
        total = Linear(self.constant)
        for atom, weight in self.terms.items():
            if isinstance(atom, Nonlinear):
                left, right = atom.left.substitute(replacement), atom.right.substitute(replacement)
                total += left.combine(atom.kind, right) * weight
            else:
                total = total.plus(_linear(replacement(atom)), weight)
        return total

    def combine(self, kind: str, other: Linear | int) -> Linear:
        """`self KIND other`, for each of MLIR's affine operators, and `min` and `max`."""
        right = _linear(other)
        if kind in OPPOSITE:
            return Linear.extreme(kind, [self, right])
        if kind == "+":
            return self + right
        if kind == "*":
            return self * right
        divisor = right.as_constant
        if divisor is None or divisor <= 0:
            return Linear.atom(Nonlinear(kind, self, right))
        whole = Linear(0, {atom: weight // divisor for atom, weight in self.terms.items() if weight % divisor == 0})
        rest = Linear(self.constant, {atom: weight for atom, weight in self.terms.items() if weight % divisor})
        if kind == "mod":
            rest = Linear(rest.constant % divisor, rest.terms)
            return Linear.atom(Nonlinear(kind, rest, right)) if rest.terms else rest
        if not rest.terms:
            return whole + (rest.constant // divisor if kind == "floordiv" else -(-rest.constant // divisor))
        common = math.gcd(divisor, rest.constant, *rest.terms.values())
        rest = Linear(rest.constant // common, {atom: weight // common for atom, weight in rest.terms.items()})
        return whole + Linear.atom(Nonlinear(kind, rest, Linear(divisor // common)))

    @staticmethod
    def extreme(kind: str, forms: Iterable[Linear]) -> Linear:
        """The `min` or the `max` of some sums. Of those that differ by a constant, only one matters."""
        best: dict[Linear, Linear] = {}
        for form in (choice for each in forms for choice in each.choices(kind)):
            held = best.setdefault(key := form - form.constant, form)
            best[key] = form if (form.constant < held.constant) == (kind == "min") else held
        level = list(best.values())
        while len(level) > 1:  # a balanced tree, since `substitute` recurses on it
            pairs = zip(level[::2], level[1::2], strict=False)
            level = [*(Linear.atom(Nonlinear(kind, *pair)) for pair in pairs), *level[len(level) // 2 * 2 :]]
        return level[0]

    def choices(self, kind: str) -> list[Linear]:
        """The sums of which this is the `min`, or the `max`. That may be itself alone."""
        for atom, weight in self.terms.items():
            if isinstance(atom, Nonlinear) and len(inner := _choices(atom, kind if weight > 0 else OPPOSITE[kind])) > 1:
                others = (self - Linear.atom(atom) * weight).choices(kind)
                return [other + choice * weight for choice in inner for other in others]
        return [self]

    def plus(self, other: Linear, times: int) -> Linear:
        """`self + other * times`, in one step."""
        terms = dict(self.terms) if other.terms else self.terms
        for atom, weight in other.terms.items():
            if total := terms.get(atom, 0) + weight * times:
                terms[atom] = total
            else:
                terms.pop(atom, None)
        return Linear(self.constant + other.constant * times, terms)

    def __add__(self, other: Linear | int) -> Linear:
        return Linear(self.constant + other, self.terms) if isinstance(other, int) else self.plus(other, 1)

    __radd__ = __add__

    def __mul__(self, other: Linear | int) -> Linear:
        if isinstance(other, int):
            if other == 1:
                return self
            terms = {atom: weight * other for atom, weight in self.terms.items()} if other else None
            return Linear(self.constant * other, terms)
        if not other.terms:
            return self * other.constant
        return Linear.atom(Nonlinear("*", self, other)) if self.terms else other * self.constant

    __rmul__ = __mul__

    def __neg__(self) -> Linear:
        return self * -1

    def __sub__(self, other: Linear | int) -> Linear:
        return Linear(self.constant - other, self.terms) if isinstance(other, int) else self.plus(other, -1)

    def __rsub__(self, other: int) -> Linear:
        return -self + other

    def __floordiv__(self, other: Linear | int) -> Linear:
        return self.combine("floordiv", other)

    def __mod__(self, other: Linear | int) -> Linear:
        return self.combine("mod", other)

    def ceildiv(self, other: Linear | int) -> Linear:
        return self.combine("ceildiv", other)

    def __eq__(self, other: object) -> bool:
        if isinstance(other, int):
            return self.as_constant == other
        return isinstance(other, Linear) and self.constant == other.constant and self.terms == other.terms

    def __hash__(self) -> int:
        return hash((self.constant, frozenset(self.terms.items())) if self.terms else self.constant)

    def __repr__(self) -> str:
        return " + ".join([*(f"{weight}*{atom!r}" for atom, weight in self.terms.items()), str(self.constant)])


def _choices(atom: Nonlinear, kind: str) -> list[Linear]:
    if atom.kind == kind:
        return [*atom.left.choices(kind), *atom.right.choices(kind)]
    is_monotone = atom.kind in ("floordiv", "ceildiv") and (atom.right.as_constant or 0) > 0
    return [choice.combine(atom.kind, atom.right) for choice in atom.left.choices(kind)] if is_monotone else []


def _linear(value: Linear | int) -> Linear:
    return Linear(value) if isinstance(value, int) else value
