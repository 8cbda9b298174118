"""Bounds on integers, proved from loop ranges, minima, maxima, divisions and sizes.

A query replaces the latest atom of a sum by what bounds it, which mentions only earlier atoms, until a number is
left. So `i + min(6, n - i) - n` becomes `i + (n - i) - n`, which is 0. An answer holds wherever the sum's values exist.
A sum's leaves are values, or `(value, dimension)` for a size that no value holds.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

from payload_ir.core.attributes import AffineMapAttr
from payload_ir.core.ir import Operation, Value
from payload_ir.core.linear import Linear, Nonlinear
from payload_ir.core.types import INDEX, IntegerType, ShapedType
from payload_ir.interfaces.loops import Loop, Range, is_loop
from payload_ir.interfaces.shapes import trace_size
from payload_ir.interfaces.structured import Structured, is_structured, loop_of
from payload_ir.symbolic.constants import integer_of
from payload_ir.symbolic.indices import Index, linear

_STEPS = 256  # atoms that one query looks at
_DEPTH = 48  # and how many of them it follows in a row
_ZERO = Linear(0)
_MINIMA, _MAXIMA = ("affine.min", "arith.minsi"), ("affine.max", "arith.maxsi")
_DIVISIONS = {"arith.floordivsi": "floordiv", "arith.ceildivsi": "ceildiv"}
_DIVISIONS_OF_NATURALS = {
    "arith.divsi": "floordiv", "arith.divui": "floordiv", "arith.ceildivui": "ceildiv",
    "arith.remsi": "mod", "arith.remui": "mod",
}  # fmt: skip


def lower_bound(index: Index | Linear) -> int | None:
    """A number that `index` is never below, or None if none is found. Integers are read as signed."""
    form = linear(index)
    return _Prover().lowest(form) if form.terms else form.constant


def upper_bound(index: Index | Linear) -> int | None:
    """A number that `index` is never above, or None if none is found."""
    bound = lower_bound(-linear(index))
    return None if bound is None else -bound


def is_nonnegative(index: Index | Linear) -> bool:
    """Whether `index >= 0` is proved. To compare two indices, pass their difference."""
    return _Prover().reaches(linear(index), 0)


def are_equal(a: Index | Linear, b: Index | Linear) -> bool:
    difference = linear(a) - linear(b)
    return is_nonnegative(difference) and is_nonnegative(-difference)


def known_multiple(index: Index | Linear) -> int:
    """A number that always divides `index`. It is 0 if the index is."""
    return _Prover().multiple(linear(index))


def size_form(value: Value, dimension: int) -> Linear:
    """A size of a tensor or buffer, as a sum that these queries understand."""
    size = trace_size(value, dimension)
    return Linear.atom(size) if isinstance(size, tuple) else linear(size)


def choices_of(op: Operation) -> list[Linear]:
    """The sums that a minimum or a maximum chooses from."""
    operands = [linear(operand) for operand in op.operands]
    return op.attribute("map", AffineMapAttr).value.apply(operands) if op.name.startswith("affine.") else operands


class _Facts(NamedTuple):
    """`scale * atom` is at least each floor, at most each ceiling, and one of the cases if there are any."""

    floors: Sequence[Linear] = ()
    ceilings: Sequence[Linear] = ()
    cases: Sequence[Linear] = ()
    scale: int = 1
    multiple: int = 1  # divides the atom


class _Prover:
    def __init__(self) -> None:
        self.steps = _STEPS
        self.depth = 0
        self.known: dict[Hashable, _Facts] = {}

    def reaches(self, form: Linear, least: int) -> bool:
        bound = self.lowest(form, least)
        return bound is not None and bound >= least

    def lowest(self, form: Linear, enough: float = math.inf) -> int | None:
        """A lower bound. The search stops at one that is `enough`."""
        if not form.terms:
            return form.constant
        if self.steps <= 0 or self.depth >= _DEPTH:
            return None
        self.steps -= 1
        self.depth += 1
        bound = self._eliminate(form, enough)
        self.depth -= 1
        if bound is None or bound >= enough:
            return bound
        return bound + (form.constant - bound) % (self.multiple(form - form.constant) or 1)

    def _eliminate(self, form: Linear, enough: float) -> int | None:
        atom = max(form.terms, key=_lateness) if len(form.terms) > 1 else next(iter(form.terms))
        weight, facts = form.terms[atom], self.facts(atom)
        rest = (form - Linear.atom(atom) * weight) * facts.scale
        enough *= facts.scale
        limits = facts.floors if weight > 0 else facts.ceilings
        best = None
        for limit in limits:
            bound = self.lowest(rest + limit * weight, enough)
            if bound is not None and (best is None or bound > best):
                best = bound
                if best >= enough:
                    break
        if not limits:
            best = _least(self.lowest(rest + case * weight, enough) for case in facts.cases)
        return None if best is None else -(-best // facts.scale)

    def multiple(self, form: Linear) -> int:
        return math.gcd(form.constant, *(weight * self.facts(atom).multiple for atom, weight in form.terms.items()))

    def facts(self, atom: Hashable) -> _Facts:
        if atom not in self.known:
            if self.steps <= 0 or self.depth >= _DEPTH:
                return _Facts()
            self.steps -= 1
            self.depth += 2  # this recursion takes more of Python's stack
            self.known[atom] = self._find_facts(atom)
            self.depth -= 2
        return self.known[atom]

    def _find_facts(self, atom: Hashable) -> _Facts:
        if isinstance(atom, Nonlinear):
            return self._of_product(atom) if atom.kind == "*" else self._of_division(atom)
        if isinstance(atom, tuple):
            size = size_form(*atom)
            return _Facts([_ZERO]) if size.as_atom == atom else self._one_of([size])
        if not isinstance(atom, Value) or not _is_signed_number(atom):
            return _Facts()
        if atom.op is not None:
            return self._of_result(atom.op)
        owner = atom.block.op
        if owner is None or not is_loop(owner) or atom not in Loop(owner).counters:
            return _Facts()
        span = Loop(owner).ranges[atom.position]
        if "unsignedCmp" in owner.attributes and not all(self.reaches(linear(b), 0) for b in owner.operands[:3]):
            return _Facts()
        return self._of_counter(span)

    def _one_of(self, cases: Sequence[Linear]) -> _Facts:
        return _Facts(cases=cases, multiple=math.gcd(*map(self.multiple, cases)))

    def _of_counter(self, span: Range) -> _Facts:
        lower, upper, step = linear(span.lower), linear(span.upper), linear(span.step)
        length, stride = (upper - lower).as_constant, self.multiple(step)
        if length is not None and step.as_constant is not None and step.constant > 0:
            last = lower + max(0, length - 1) // step.constant * step.constant
        else:
            last = upper - (math.gcd(stride, self.multiple(upper - lower)) or 1)
        return _Facts([lower], [last], multiple=math.gcd(stride, self.multiple(lower)))

    def _of_result(self, op: Operation) -> _Facts:
        name, operands = op.name, op.operands
        if name in _MINIMA or name in _MAXIMA:
            facts = self._one_of(choices_of(op))
            return facts._replace(ceilings=facts.cases) if name in _MINIMA else facts._replace(floors=facts.cases)
        if name == "arith.select":
            return self._one_of([linear(operand) for operand in operands[1:]])
        if name in ("tensor.dim", "memref.dim"):
            dimension, type = integer_of(operands[1]), operands[0].type
            if dimension is None or not isinstance(type, ShapedType) or not 0 <= dimension < type.rank:
                return _Facts([_ZERO])
            return self._one_of([size_form(operands[0], dimension)])
        if name == "linalg.index":
            owner = next(filter(is_structured, op.ancestors()), None)
            extents = [size_form(*Structured(owner).extent_sources(loop_of(op))[0]) - 1] if owner else []
            return _Facts([_ZERO], extents)
        if name in _DIVISIONS or (name in _DIVISIONS_OF_NATURALS and self.reaches(linear(operands[0]), 0)):
            left, right = map(linear, operands)
            kind = _DIVISIONS.get(name) or _DIVISIONS_OF_NATURALS[name]
            return self._one_of([left.combine(kind, right)]) if self.reaches(right, 1) else _Facts()
        if name in ("arith.index_cast", "arith.extsi") and _is_signed_number(operands[0]):
            widens = op.result.type == INDEX or name == "arith.extsi"
            fits = isinstance(operands[0].type, IntegerType) and operands[0].type.width <= 64
            return self._one_of([linear(operands[0])]) if widens and fits else _Facts()
        if (form := linear(op.results[0])).as_atom is not op.results[0]:  # left over from a long chain
            return self._one_of([form])
        return _Facts()

    def _of_division(self, atom: Nonlinear) -> _Facts:
        left, divisor = atom.left, atom.right.as_constant
        if not self.reaches(atom.right, 1):
            return _Facts()
        if atom.kind == "mod":
            multiple = math.gcd(self.multiple(left), self.multiple(atom.right))
            ceilings = [atom.right - multiple, *([left] if self.reaches(left, 0) else [])]
            return _Facts([_ZERO], ceilings, multiple=multiple)
        if divisor is None:
            least = Linear(int(atom.kind == "ceildiv" and self.reaches(left, 1)))
            return _Facts([least], [left]) if self.reaches(left, 0) else _Facts()
        slack = divisor - math.gcd(divisor, self.multiple(left))
        low, high = (left - slack, left) if atom.kind == "floordiv" else (left, left + slack)
        return _Facts([low], [high], scale=divisor)

    def _of_product(self, atom: Nonlinear) -> _Facts:
        floors, ceilings = [], []
        for factor, other in ((atom.left, atom.right), (atom.right, atom.left)):
            if self.reaches(other, 0):
                least, negated_most = self.lowest(factor), self.lowest(-factor)
                floors += [] if least is None else [other * least]
                ceilings += [] if negated_most is None else [other * -negated_most]
        return _Facts(floors, ceilings, multiple=self.multiple(atom.left) * self.multiple(atom.right))


def _least(bounds: Iterable[int | None]) -> int | None:
    found = []
    for bound in bounds:
        if bound is None:
            return None
        found.append(bound)
    return min(found, default=None)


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
