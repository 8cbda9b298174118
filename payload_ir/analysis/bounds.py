"""Bounds on a payload's integers, from loop ranges, minima, maxima, divisions and sizes.

An answer holds wherever the sum's values exist. A sum's leaves are values, or `(value, dimension)` for a size that no
value holds. Arithmetic that may wrap is seen through only where it is proved not to, or computes a loop's bounds.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable, Sequence

from payload_ir.core.attributes import AffineMapAttr
from payload_ir.core.definition import Trait
from payload_ir.core.ir import Operation, Value
from payload_ir.core.linear import OPPOSITE, Linear, Nonlinear
from payload_ir.core.types import INDEX, IntegerType
from payload_ir.interfaces.loops import Range, loop_counted_by
from payload_ir.interfaces.shapes import size_asked, trace_size
from payload_ir.interfaces.structured import extent_counted_by
from payload_ir.symbolic.indices import EXTREMES, Index, arithmetic_of, exact, linear
from payload_ir.symbolic.prover import MAX_SIZE, WORD, Facts, Prover

_ZERO = Linear(0)
_DIVISIONS = {"arith.floordivsi": "floordiv", "arith.ceildivsi": "ceildiv"}
_DIVISIONS_OF_NATURALS = {
    "arith.divsi": "floordiv", "arith.divui": "floordiv", "arith.ceildivui": "ceildiv",
    "arith.remsi": "mod", "arith.remui": "mod",
}  # fmt: skip


def lower_bound(index: Index | Linear) -> int | None:
    """A number that `index` is never below, or None if none is found. Integers are read as signed."""
    return PayloadProver().lowest(exact(index))


def upper_bound(index: Index | Linear) -> int | None:
    """A number that `index` is never above, or None if none is found."""
    return PayloadProver().highest(exact(index))


def is_nonnegative(index: Index | Linear) -> bool:
    """Whether `index >= 0` is proved. To compare two indices, pass their difference."""
    return PayloadProver().proves(exact(index))


def are_equal(a: Index | Linear, b: Index | Linear) -> bool:
    difference = linear(a) - linear(b)
    return is_nonnegative(difference) and is_nonnegative(-difference)


def known_multiple(index: Index | Linear) -> int:
    """A number that always divides `index`. It is 0 if the index is."""
    return PayloadProver().multiple(exact(index))


def true_form(value: Value) -> Linear:
    """The value as a sum that is the same number, seen through the arithmetic that is proved not to wrap."""
    form, prover = exact(value), PayloadProver()
    return form if form == linear(value) else form.substitute(prover.unwrapped)


def size_form(value: Value, dimension: int) -> Linear:
    """A size of a tensor or buffer, as a sum that these queries understand."""
    size = trace_size(value, dimension)
    return Linear.atom(size) if isinstance(size, tuple) else linear(size)


def choices_of(op: Operation) -> list[Linear]:
    """The sums that a minimum or a maximum chooses from."""
    operands = [true_form(operand) for operand in op.operands]
    return op.attribute("map", AffineMapAttr).value.apply(operands) if op.name.startswith("affine.") else operands


def between(atom: Hashable, floors: Iterable[Linear], ceilings: Iterable[Linear], scale: int = 1) -> Facts:
    """The facts that `scale * atom` is at least each floor, and at most each ceiling."""
    scaled = Linear.atom(atom) * scale
    return Facts([scaled - floor for floor in floors], [ceiling - scaled for ceiling in ceilings])


class PayloadProver(Prover):
    """Finds its facts in the ops that define the values. It keeps them, so do not use it across an edit."""

    def __init__(self) -> None:
        super().__init__()
        self._known: dict[Hashable, Facts] = {}

    def facts(self, atom: Hashable) -> Facts:
        if atom not in self._known:
            if not self.descend(2):  # this recursion takes more of Python's stack
                return Facts()
            self._known[atom] = self.find_facts(atom)
            self.ascend(2)
        return self._known[atom]

    def age(self, atom: Hashable) -> tuple[float, ...]:
        return _lateness(atom)

    def word(self, atom: Hashable) -> range | None:
        if isinstance(atom, Value) and isinstance(atom.type, IntegerType):
            return range(-(1 << atom.type.width - 1), 1 << atom.type.width - 1)
        return None if isinstance(atom, Nonlinear) else range(MAX_SIZE + 1) if isinstance(atom, tuple) else WORD

    def unwrapped(self, atom: Hashable) -> Linear:
        """The sum that an atom's arithmetic computes, if that is proved not to wrap; or else the atom."""
        op = atom.op if isinstance(atom, Value) else None
        cases = self.facts(atom).cases if op and arithmetic_of(op, Linear.atom) is not None else ()
        return cases[0] if cases else Linear.atom(atom)

    def find_facts(self, atom: Hashable) -> Facts:
        if isinstance(atom, Nonlinear) and atom.kind in OPPOSITE:
            return self._of_extreme(atom, atom.kind, Linear.atom(atom).choices(atom.kind))
        if isinstance(atom, Nonlinear):
            return self._of_product(atom) if atom.kind == "*" else self._of_division(atom)
        if isinstance(atom, tuple):
            size = size_form(*atom)
            return between(atom, [_ZERO], []) if size.as_atom == atom else self._one_of([size])
        if not isinstance(atom, Value) or not _is_signed_number(atom):
            return Facts()
        if atom.op is not None:
            return self._of_result(atom, atom.op)
        if (loop := loop_counted_by(atom)) is None:
            return Facts()
        span = loop.ranges[atom.position]
        if loop.is_unsigned and not all(self.proves(linear(bound)) for bound in span):
            return Facts()
        return self._of_counter(atom, span)

    def _read(self, value: Value) -> Linear:
        return exact(value).substitute(self.unwrapped)

    def _one_of(self, cases: Sequence[Linear]) -> Facts:
        return Facts(cases=cases, multiple=math.gcd(*map(self.multiple, cases)))

    def _of_extreme(self, atom: Hashable, kind: str, choices: Sequence[Linear]) -> Facts:
        limits = between(atom, [], choices) if kind == "min" else between(atom, choices, [])
        return self._one_of(choices)._replace(floors=limits.floors, ceilings=limits.ceilings)

    def _of_counter(self, counter: Value, span: Range) -> Facts:
        lower, upper, step = linear(span.lower), linear(span.upper), linear(span.step)
        length, stride = (upper - lower).as_constant, self.multiple(step)
        if length is not None and step.as_constant is not None and step.constant > 0:
            last = lower + max(0, length - 1) // step.constant * step.constant
        else:
            last = upper - (math.gcd(stride, self.multiple(upper - lower)) or 1)
        return between(counter, [lower], [last])._replace(multiple=math.gcd(stride, self.multiple(lower)))

    def _of_result(self, value: Value, op: Operation) -> Facts:
        name, operands = op.name, op.operands
        if name in EXTREMES:
            choices = [self._read(operand) for operand in operands]
            if (map := op.find("map", AffineMapAttr)) is not None:
                choices = map.value.apply(choices)
            return self._of_extreme(value, EXTREMES[name], choices)
        if name == "arith.select":
            return self._one_of([self._read(operand) for operand in operands[1:]])
        if op.has(Trait.SIZE_QUERY):
            asked = size_asked(value)
            return self._one_of([size_form(*asked)]) if asked else between(value, [_ZERO], [])
        if (extent := extent_counted_by(value)) is not None:
            return between(value, [_ZERO], [size_form(*extent) - 1])
        if name in _DIVISIONS or (name in _DIVISIONS_OF_NATURALS and self.proves(self._read(operands[0]))):
            left, right = (self._read(operand) for operand in operands)
            kind = _DIVISIONS.get(name) or _DIVISIONS_OF_NATURALS[name]
            return self._one_of([left.combine(kind, right)]) if self.proves(right - 1) else Facts()
        if name in ("arith.index_cast", "arith.extsi") and _is_signed_number(operands[0]):
            widens = value.type == INDEX or name == "arith.extsi"
            fits = isinstance(operands[0].type, IntegerType) and operands[0].type.width <= 64
            return self._one_of([linear(operands[0])]) if widens and fits else Facts()
        if (form := exact(value)).as_atom is not value:  # left over from a long chain
            return self._one_of([form])
        computed = arithmetic_of(op, self._read)
        return self._one_of([computed]) if computed is not None and self.fits(computed) else Facts()

    def _of_division(self, atom: Nonlinear) -> Facts:
        left, divisor = atom.left, atom.right.as_constant
        if not self.proves(atom.right - 1):
            return Facts()
        if atom.kind == "mod":
            multiple = math.gcd(self.multiple(left), self.multiple(atom.right))
            ceilings = [atom.right - multiple, *([left] if self.proves(left) else [])]
            return between(atom, [_ZERO], ceilings)._replace(multiple=multiple)
        if divisor is None:
            least = Linear(int(atom.kind == "ceildiv" and self.proves(left - 1)))
            return between(atom, [least], [left]) if self.proves(left) else Facts()
        slack = divisor - math.gcd(divisor, self.multiple(left))
        low, high = (left - slack, left) if atom.kind == "floordiv" else (left, left + slack)
        return between(atom, [low], [high], scale=divisor)

    def _of_product(self, atom: Nonlinear) -> Facts:
        floors, ceilings = [], []
        for factor, other in ((atom.left, atom.right), (atom.right, atom.left)):
            if self.proves(other):
                least, most = self.lowest(factor), self.highest(factor)
                floors += [] if least is None else [other * least]
                ceilings += [] if most is None else [other * most]
        return between(atom, floors, ceilings)._replace(multiple=self.multiple(atom.left) * self.multiple(atom.right))


def _is_signed_number(value: Value) -> bool:
    type = value.type
    return type == INDEX or (isinstance(type, IntegerType) and type.width > 1 and type.sign != "u")


def _lateness(atom: Hashable) -> tuple[float, ...]:
    """Sorts each atom after those that its facts mention."""
    if isinstance(atom, Nonlinear):
        return (*max(map(_lateness, [*atom.left.terms, *atom.right.terms]), default=()), 0)
    if isinstance(atom, tuple):
        atom = atom[0]
    if not isinstance(atom, Value):
        return ()
    op = atom.op
    block = atom.owner if op is None else op.block
    depth = 0
    while block is not None and not isinstance(block, Operation) and (owner := block.op) is not None:
        depth, block = depth + 1, owner.block
    return depth, -math.inf if op is None else op.order
