"""Small innermost loops that carry vectors are unrolled, so that the loop's own instructions hide behind the work."""

from __future__ import annotations

import math
from contextlib import suppress

from payload_ir.core.definition import Trait
from payload_ir.core.ir import Operation
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import VectorType
from payload_ir.dialects.math import is_approximated
from payload_ir.dialects.vector.reductions import contraction_loops
from payload_ir.interfaces.flags import allows
from payload_ir.interfaces.loops import Loop, is_serial_loop
from payload_ir.rewrites.loops.unroll import trips_of, unroll
from payload_ir.support.errors import Refusal
from payload_ir.symbolic.indices import linear
from payload_ir.target import Target

_UNROLLED_WORK = 48  # instructions in an unrolled body
_MAX_FACTOR = 4


def unroll_small_loops(rewriter: Rewriter, module: Operation, target: Target) -> None:
    for op in module.walk_post_order():
        if is_serial_loop(op) and (factor := _factor(Loop(op), target)) > 1:
            with suppress(Refusal):  # of a body that is long, though it computes little
                unroll(rewriter, op, factor)


def _factor(loop: Loop, target: Target) -> int:
    if not any(isinstance(value.type, VectorType) for value in loop.carried):
        return 1
    ops, step = loop.body.without_terminator(), linear(loop.span.step).as_constant
    if step is None or step < 1 or any(op.regions or is_approximated(op) for op in ops):
        return 1
    work = sum(_instructions(op, target) for op in ops)
    most = max(1, min(_MAX_FACTOR, _UNROLLED_WORK // (work or _UNROLLED_WORK)))
    trips = trips_of(loop).as_constant
    return min(most, 2) if trips is None else next(factor for factor in range(most, 0, -1) if trips % factor == 0)


def _instructions(op: Operation, target: Target) -> int:
    """Of arithmetic on vectors. Loads and shuffles run beside it."""
    types = [result.type for result in op.results if isinstance(result.type, VectorType) and not result.type.scalable]
    registers = sum(target.registers_for(type.static_shape, type.element) for type in types)
    if op.name == "vector.contract":
        (*_, kept), extents = contraction_loops(op)
        return registers * math.prod(extent for loop, extent in extents.items() if loop not in kept)
    is_fused = op.name == "arith.mulf" and allows(op, "contract")
    return registers if op.has(Trait.ELEMENTWISE) and not is_fused else 0
