"""Structured ops to loops over vectors that fit the target's registers."""

from __future__ import annotations

import math
from collections.abc import Sequence

from payload_ir.analysis.bounds import lower_bound
from payload_ir.analysis.effects import is_speculatable
from payload_ir.builders.loops import build_if, compare
from payload_ir.core.ir import Operation, Value
from payload_ir.core.rewriter import Rewriter
from payload_ir.interfaces.structured import Structured
from payload_ir.rewrites.vectorize.examined import ExaminedOp, examine
from payload_ir.rewrites.vectorize.in_place import update_an_input
from payload_ir.rewrites.vectorize.nest import Nest
from payload_ir.rewrites.vectorize.plan import Plan, is_regular, plan_blocks
from payload_ir.support.errors import Refusal
from payload_ir.symbolic.indices import minimum
from payload_ir.target import Target

MAX_SPELLED_LANES = 1 << 14
"""The most lanes in a block whose lanes each need an op or a constant of their own."""


def vectorize(
    rewriter: Rewriter, op: Operation, target: Target, sizes: Sequence[int] | None = None, along: int | None = None
) -> None:
    """Replace a structured op. `sizes` fixes the block, and `along` the loop that runs along the lanes."""
    structured = Structured(op)
    if sizes is not None and len(sizes) != structured.rank:
        message = f"`{op.name}` has {structured.rank} loops, but {len(sizes)} vector sizes were given"
        raise Refusal(message, op.location, help="give one size for each loop; 1 leaves that loop scalar")
    if along is not None and not 0 <= along < structured.rank:
        raise Refusal(f"`{op.name}` has no loop {along}", op.location, help=f"its loops are 0 to {structured.rank - 1}")
    update_an_input(rewriter, structured, target)
    structured = Structured(op)
    with rewriter.before(op):
        examined = examine(rewriter, structured)
        if sizes is not None:
            limits = zip(sizes, examined.bounds, strict=True)
            sizes = [size if bound is None else max(1, min(size, bound)) for size, bound in limits]
        plan = plan_blocks(examined, target, sizes, along)
        if math.prod(plan.sizes) > MAX_SPELLED_LANES and (
            structured.index_ops() or not is_regular(examined, plan.axes)
        ):
            message = f"this block would be built lane by lane, and it has more than {MAX_SPELLED_LANES} lanes"
            raise Refusal(message, op.location, help="give smaller sizes, or none")
        results = _guarded(rewriter, examined, plan)
    rewriter.replace(op, results)


def _guarded(rewriter: Rewriter, examined: ExaminedOp, plan: Plan) -> Sequence[Value]:
    """A block that is cut short still runs its scalar ops once, so skip an empty op whose body can trap."""
    op = examined.structured.op

    def build() -> Sequence[Value]:
        return Nest(rewriter, examined, plan).build()[: len(op.results)]

    doubtful = [extent for extent in examined.extents if extent.terms and (lower_bound(extent) or 0) < 1]
    if not doubtful or all(map(is_speculatable, op.body.without_terminator())):
        return build()
    runs = compare(rewriter, "sgt", minimum(rewriter, *doubtful), 0)
    return build_if(rewriter, runs, build, lambda: examined.structured.inits[: len(op.results)])
