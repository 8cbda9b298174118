"""All that is done with one buffer, through its views."""

from __future__ import annotations

from typing import NamedTuple

from payload_ir.analysis.call_graph import callee_of
from payload_ir.core.definition import EffectKind, Trait
from payload_ir.core.ir import Operation, Use, Value
from payload_ir.core.types import is_memref, is_tensor
from payload_ir.interfaces.views import viewed


class BufferUses(NamedTuple):
    views: list[Value]
    """The buffer itself, then its views, each after its source."""
    frees: list[Operation]
    touches: list[Use]
    """The uses that read or write elements, or that may."""
    escape: Operation | None
    """An op after which the memory may go by a name that is not among the views."""


def uses_of_buffer(buffer: Value) -> BufferUses:
    """An unknown op, or a function without a body, is taken to keep nothing that it is given and does not return."""
    views, frees, touches, escape = [buffer], [], [], None
    for view in views:
        for use in view.uses:
            op = use.op
            if shown := [result for result in op.results if viewed(result) is view]:
                views += filter(lambda result: is_memref(result.type), shown)
                escape = escape if all(is_memref(result.type) for result in op.results) else op
            elif any(e.kind is EffectKind.FREE and e.buffer is view for e in op.definition.effects(op) or ()):
                frees.append(op)
                escape = op if op.results or len(op.operands) > 1 else escape  # more than a plain release
            elif not op.has(Trait.SIZE_QUERY):
                touches.append(use)
                escape = op if _hands_on(use) else escape
    return BufferUses(views, frees, touches, escape)


def _hands_on(use: Use) -> bool:
    op = use.op
    if op.has(Trait.TERMINATOR) or op.definition.flow or callee_of(op) is not None:
        return True
    effects = op.definition.effects(op)
    is_accessed = effects is None or any(effect.buffer is use.value for effect in effects)
    return not is_accessed or any(is_memref(result.type) or is_tensor(result.type) for result in op.results)
