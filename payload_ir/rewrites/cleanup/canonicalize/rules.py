"""The set of patterns that every file in this folder adds to, by `@rule("op.name", ...)`, and what they share."""

from __future__ import annotations

from collections.abc import Callable, Collection
from contextlib import suppress

from payload_ir.core.ir import Operation
from payload_ir.core.rewriter import Rewriter
from payload_ir.rewrites.driver import Patterns
from payload_ir.support.errors import Error

RULES = Patterns()
rule = RULES.on


class _Rehearsed(Exception):
    """Undoes an edit that went well."""


def edit_if_valid(rewriter: Rewriter, op: Operation, edit: Callable[[Rewriter], object]) -> bool:
    """Make an edit unless the op's verifier then objects, as it may to sizes in code that never runs."""
    rehearsal = Rewriter()  # no listener hears of it
    try:
        with suppress(_Rehearsed), rehearsal.transaction(), rehearsal.before(op):
            edit(rehearsal)
            for check in filter(None, (op.definition.check_types, op.definition.verify)):
                check(op)
            raise _Rehearsed
    except Error:
        return False
    edit(rewriter)
    return True


def drop_operands(rewriter: Rewriter, op: Operation, positions: Collection[int]) -> None:
    if op.definition.segmented:
        ranges = {group.name: op.group_range(group.name) for group in op.definition.operands}
        rewriter.set_operands(
            op, {name: [op.operands[i] for i in run if i not in positions] for name, run in ranges.items()}
        )
    else:
        rewriter.set_operands(op, [value for i, value in enumerate(op.operands) if i not in positions])
