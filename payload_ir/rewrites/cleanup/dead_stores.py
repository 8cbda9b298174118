"""Erasing writes that nothing can read."""

from __future__ import annotations

from payload_ir.analysis.buffer_uses import uses_of_buffer
from payload_ir.analysis.effects import effects_of, is_pinned, is_speculatable
from payload_ir.analysis.failures import can_fail
from payload_ir.analysis.touches import is_same_element
from payload_ir.core.definition import EffectKind, Resource
from payload_ir.core.ir import Operation, Value
from payload_ir.core.memory import Access
from payload_ir.core.rewriter import Rewriter
from payload_ir.interfaces.accesses import access_of
from payload_ir.rewrites.assertions import replace_by_checks
from payload_ir.rewrites.buffers.allocations import lifetime_of

_LOOK_AHEAD = 64


def erase_dead_stores(rewriter: Rewriter, root: Operation) -> None:
    """Those to a new buffer that is never read, and those that are overwritten at once. Their checks stay."""
    for op in [op for op in root.walk() if lifetime_of(op)][::-1]:  # a buffer may be read only to fill a later one
        uses = uses_of_buffer(op.result)
        writers, views = dict.fromkeys(use.op for use in uses.touches), set(uses.views)
        if uses.escape is None and all(_only_writes(writer, views) for writer in writers):
            left = [writer for writer in writers if not _erase(rewriter, writer)]
            for free in () if left else uses.frees:
                rewriter.erase(free)
    for store in [access for access in map(access_of, root.walk()) if access and access.is_write]:
        if not store.op.results and not is_pinned(store.op) and _is_overwritten(store):
            _erase(rewriter, store.op)


def _only_writes(op: Operation, views: set[Value]) -> bool:
    """Whether all that it does ends up in those buffers."""
    effects = effects_of(op)
    if effects is None or op.results or is_pinned(op):
        return False
    return not (op.regions and can_fail(op)) and all(
        e.on is Resource.MEMORY and (e.kind is EffectKind.READ or e.buffer in views) for e in effects
    )


def _is_overwritten(store: Access) -> bool:
    op = store.op.next
    for _ in range(_LOOK_AHEAD):
        if op is None:
            break
        later = access_of(op)
        if later is not None and later.is_write and is_same_element(store, later):
            return True
        if not is_speculatable(op) and not (later is not None and later.is_write):
            break
        op = op.next
    return False


def _erase(rewriter: Rewriter, op: Operation) -> bool:
    """Returns whether it could go."""
    if can_fail(op):
        return access_of(op) is not None and replace_by_checks(rewriter, op, is_unread=True)
    rewriter.erase(op)
    return True
