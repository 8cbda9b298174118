"""One element of a tensor as a formula, through the structured ops and the views that make it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from payload_ir.core.attributes import AffineMapAttr, IntegerAttr
from payload_ir.core.ir import Value
from payload_ir.core.linear import Linear
from payload_ir.core.types import I64, INDEX, is_tensor
from payload_ir.interfaces.boxes import whole_box
from payload_ir.interfaces.comparisons import predicate_of
from payload_ir.interfaces.structured import Structured, is_counter, is_structured, loop_of
from payload_ir.interfaces.views import locate
from payload_ir.symbolic.constants import splat_of
from payload_ir.symbolic.indices import exact

TERM = "term"
"""The atom that counts the terms of a reduction."""
_MOST_DEPTH, _MOST_NODES = 80, 20_000
_SMALL = 1 << 31  # sums of a few such numbers and of subscripts do not wrap


class Formula(NamedTuple):
    name: str
    """An op's, or "number", "sum" (of subscripts), "reduce" (of a step and a start), "running" or "unknown"."""
    parts: tuple[Formula, ...] = ()
    detail: object = None


RUNNING = Formula("running")


def number(value: float) -> Formula:
    return Formula("number", detail=value)


def as_sum(formula: Formula) -> Linear | None:
    detail = formula.detail
    if formula.name == "number" and isinstance(detail, int) and abs(detail) < _SMALL:
        return Linear(detail)
    return detail if isinstance(detail, Linear) else None


def extent_of_loop(view: Structured, loop: int) -> Linear:
    value, dimension = view.extent_sources(loop)[0]
    return whole_box(value)[dimension].size


class Formulas:
    """Equal formulas have equal values. Only reductions over `terms` terms are looked into."""

    def __init__(self, terms: Linear) -> None:
        self._terms, self._nodes = terms, 0
        self.pointwise: set[Value] = set()
        """The results that were found to depend on no running value."""

    def element(self, tensor: Value, subscripts: Sequence[Linear], depth: int = 0) -> Formula:
        if is_tensor(tensor.type):
            tensor, subscripts = locate(tensor, subscripts)
        if (splat := splat_of(tensor)) is not None:
            return number(splat.value)
        unknown, op = Formula("unknown", detail=(tensor, *subscripts)), tensor.op
        if tensor.type == INDEX:
            return Formula("sum", detail=exact(tensor))
        if op is None or not is_structured(op):
            return unknown
        view, at = Structured(op), op.results.index(tensor)
        written = view.init_maps[at]
        if not written.is_projected_permutation(allow_zeros=True):
            return unknown
        given = dict(zip(written.positions, subscripts, strict=True))
        reduced = [loop for loop in range(view.rank) if loop not in given]
        loops = [given.get(loop, Linear.atom(TERM)) for loop in range(view.rank)]
        if not reduced:
            found = self._scalar(view, view.yielded[at], loops, None, depth)
            if found is not None:
                self.pointwise.add(tensor)
            return found or unknown
        is_free = not any(TERM in each.leaves() for each in subscripts)
        if len(reduced) > 1 or not is_free or extent_of_loop(view, reduced[0]) != self._terms:
            return unknown
        step = self._scalar(view, view.yielded[at], loops, view.argument(len(view.inputs) + at), depth)
        if step is None:
            return unknown
        return Formula("reduce", (step, self.element(view.inits[at], subscripts, depth + 1)), tensor)

    def _scalar(
        self, view: Structured, value: Value, loops: Sequence[Linear], running: Value | None, depth: int
    ) -> Formula | None:
        """None if it reads another running value, or is too large."""
        self._nodes += 1
        if depth > _MOST_DEPTH or self._nodes > _MOST_NODES:
            return None
        op, arguments = value.op, view.op.body.arguments
        if value is running:
            return RUNNING
        if value in arguments:
            at = arguments.index(value)
            is_input = at < len(view.inputs)
            return self.element(view.inputs[at], view.maps[at].apply(loops), depth + 1) if is_input else None
        if op is None or op.block is not view.op.body or not (op.operands or is_counter(op)):
            return self.element(value, (), depth + 1)
        if is_counter(op):
            return Formula("sum", detail=loops[loop_of(op)])
        found = [self._scalar(view, operand, loops, running, depth + 1) for operand in op.operands]
        parts = tuple(part for part in found if part is not None)
        if len(parts) < len(found) or op.regions or len(op.results) > 1:
            return None
        sums = [each for each in map(as_sum, parts) if each is not None]
        if value.type in (INDEX, I64) and len(sums) == len(parts):
            if op.name == "arith.index_cast":
                return Formula("sum", detail=sums[0])
            if op.name in ("arith.addi", "arith.subi"):
                return Formula("sum", detail=sums[0] + sums[1] if op.name == "arith.addi" else sums[0] - sums[1])
        if op.name == "affine.apply" and len(sums) == len(parts):
            return Formula("sum", detail=op.attribute("map", AffineMapAttr).value.apply(sums)[0])
        if op.name == "arith.cmpf":
            return Formula(op.name, parts, op.attribute("predicate", IntegerAttr).value)
        if op.name == "arith.cmpi":
            return Formula(op.name, parts, predicate_of(op))
        return Formula(op.name, parts, (value.type, dict(op.attributes)))
