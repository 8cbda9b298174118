"""Integers whose lanes are consecutive, in a block that lies clear of where they are clamped, mirrored or wrapped."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from functools import reduce
from typing import NamedTuple

from payload_ir.analysis.effects import is_speculatable
from payload_ir.builders.loops import compare
from payload_ir.core.attributes import AffineMapAttr
from payload_ir.core.ir import Operation, Value
from payload_ir.core.linear import Linear
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import I1, IndexType, IntegerType
from payload_ir.interfaces.comparisons import predicate_of
from payload_ir.interfaces.flags import drop_promises
from payload_ir.symbolic.constants import constant, integer_of
from payload_ir.symbolic.indices import AFFINE_EXTREMES, EXTREMES

_ORDERS = ("slt", "sle", "sgt", "sge")
_CASTS = ("arith.index_cast", "arith.extsi", "arith.trunci")
_NARROWEST = 32  # bits; the lanes of a block never span half the range of such an integer
_LEAST_BLOCKS = 4


class Ramp(NamedTuple):
    """If all the conditions hold, the lanes count from `first` in steps of `slope`, which is 1 or -1. They may wrap."""

    first: Value
    slope: int
    conditions: tuple[Value, ...] = ()


def leading_to(values: Iterable[Value], is_given: Callable[[Value], bool]) -> list[Operation]:
    """The ops that compute these values from those that are given, each after those that it reads."""
    found: dict[Operation, None] = {}
    pending: list[Value | Operation] = list(values)
    while pending:
        item = pending.pop()
        if isinstance(item, Operation):
            found[item] = None
        elif item.op is not None and item.op not in found and not is_given(item):
            pending += [item.op, *item.op.operands]
    return list(found)


def keeps_ramps(op: Operation) -> bool:
    """Whether it is of a kind through which lanes are followed, or needs none followed."""
    is_simple = op.name in ("arith.addi", "arith.subi", "arith.select", "arith.cmpi", "math.absi", *_CASTS)
    return is_simple or op.name in EXTREMES or op.name == "affine.apply" or not op.operands


def all_of(rewriter: Rewriter, conditions: Iterable[Value]) -> Value | None:
    """None if there are none."""
    tests = list(dict.fromkeys(conditions))
    return reduce(lambda a, b: rewriter.value("arith.andi", [a, b], I1), tests) if tests else None


class Lanes:
    """Follows a body's integers through a block of `count` lanes: each is the same in all, or a ramp, or unknown."""

    def __init__(self, rewriter: Rewriter, count: int) -> None:
        self.rewriter, self.count = rewriter, count
        self.ramps: dict[Value, Ramp] = {}
        self.shared: dict[Value, Value] = {}

    def follow(self, op: Operation) -> None:
        if len(op.results) != 1 or op.regions:
            return
        if all(value in self.shared for value in op.operands):
            if is_speculatable(op):
                self.shared[op.result] = self._copy(op, {})
        elif is_wide_integer(op.result) and (ramp := self._ramp_of(op)):
            self.ramps[op.result] = ramp

    def outcome(self, comparison: Operation) -> tuple[Value, tuple[Value, ...]] | None:
        """Of a ramp compared with a shared number: the first lane's result, and the conditions for all to have that."""
        varying = [value for value in comparison.operands if value not in self.shared]
        if len(varying) != 1 or (ramp := self.ramps.get(varying[0])) is None:
            return None
        (limit,) = (self.shared[value] for value in comparison.operands if value in self.shared)
        predicate = predicate_of(comparison)
        least, most, conditions = self._ends(ramp)
        first, last = (self._copy(comparison, {varying[0]: end}) for end in (least, most))
        if predicate in ("eq", "ne"):
            sides = compare(self.rewriter, "slt", limit, least), compare(self.rewriter, "sgt", limit, most)
            return first, (*conditions, self.rewriter.value("arith.ori", sides, I1))
        if predicate not in _ORDERS:  # without a sign, -1 is the greatest
            conditions = (*conditions, compare(self.rewriter, "ule", least, most))
        return first, (*conditions, compare(self.rewriter, "eq", first, last))

    def _ramp_of(self, op: Operation) -> Ramp | None:
        if op.name == "arith.select":
            return self._selected(op)
        varying = [value for value in op.operands if value not in self.shared]
        if len(varying) != 1 or (ramp := self.ramps.get(varying[0])) is None:
            return None
        if sign := _weight(op, varying[0]):
            return Ramp(self._copy(op, {varying[0]: ramp.first}), ramp.slope * sign, ramp.conditions)
        if op.name in _CASTS:
            return Ramp(self._copy(op, {varying[0]: ramp.first}), ramp.slope, self._ends(ramp)[2])
        if op.name in AFFINE_EXTREMES and _weights(op, varying[0]) <= {0, 1}:
            return self._unless_flat(op, varying[0], ramp)
        if op.name in ("arith.remsi", "arith.remui") and varying[0] is op.operand("lhs"):
            return self._remainder(ramp, self.shared[op.operand("rhs")])
        if op.name == "math.absi":
            return self._unless_past(ramp, "sge", constant(self.rewriter, 0, op.result.type))
        if op.name in EXTREMES and op.name not in AFFINE_EXTREMES:
            (limit,) = (self.shared[value] for value in op.operands if value in self.shared)
            return self._unless_past(ramp, "sge" if EXTREMES[op.name] == "max" else "sle", limit)
        return None

    def _unless_flat(self, op: Operation, operand: Value, ramp: Ramp) -> Ramp:
        """The op grows by 0 or 1 from each number to the next, so its ends show whether it always grows by 1."""
        least, most, conditions = self._ends(ramp)
        low, high = (self._copy(op, {operand: end}) for end in (least, most))
        growth = self.rewriter.value("arith.subi", [high, low], low.type)
        is_steep = compare(self.rewriter, "eq", growth, constant(self.rewriter, self.count - 1, low.type))
        return Ramp(low if ramp.slope == 1 else high, ramp.slope, (*conditions, is_steep))

    def _remainder(self, ramp: Ramp, period: Value) -> Ramp | None:
        """The interior lies within one period. A short period has none worth testing for."""
        rewriter, type = self.rewriter, period.type
        if ramp.slope != 1 or ((known := integer_of(period)) is not None and known < _LEAST_BLOCKS * self.count):
            return None
        ramp = self._unless_past(ramp, "sge", constant(rewriter, 0, type))
        divisor = rewriter.value("arith.maxsi", [period, constant(rewriter, 1, type)], type)  # this must not trap
        first = rewriter.value("arith.remui", [ramp.first, divisor], type)
        return self._unless_past(ramp._replace(first=first), "slt", period)

    def _selected(self, op: Operation) -> Ramp | None:
        """A clamp spelt `x < 0 ? 0 : x`, or a wrap spelt `x < 0 ? x + n : x`: the interior is where it gives `x`."""
        test, *choices = op.operands
        if (comparison := test.defined_by("arith.cmpi")) is None or predicate_of(comparison) not in _ORDERS:
            return None
        (left, right), order = comparison.operands, _ORDERS.index(predicate_of(comparison))
        if left in self.shared:
            left, right, order = right, left, order ^ 2  # slt and sgt change places, as do sle and sge
        if left not in self.ramps or left not in choices or right not in self.shared:
            return None
        predicate = _ORDERS[order if choices[0] is left else 3 - order]
        return self._unless_past(self.ramps[left], predicate, self.shared[right])

    def _unless_past(self, ramp: Ramp, predicate: str, limit: Value) -> Ramp:
        """The same ramp, on the condition that every lane compares so with the limit."""
        least, most, conditions = self._ends(ramp)
        nearest = least if predicate in ("sgt", "sge") else most
        return ramp._replace(conditions=(*conditions, compare(self.rewriter, predicate, nearest, limit)))

    def _ends(self, ramp: Ramp) -> tuple[Value, Value, tuple[Value, ...]]:
        """Its least lane and its greatest, with the conditions for that: it must not wrap."""
        reach = constant(self.rewriter, ramp.slope * (self.count - 1), ramp.first.type)
        last = self.rewriter.value("arith.addi", [ramp.first, reach], reach.type)
        least, most = (ramp.first, last)[:: ramp.slope]
        return least, most, (*ramp.conditions, compare(self.rewriter, "sle", least, most))

    def _copy(self, op: Operation, given: Mapping[Value, Value]) -> Value:
        """It runs at the edges too, where a first lane is not the true one, so it promises nothing."""
        copy = self.rewriter.clone(op, {value: given.get(value) or self.shared[value] for value in op.operands})
        drop_promises(self.rewriter, copy)
        return copy.result


def is_wide_integer(value: Value) -> bool:
    return isinstance(value.type, IntegerType | IndexType) and value.type.width >= _NARROWEST


def _weight(op: Operation, operand: Value) -> int | None:
    """1 or -1, if the op adds or subtracts this operand, and does nothing else with it."""
    if op.name in ("arith.addi", "arith.subi"):
        return -1 if op.name == "arith.subi" and operand is op.operand("rhs") else 1
    return next((sign for sign in (1, -1) if op.name == "affine.apply" and _weights(op, operand) == {sign}), None)


def _weights(op: Operation, operand: Value) -> set[int | None]:
    """Its factor in each result of the op's map. None for a result that is not linear in it."""
    alone = Linear.atom(operand)
    forms = op.attribute("map", AffineMapAttr).value.apply([Linear.atom(value) for value in op.operands])
    weights = ((form, form.terms.get(operand, 0)) for form in forms)
    return {None if operand in (form - alone * weight).leaves() else weight for form, weight in weights}
