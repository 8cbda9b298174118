"""Building loops, branches and their conditions."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from payload_ir.core.attributes import IntegerAttr
from payload_ir.core.ir import Value
from payload_ir.core.linear import Linear
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import I1, INDEX
from payload_ir.interfaces.loops import (
    PREDICATES,
    Loop,
    Range,
    forall_parts,
)
from payload_ir.symbolic.indices import Index, as_value


def build_for(rewriter: Rewriter, span: Range, inits: Sequence[Value] = ()) -> Loop:
    """An `scf.for` that yields what it carries. Build before its terminator, then set that op's operands."""
    bounds = [as_value(rewriter, bound) for bound in (span.lower, span.upper, span.step)]
    types = [init.type for init in inits]
    op = rewriter.create("scf.for", [*bounds, *inits], types, regions=1)
    block = rewriter.add_block(op.regions[0], [bounds[0].type, *types])
    with rewriter.at_end(block):
        rewriter.create("scf.yield", block.arguments[1:])
    return Loop(op)


def build_forall(rewriter: Rewriter, spans: Sequence[Range], inits: Sequence[Value] = ()) -> Loop:
    """An `scf.forall` with an empty `in_parallel`."""
    groups, attributes = forall_parts(spans)
    types = [init.type for init in inits]
    op = rewriter.create("scf.forall", {**groups, "outputs": inits}, types, attributes, regions=1)
    with rewriter.at_end(rewriter.add_block(op.regions[0], [*[INDEX] * len(spans), *types])):
        rewriter.add_block(rewriter.create("scf.forall.in_parallel", regions=1).regions[0])
    return Loop(op)


def build_if(
    rewriter: Rewriter,
    condition: Value,
    then: Callable[[], Sequence[Value]],
    otherwise: Callable[[], Sequence[Value]],
) -> tuple[Value, ...]:
    """An `scf.if`. Each function builds its branch and returns what that yields."""
    op = rewriter.create("scf.if", [condition], regions=2)
    for region, build in zip(op.regions, (then, otherwise), strict=True):
        with rewriter.at_end(rewriter.add_block(region)):
            yielded = rewriter.create("scf.yield", build()).operands
    return tuple(rewriter.add_result(op, value.type) for value in yielded)


def compare(rewriter: Rewriter, predicate: str, left: Linear | Index, right: Linear | Index) -> Value:
    """An `arith.cmpi`."""
    operands = [as_value(rewriter, left), as_value(rewriter, right)]
    return rewriter.value("arith.cmpi", operands, I1, predicate=IntegerAttr(PREDICATES.index(predicate)))
