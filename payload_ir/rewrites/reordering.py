"""What a structured op gives up when a rewrite changes the order of its iterations, or adds some."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from payload_ir.analysis.combiners import combiner_of
from payload_ir.analysis.dependences import keeps_order
from payload_ir.core.ir import Operation
from payload_ir.core.rewriter import Rewriter
from payload_ir.interfaces.flags import drop_promises
from payload_ir.interfaces.structured import Structured, is_structured


def allow_reordering(rewriter: Rewriter, op: Operation, tiled: Sequence[int], unit: Collection[int]) -> None:
    """Before these loops are tiled, as `Tiler.check_loops` has allowed: in another order, a sum may overflow."""
    if is_structured(op):
        view = Structured(op)
        for result in range(len(view.inits)):
            if not keeps_order(view, result, tiled, unit) and (combiner := combiner_of(view, result)):
                drop_promises(rewriter, combiner.op)


def allow_padding(rewriter: Rewriter, op: Operation) -> None:
    """Before the body runs on padding, which may be infinite or NaN, or make something that is."""
    for inner in op.walk():
        drop_promises(rewriter, inner)
