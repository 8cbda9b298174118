"""One element of a tensor as a formula, through the structured ops and the views that make it."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple

from payload_ir.analysis.bounds import is_nonnegative, lower_bound
from payload_ir.core.attributes import AffineMapAttr, Attribute, FloatAttr, IntegerAttr, scalar
from payload_ir.core.definition import Trait
from payload_ir.core.ir import Operation, Value
from payload_ir.core.linear import Linear, Nonlinear
from payload_ir.core.types import I1, I64, INDEX, Type, element_of, is_tensor
from payload_ir.dialects.arith.reals import FLOAT_PREDICATES
from payload_ir.interfaces.boxes import ZERO, form_of, whole_box
from payload_ir.interfaces.comparisons import PREDICATES
from payload_ir.interfaces.structured import Structured, is_counter, is_structured, loop_of
from payload_ir.interfaces.views import locate
from payload_ir.symbolic.constants import splat_of
from payload_ir.symbolic.indices import exact

TERM = "term"
"""The axis that counts the terms of a reduction."""
_MOST_DEPTH, _MOST_NODES = 80, 20_000

Extents = Mapping[Hashable, Linear]
"""Of each axis: an atom that counts from 0."""


class Formula(NamedTuple):
    name: str
    """An op's, or "number", "sum" (of axes and indices), "reduce" (of a step and a start), "running" or "unknown"."""
    type: Type
    parts: tuple[Formula, ...] = ()
    detail: Hashable = None
    """An op's attributes, the number's attribute, the sum, or the `Source` of "reduce" and "unknown"."""

    @property
    def number(self) -> float | None:
        return self.detail.value if isinstance(self.detail, IntegerAttr | FloatAttr) else None

    @property
    def source(self) -> Source | None:
        return self.detail if isinstance(self.detail, Source) else None

    @property
    def attributes(self) -> dict[str, Attribute]:
        return dict(self.detail) if isinstance(self.detail, frozenset) else {}

    @property
    def sum(self) -> Linear | None:
        """It has the value's bits, but is another number if that wraps."""
        if isinstance(self.detail, IntegerAttr) and self.type in (INDEX, I64):
            return Linear(self.detail.value)
        return self.detail if isinstance(self.detail, Linear) else None

    def leaves(self) -> Iterator[Formula]:
        """A reduction counts as one."""
        pending = [self]
        for each in pending:
            if each.source or not each.parts:
                yield each
            else:
                pending += each.parts

    def varies_with(self, axis: Hashable) -> bool:
        sums = (form for leaf in self.leaves() for form in (leaf.source.subscripts if leaf.source else [leaf.sum]))
        return any(form is not None and axis in form.leaves() for form in sums)

    def replaced(self, replacement: Callable[[Formula], Formula | None]) -> Formula:
        """From the top down. What is put in is not looked into."""
        if (new := replacement(self)) is not None:
            return new
        return self if self.source else self._replace(parts=tuple(part.replaced(replacement) for part in self.parts))


class Source(NamedTuple):
    """An element of a tensor, or a scalar."""

    value: Value
    subscripts: tuple[Linear, ...]


def number(value: float, type: Type) -> Formula:
    return Formula("number", type, detail=scalar(value, type))


def predicate_in(comparison: Formula) -> str | None:
    predicate = comparison.attributes.get("predicate")
    names = PREDICATES if comparison.name == "arith.cmpi" else FLOAT_PREDICATES
    return names[predicate.value] if isinstance(predicate, IntegerAttr) else None


def is_negation(condition: Formula) -> bool:
    return condition.name == "arith.xori" and condition.parts[1] == number(1, I1)


def negated(condition: Formula) -> Formula:
    if condition.number is not None:
        return number(not condition.number, I1)
    if is_negation(condition):
        return condition.parts[0]
    return Formula("arith.xori", I1, (condition, number(1, I1)), frozenset())


