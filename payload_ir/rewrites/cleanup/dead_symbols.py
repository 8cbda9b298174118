"""Erasing the private functions and globals that nothing reaches."""

from __future__ import annotations

from payload_ir.core.definition import Trait
from payload_ir.core.ir import Operation
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.symbols import is_private, name_of, names_in


def erase_dead_symbols(rewriter: Rewriter, root: Operation) -> None:
    """Symbols of one name in different modules live or go together."""
    inside = [op for op in root.walk() if op is not root and op.has(Trait.SYMBOL) and is_private(op)]
    unreached: dict[str | None, list[Operation]] = {}
    for op in inside:
        unreached.setdefault(name_of(op), []).append(op)
    candidates, pending = set(inside), [[root, *root.ancestors()][-1]]
    while pending:
        op = pending.pop()
        pending += (reached for name in names_in(op) for reached in unreached.pop(name, ()))
        pending += (
            inner for region in op.regions for block in region.blocks for inner in block if inner not in candidates
        )
    for op in reversed(inside):
        if name_of(op) in unreached:
            rewriter.erase(op)
