"""Common subexpression elimination."""

from __future__ import annotations

from collections.abc import Hashable

from payload_ir.analysis.effects import is_pure
from payload_ir.core.dominance import dominates
from payload_ir.core.ir import Operation
from payload_ir.core.rewriter import Rewriter
from payload_ir.rewrites.driver import editable_ops


def cse(rewriter: Rewriter, root: Operation) -> None:
    known: dict[Hashable, Operation] = {}
    for op in list(editable_ops(root)):
        if op.results and op.operands and not op.regions and is_pure(op):
            key = op.name, op.operands, frozenset(op.attributes.items()), tuple(result.type for result in op.results)
            if key in known and dominates(known[key], op):
                rewriter.replace(op, known[key])
            else:
                known[key] = op