def simplified(formula: Formula) -> Formula:
    """Without logic on a constant at its top, unless that is a negation."""
    if formula.name == "arith.select" and formula.parts[0].number is not None:
        return formula.parts[1 if formula.parts[0].number else 2]
    if len(formula.parts) != 2 or formula.parts[0].type != I1:
        return formula
    other, known = sorted(formula.parts, key=lambda part: part.number is not None)
    name = predicate_in(formula) if formula.name == "arith.cmpi" else formula.name
    if known.number is None or name not in ("arith.andi", "arith.ori", "arith.xori", "eq", "ne"):
        return formula
    if bool(known.number) == (name in ("arith.andi", "eq")):
        return other
    return known if name in ("arith.andi", "arith.ori") else negated(other)


def extent_of_loop(view: Structured, loop: int) -> Linear:
    value, dimension = view.extent_sources(loop)[0]
    return whole_box(value)[dimension].size


def extremes(form: Linear, extents: Extents) -> tuple[Linear, Linear] | None:
    """Bounds of a sum along these axes, from below and above. None if it does more than add and divide them."""
    least = most = Linear(form.constant)
    for atom, weight in form.terms.items():
        low = high = Linear.atom(atom)
        if atom in extents:
            low, high = ZERO, extents[atom] - 1
        elif isinstance(atom, Nonlinear) and not extents.keys().isdisjoint(low.leaves()):
            is_quotient = atom.kind == "floordiv" and (atom.right.as_constant or 0) > 0
            if not is_quotient or (ends := extremes(atom.left, extents)) is None:
                return None
            low, high = ends[0] // atom.right, ends[1] // atom.right
        low, high = (low, high) if weight > 0 else (high, low)
        least, most = least + low * weight, most + high * weight
    return least, most


