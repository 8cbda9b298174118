"""What the rewrites of one allocation share."""

from __future__ import annotations

from collections.abc import Sequence

from attrs import evolve

from payload_ir.analysis.buffer_uses import BufferUses, uses_of_buffer
from payload_ir.core.ir import SEGMENT_SIZES, Operation, Value
from payload_ir.core.memory import Lifetime
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import MemRefType
from payload_ir.interfaces.buffer_types import as_memref
from payload_ir.support.errors import Note, Refusal
from payload_ir.symbolic.indices import Index, static_shape


def lifetime_of(op: Operation) -> Lifetime | None:
    """Of the new buffer that an op makes from nothing but sizes."""
    allocation = op.definition.allocation
    is_new = allocation is not None and allocation.is_blank and isinstance(op.result.type, MemRefType)
    return allocation.lifetime if allocation is not None and is_new else None


def private_uses(op: Operation, verb: str) -> BufferUses:
    """Of a new row-major buffer that keeps its name."""
    if lifetime_of(op) is None or as_memref(op.result.type).layout is not None:
        remedy = "name a `memref.alloc` or a `memref.alloca` with the default layout"
        raise Refusal(f"cannot {verb} this `{op.name}`", op.location, help=remedy)
    uses = uses_of_buffer(op.result)
    if uses.escape is not None:
        note = Note(uses.escape.location, f"this `{uses.escape.name}` may pass it on")
        remedy = "`inline` and `canonicalize` may leave it with only direct uses"
        raise Refusal(f"cannot {verb} this buffer, since not all its uses can be found", op.location, [note], remedy)
    return uses


def allocate_like(rewriter: Rewriter, op: Operation, sizes: Sequence[Index]) -> Value:
    """The same kind of allocation, with other sizes."""
    assert op.definition.allocation is not None and op.definition.allocation.sizes is not None
    dynamic = {op.definition.allocation.sizes: [size for size in sizes if isinstance(size, Value)]}
    attributes = {name: item for name, item in op.attributes.items() if name != SEGMENT_SIZES}
    buffer = rewriter.value(
        op.name, dynamic, evolve(as_memref(op.result.type), shape=static_shape(sizes)), **attributes
    )
    buffer.name = op.result.name
    return buffer
