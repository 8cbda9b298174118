"""Dead code elimination."""

from __future__ import annotations

from payload_ir.analysis.effects import is_dead
from payload_ir.core.ir import Operation
from payload_ir.core.rewriter import Rewriter
from payload_ir.rewrites.assertions import replace_by_checks
from payload_ir.rewrites.driver import editable_ops


def dce(rewriter: Rewriter, root: Operation) -> None:
    """Erase the ops inside `root` that nothing uses and that change nothing, and then those that only they used."""
    pending = list(editable_ops(root))[1:]
    alive = set(pending)
    waiting = set(pending)
    while pending:
        op = pending.pop()
        waiting.discard(op)
        if op.results and op.results[0].uses:  # as most are, and it takes no call to tell
            continue
        if op in alive and ((is_gone := replace_by_checks(rewriter, op)) or is_dead(op)):
            inside = list(op.walk())
            alive.difference_update(inside)
            if not is_gone:
                rewriter.erase(op)
            for producer in (operand.op for inner in inside for operand in inner.operands):
                if producer is not None and producer in alive and producer not in waiting:
                    waiting.add(producer)
                    pending.append(producer)