class Formulas:
    """Equal formulas have equal values. Of the reductions, only those with as many terms as `TERM` are looked into."""

    def __init__(self, extents: Extents, looks_into: Callable[[Structured], bool] = lambda view: True) -> None:
        self._extents, self._looks_into, self._nodes = extents, looks_into, 0
        self._quotients: dict[tuple[Linear, int], Linear] = {}
        self._elements: dict[tuple[Source, int], tuple[Formula, int]] = {}
        """With their nodes. A norm reads its input several times, so a stack of norms would take exponential time."""
        self.pointwise: set[Value] = set()
        """The results that were found to depend on no running value."""
        self.ops: set[Operation] = set()
        """Those that were looked into."""

    def element(self, tensor: Value, subscripts: Sequence[Linear], depth: int = 0) -> Formula:
        key, before = (Source(tensor, tuple(subscripts)), depth), self._nodes
        if key not in self._elements:
            self._elements[key] = self._element(tensor, subscripts, depth), self._nodes - before
        formula, nodes = self._elements[key]
        self._nodes = before + nodes
        return formula

    def _element(self, tensor: Value, subscripts: Sequence[Linear], depth: int) -> Formula:
        if is_tensor(tensor.type):
            tensor, subscripts = locate(tensor, subscripts)
            subscripts = [self._normal(form_of(each)) for each in subscripts]
        type, op = element_of(tensor.type), tensor.op
        if (splat := splat_of(tensor)) is not None:
            return Formula("number", type, detail=splat)
        if tensor.type == INDEX:
            return Formula("sum", type, detail=exact(tensor))
        unknown = Formula("unknown", type, detail=Source(tensor, tuple(subscripts)))
        if op is None or not is_structured(op) or not self._looks_into(view := Structured(op)):
            return unknown
        if (loops := loops_at(view, tensor.position, subscripts, TERM)) is None:
            return unknown
        reduced = [loop for loop in range(view.rank) if loop not in view.init_maps[tensor.position].positions]
        if reduced and (
            any(TERM in each.leaves() for each in subscripts)
            or [extent_of_loop(view, loop) for loop in reduced] != [self._extents[TERM]]
        ):
            return unknown
        running = view.argument(len(view.inputs) + tensor.position) if reduced else None
        if (found := self.scalar(view, view.yielded[tensor.position], loops, running, depth)) is None:
            return unknown
        self.ops.add(op)
        if reduced:
            start = self.element(view.inits[tensor.position], subscripts, depth + 1)
            return Formula("reduce", type, (found, start), unknown.detail)
        self.pointwise.add(tensor)
        return found

    def scalar(
        self, view: Structured, value: Value, loops: Sequence[Linear], running: Value | None = None, depth: int = 0
    ) -> Formula | None:
        """A value of an op's body. None if it reads memory or another running value, or is too large."""
        self._nodes += 1
        if depth > _MOST_DEPTH or self._nodes > _MOST_NODES:
            return None
        op, arguments = value.op, view.op.body.arguments
        if value is running:
            return Formula("running", value.type)
        if value in arguments:
            at = arguments.index(value)
            is_input = at < len(view.inputs)
            return self.element(view.inputs[at], view.maps[at].apply(loops), depth + 1) if is_input else None
        if op is None or op.block is not view.op.body or splat_of(value) is not None:
            return self.element(value, (), depth + 1) if element_of(value.type) == value.type else None
        if is_counter(op):
            return Formula("sum", INDEX, detail=loops[loop_of(op)])
        if not (op.has(Trait.ELEMENTWISE) or op.name == "affine.apply") or len(op.results) > 1:
            return None
        found = [self.scalar(view, operand, loops, running, depth + 1) for operand in op.operands]
        parts = tuple(part for part in found if part is not None)
        if len(parts) < len(found):
            return None
        if (total := _sum_of(op, parts)) is not None:
            return Formula("sum", value.type, detail=total)
        return simplified(Formula(op.name, value.type, parts, frozenset(op.attributes.items())))

    def _normal(self, subscript: Linear) -> Linear:
        """With quotients for remainders, and none that is constant, so that reshapes which undo each other cancel."""
        total = Linear(subscript.constant)
        for atom, weight in subscript.terms.items():
            term = Linear.atom(atom)
            if isinstance(atom, Nonlinear) and atom.kind in ("floordiv", "mod") and (atom.right.as_constant or 0) > 0:
                left, divisor = self._normal(atom.left), atom.right.constant
                term = self._quotient(left, divisor)
                term = left - term * divisor if atom.kind == "mod" else term
            total += term * weight
        return total

    def _quotient(self, dividend: Linear, divisor: int) -> Linear:
        if (dividend, divisor) not in self._quotients:
            whole = Linear(0, {atom: n // divisor for atom, n in dividend.terms.items() if n % divisor == 0})
            rest = dividend - whole * divisor
            ends = extremes(rest, self._extents)
            least = lower_bound(ends[0]) if ends else None
            if ends and least is not None and is_nonnegative((least // divisor + 1) * divisor - 1 - ends[1]):
                self._quotients[dividend, divisor] = whole + least // divisor
            else:
                self._quotients[dividend, divisor] = dividend // divisor
        return self._quotients[dividend, divisor]


def loops_at(view: Structured, result: int, subscripts: Sequence[Linear], axis: Hashable) -> list[Linear] | None:
    """The op's counters where it writes that element, with `axis` for those that it reduces."""
    written, shape = view.init_maps[result], view.inits[result].shaped.shape
    if not written.is_projected_permutation(allow_zeros=True):
        return None
    if any(loop is None and size != 1 for loop, size in zip(written.positions, shape, strict=True)):
        return None  # the other elements keep their first values
    given = {
        loop: ZERO if size == 1 else at for loop, at, size in zip(written.positions, subscripts, shape, strict=True)
    }
    return [given.get(loop, Linear.atom(axis)) for loop in range(view.rank)]


def _sum_of(op: Operation, parts: Sequence[Formula]) -> Linear | None:
    sums = [each.sum for each in parts if each.sum is not None]
    if op.result.type not in (INDEX, I64) or len(sums) < len(parts):
        return None
    if op.name == "affine.apply":
        map = op.attribute("map", AffineMapAttr).value
        return map.apply(sums)[0] if map.forms[0].is_linear else None  # a quotient would show a sum that wrapped
    if op.name in ("arith.addi", "arith.subi"):
        return sums[0] + sums[1] if op.name == "arith.addi" else sums[0] - sums[1]
    return sums[0] if op.name == "arith.index_cast" else None
