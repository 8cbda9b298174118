"""Reads at clamped or mirrored subscripts, which away from the edges are plain vector loads.

image[i, min(max(j - 1, 0), n - 1)]   ->   if j - 1 >= 0 and j + 6 <= n - 1: image[i, j - 1 : j + 7]
                                           else: lane by lane
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import reduce
from typing import NamedTuple

from payload_ir.analysis.effects import is_speculatable
from payload_ir.core.attributes import AffineMapAttr, IntegerAttr
from payload_ir.core.ir import Operation, Value
from payload_ir.core.linear import Linear
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import I1, IndexType, IntegerType, VectorType
from payload_ir.interfaces.comparisons import PREDICATES, predicate_of
from payload_ir.interfaces.flags import drop_promises
from payload_ir.interfaces.structured import loop_of
from payload_ir.rewrites.vectorize.block import Block
from payload_ir.symbolic.constants import constant
from payload_ir.symbolic.indices import as_value

_ORDERS = ("slt", "sle", "sgt", "sge")
_NARROWEST = 32  # bits; the lanes of a block never span half the range of such an integer


class Ramp(NamedTuple):
    """If all the conditions hold, the lanes count from `first` in steps of `slope`, which is 1 or -1. They may wrap."""

    first: Value
    slope: int
    conditions: tuple[Value, ...] = ()


class Interior(NamedTuple):
    condition: Value | None
    """Whether the block lies away from the edges. None if it always does."""
    starts: Mapping[Value, Value]
    """The subscripts whose lanes are then consecutive, each with its first lane."""


def find_interior(
    rewriter: Rewriter, ops: Sequence[Operation], elements: Mapping[Value, Value], block: Block
) -> Interior:
    """Among a body's ops, given what stands for its arguments. Builds the test."""
    if len(block.axes) != 1 or not block.is_full:
        return Interior(None, {})
    subscripts = [value for op in ops if op.name == "tensor.extract" for value in op.group("indices")]
    needed = set(subscripts)
    for op in reversed(ops):
        needed.update(op.operands if needed.intersection(op.results) else ())
    lanes = _Lanes(rewriter, block, elements)
    for op in ops:
        if len(op.results) == 1 and op.result in needed:
            lanes.follow(op)
    ramps = {value: ramp for value in subscripts if (ramp := lanes.ramps.get(value)) and ramp.slope == 1}
    tests = list(dict.fromkeys(test for ramp in ramps.values() for test in ramp.conditions))
    condition = reduce(lambda a, b: rewriter.value("arith.andi", [a, b], I1), tests) if tests else None
    return Interior(condition, {value: ramp.first for value, ramp in ramps.items()})


class _Lanes:
    """Follows a body's integers: each is the same in all lanes, or a ramp, or unknown."""

    def __init__(self, rewriter: Rewriter, block: Block, elements: Mapping[Value, Value]) -> None:
        self.rewriter, self.block = rewriter, block
        self.ramps: dict[Value, Ramp] = {}
        self.shared = {value: given for value, given in elements.items() if not isinstance(given.type, VectorType)}

    def follow(self, op: Operation) -> None:
        if op.name == "linalg.index":
            start = as_value(self.rewriter, self.block.spans[loop_of(op)].start)
            if loop_of(op) in self.block.axes:
                self.ramps[op.result] = Ramp(start, 1)
            else:
                self.shared[op.result] = start
            return
        self.shared.update((value, value) for value in op.operands if value.block is not op.block)
        if all(value in self.shared for value in op.operands):
            if is_speculatable(op) and not op.regions:
                self.shared[op.result] = self._copy(op, {})
        elif _is_wide_integer(op.result) and (ramp := self._ramp_of(op)):
            self.ramps[op.result] = ramp

    def _ramp_of(self, op: Operation) -> Ramp | None:
        if op.name == "arith.select":
            return self._selected(op)
        varying = [value for value in op.operands if value not in self.shared]
        if len(varying) != 1 or (ramp := self.ramps.get(varying[0])) is None:
            return None
        if sign := _weight(op, varying[0]):
            return Ramp(self._copy(op, {varying[0]: ramp.first}), ramp.slope * sign, ramp.conditions)
        if op.name in ("arith.index_cast", "arith.extsi", "arith.trunci"):
            return Ramp(self._copy(op, {varying[0]: ramp.first}), ramp.slope, self._ends(ramp)[2])
        if op.name == "math.absi":
            return self._unless_past(ramp, "sge", constant(self.rewriter, 0, op.result.type))
        if predicate := {"arith.maxsi": "sge", "arith.minsi": "sle"}.get(op.name):
            (limit,) = (self.shared[value] for value in op.operands if value in self.shared)
            return self._unless_past(ramp, predicate, limit)
        return None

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
        return ramp._replace(conditions=(*conditions, self._compare(predicate, nearest, limit)))

    def _ends(self, ramp: Ramp) -> tuple[Value, Value, tuple[Value, ...]]:
        """Its least lane and its greatest, with the conditions for that: it must not wrap."""
        reach = constant(self.rewriter, ramp.slope * (self.block.shape[0] - 1), ramp.first.type)
        last = self.rewriter.value("arith.addi", [ramp.first, reach], reach.type)
        least, most = (ramp.first, last)[:: ramp.slope]
        return least, most, (*ramp.conditions, self._compare("sle", least, most))

    def _compare(self, predicate: str, left: Value, right: Value) -> Value:
        return self.rewriter.value("arith.cmpi", [left, right], I1, predicate=IntegerAttr(PREDICATES.index(predicate)))

    def _copy(self, op: Operation, given: Mapping[Value, Value]) -> Value:
        """It runs at the edges too, where a first lane is not the true one, so it promises nothing."""
        copy = self.rewriter.clone(op, {value: given.get(value) or self.shared[value] for value in op.operands})
        drop_promises(self.rewriter, copy)
        return copy.result


def _is_wide_integer(value: Value) -> bool:
    return isinstance(value.type, IntegerType | IndexType) and value.type.width >= _NARROWEST


def _weight(op: Operation, operand: Value) -> int | None:
    """1 or -1, if the op adds or subtracts this operand, and does nothing else with it."""
    if op.name in ("arith.addi", "arith.subi"):
        return -1 if op.name == "arith.subi" and operand is op.operands[1] else 1
    if op.name != "affine.apply":
        return None
    (form,) = op.attribute("map", AffineMapAttr).value.apply([Linear.atom(value) for value in op.operands])
    return next((sign for sign in (1, -1) if operand not in (form - Linear.atom(operand) * sign).leaves()), None)
