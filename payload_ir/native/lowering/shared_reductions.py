"""A parallel loop with reductions runs in parts, each with its own totals, so that the threads can share it.

The number of parts is fixed, so the result does not depend on the number of threads.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from payload_ir.analysis.combiners import KINDS, Combiner, may_regroup
from payload_ir.builders.loops import build_forall, build_nest
from payload_ir.core.ir import Block, Operation, Value
from payload_ir.core.linear import Linear
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import MemRefType, ShapedType
from payload_ir.interfaces.flags import drop_promises
from payload_ir.interfaces.loops import Loop, Range, is_loop
from payload_ir.symbolic.constants import constant
from payload_ir.symbolic.indices import linear, maximum

_PARTS = 64
_FEW_TRIPS = 4096  # of a body without loops, which are over before another thread wakes


def share_reductions(rewriter: Rewriter, module: Operation) -> None:
    for op in module.walk_post_order():
        if is_loop(op) and Loop(op).reduces and _is_worth_sharing(Loop(op)):
            combiners = [_combiner(region.blocks[0]) for region in op.body.terminator.regions]
            if len(known := list(filter(None, combiners))) == len(combiners):
                _share(rewriter, Loop(op), known)


def _is_worth_sharing(loop: Loop) -> bool:
    if any(is_loop(outer) and Loop(outer).is_parallel for outer in loop.op.ancestors()):
        return False
    trips = math.prod((span.trips for span in loop.ranges), start=Linear(1)).as_constant
    return trips is None or trips > _FEW_TRIPS or any(op.regions for op in loop.body.without_terminator())


def _combiner(block: Block) -> Combiner | None:
    """If a reduction is one op on scalars, with a neutral element for each part to start from."""
    op = block.terminator.operand("result").op
    if op is None or block.without_terminator() != [op] or set(op.operands) != set(block.arguments):
        return None
    is_plain = op.name in KINDS and may_regroup(op, KINDS[op.name]) and not isinstance(op.result.type, ShapedType)
    return Combiner(op, KINDS[op.name], block.arguments[1]) if is_plain else None


def _share(rewriter: Rewriter, loop: Loop, combiners: Sequence[Combiner]) -> None:
    op, (span, *others), inits = loop.op, loop.ranges, loop.op.group("initVals")
    uses = [list(result.uses) for result in op.results]
    with rewriter.before(op):
        totals = [rewriter.value("memref.alloca", {}, MemRefType((_PARTS,), init.type)) for init in inits]
        step = linear(maximum(rewriter, span.step, 1))
        length = linear(span.upper) - linear(span.lower)
        reach = linear(maximum(rewriter, length.ceildiv(step * _PARTS), 0)) * step
        parts = build_forall(rewriter, [Range(0, _PARTS)])

    def add_part(counters: Sequence[Value], running: Sequence[Value]) -> list[Value]:
        terms = [rewriter.value("memref.load", [buffer, *counters], buffer.shaped.element) for buffer in totals]
        return [each.combine(rewriter, *pair) for each, *pair in zip(combiners, running, terms, strict=True)]

    with rewriter.before(parts.body.terminator):
        first = linear(span.lower) + Linear.atom(parts.counter) * reach
        loop.set_ranges(
            rewriter, [Range(first, Linear.extreme("min", [first + reach, linear(span.upper)]), span.step), *others]
        )
        starts = [constant(rewriter, each.neutral, each.op.result.type) for each in combiners]
        rewriter.set_operands(op, {"initVals": starts})
        rewriter.move(op)
        for each, result, buffer in zip(combiners, op.results, totals, strict=True):
            drop_promises(rewriter, each.op)
            rewriter.create("memref.store", [result, buffer, parts.counter])
    with rewriter.after(parts.op):
        results = build_nest(rewriter, [Range(0, _PARTS)], inits, add_part).results
    for result, old in zip(results, uses, strict=True):
        for use in old:
            rewriter.set_operand(*use, result)
