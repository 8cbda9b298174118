"""Simplifying the bounds, subscripts and guards in a nest by what the loops around them now show."""

from __future__ import annotations

from collections.abc import Sequence

from payload_ir.analysis.bounds import is_nonnegative
from payload_ir.analysis.effects import is_speculatable
from payload_ir.core.ir import Operation, Value
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import I1, INDEX
from payload_ir.dialects.affine.memory import subscripts_of
from payload_ir.dialects.affine.operands import is_affine, spelled
from payload_ir.interfaces.guards import guard_of
from payload_ir.interfaces.loops import Loop, is_serial_loop
from payload_ir.rewrites.loops.ranges import opened, tightest
from payload_ir.symbolic.indices import linear


def settle(rewriter: Rewriter, root: Operation) -> None:
    for op in list(root.walk()):
        if op is root or root.contains(op):
            tighten_bounds(rewriter, op)
            compose_subscripts(rewriter, op)
            decide_guard(rewriter, op)
    for op in reversed(list(root.walk())[1:]):
        is_unused = op.results and not any(value.uses or value.type not in (INDEX, I1) for value in op.results)
        if is_unused and not op.regions and is_speculatable(op):
            rewriter.erase(op)


def _is_computed(operands: Sequence[Value]) -> bool:
    """Whether a map could take in some of what computes its operands. Divisions stay out: they could pile up."""
    has_sum = any(operand.defined_by("affine.apply", "arith.constant") for operand in operands)
    return has_sum and all(linear(operand).is_linear for operand in operands)


def tighten_bounds(rewriter: Rewriter, op: Operation) -> None:
    if is_serial_loop(op) and (loop := Loop(op)).counts_in_index:
        lower, upper = opened(loop.span.lower), opened(loop.span.upper)
        span = loop.span._replace(lower=tightest("max", [lower]), upper=tightest("min", [upper]))
        choices = len(linear(span.lower).choices("max")) + len(linear(span.upper).choices("min"))
        is_simpler = choices < len(lower.choices("max")) + len(upper.choices("min"))
        if is_simpler or (is_affine(op) and _is_computed(loop.bound_operands)):
            with rewriter.before(op):
                loop.set_ranges(rewriter, [span if is_simpler else loop.span])


def compose_subscripts(rewriter: Rewriter, op: Operation) -> None:
    if is_affine(op) and op.definition.access and _is_computed(op.group("indices")):
        map, operands = spelled(subscripts_of(op))
        rewriter.set_attribute(op, "map", map)
        rewriter.set_operands(op, {"indices": operands})


def decide_guard(rewriter: Rewriter, op: Operation) -> None:
    """Replace a branch by the side that it is proved to take."""
    guard = guard_of(op)
    if guard is None:
        return
    then, otherwise = op.regions
    fails = any(is_nonnegative(-1 - fact) for fact in guard.facts)
    if fails or (guard.is_complete and all(map(is_nonnegative, guard.facts))):
        taken = (otherwise if fails else then).blocks
        with rewriter.before(op):
            rewriter.replace(op, rewriter.inline_block(taken[0], ()) if taken else ())
