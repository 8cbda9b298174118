"""Giving successive trips of a loop different copies of a buffer."""

from __future__ import annotations

from collections.abc import Sequence

from payload_ir.builders.sizes import sizes_of
from payload_ir.builders.slices import extract_slice
from payload_ir.core.definition import EffectKind, Trait
from payload_ir.core.ir import Operation, Use, Value
from payload_ir.core.linear import Linear
from payload_ir.core.memory import Shows
from payload_ir.core.rewriter import Rewriter
from payload_ir.interfaces.buffer_types import as_memref, collapsed_type, expanded_type, fits
from payload_ir.interfaces.loops import Loop, is_loop, is_serial_loop
from payload_ir.interfaces.reshapes import is_regrouping, reassociation_of
from payload_ir.interfaces.slices import Slice, dropped_dims, slice_type
from payload_ir.interfaces.structured import Structured, is_structured
from payload_ir.interfaces.views import shown_by
from payload_ir.rewrites.buffers.allocations import allocate_like, private_uses
from payload_ir.rewrites.loops.count_in_index import count_in_index
from payload_ir.rewrites.loops.split_loop import divisor_of
from payload_ir.support.errors import Note, Refusal
from payload_ir.symbolic.indices import emit, linear


def multibuffer(rewriter: Rewriter, op: Operation, factor: int, carry: bool = False) -> Operation | None:
    """Returns the larger allocation, or None if the buffer is used outside the loops that follow it."""
    uses = private_uses(op, "multiply")
    users = [user for user in op.result.users if user not in uses.frees]
    loops = [[outer for outer in user.ancestors() if is_loop(outer) and not outer.contains(op)] for user in users]
    if not loops or not all(loops):
        return None
    shared = [outer for outer in loops[0] if all(outer in others for others in loops)]
    if not shared or not all(map(is_serial_loop, shared)):
        remedy = "do this before a loop is made parallel, and after `fuse_loops`"
        raise Refusal("the uses of this buffer are not all in one serial loop", op.location, help=remedy)
    fresh = next((outer for outer in shared if _starts_afresh(outer, op.result, uses.touches)), None)
    if fresh is None and not carry:
        remedy = "start each trip by overwriting all of it, or let `carry=true` copy it from trip to trip"
        raise Refusal("a trip may read what an earlier one left in this buffer", op.location, help=remedy)
    if fresh is None and shared[-1].block is not op.block:
        raise Refusal("this buffer can be carried only through a loop beside it", op.location)
    loop = count_in_index(rewriter, Loop(fresh or shared[-1]))
    with rewriter.before(op):
        sizes = sizes_of(rewriter, op.result)
        whole = allocate_like(rewriter, op, [factor, *sizes])

    def copy_of(trip: Linear) -> Value:
        offsets = [emit(rewriter, trip % factor), *[0] * len(sizes)]
        return extract_slice(rewriter, whole, Slice.dense(offsets, [1, *sizes]), drop=[0])

    trip = (Linear.atom(loop.counter) - linear(loop.span.lower)) // divisor_of(loop)
    with rewriter.at_start(loop.body):
        current = copy_of(trip)
    if fresh is None:
        with rewriter.before(loop.body.terminator):
            rewriter.create("memref.copy", {"source": current, "target": copy_of(trip + 1)})
    for free in uses.frees:
        rewriter.set_operands(free, [whole])
    assert whole.op is not None
    _give_uses(rewriter, op, current)
    rewriter.replace(op, whole.op)
    return whole.op


def _starts_afresh(loop: Operation, buffer: Value, touches: Sequence[Use]) -> bool:
    """Whether the first op of each trip to touch the buffer overwrites all of it."""
    holders = {use.op.ancestor_in(loop.body) for use in touches}
    first = next((op for op in loop.body if op in holders), None)
    own = [use for use in touches if use.op.ancestor_in(loop.body) is first]
    if first is None or [(use.op, use.value) for use in own] != [(first, buffer)]:
        return first is None
    if is_structured(first):
        effects = first.definition.effects(first) or ()
        map = Structured(first).maps[own[0].position]
        is_read = any(e.kind is EffectKind.READ and e.buffer is buffer for e in effects)
        return buffer in first.destinations and map.is_permutation and not is_read
    return first.name == "memref.copy" and first.operand("target") is buffer


def _give_uses(rewriter: Rewriter, allocation: Operation, new: Value) -> None:
    """The new buffer has another offset, which the types of the views must show."""
    rewriter.replace_uses(allocation.result, new)
    pending = [new]
    while pending:
        source = pending.pop()
        type = as_memref(source.type)
        for op in source.users:
            shows = shown_by(op)
            if shows is Shows.SLICE:
                rewriter.set_type(op.result, slice_type(type, Slice.of(op), dropped_dims(op)))
            elif is_regrouping(op):
                groups, shape = reassociation_of(op), op.result.shaped.shape
                expands = len(shape) > type.rank
                rewriter.set_type(
                    op.result, expanded_type(type, groups, shape) if expands else collapsed_type(type, groups)
                )
            elif (shows is None and not op.has(Trait.CALL)) or (shows is Shows.SAME and fits(type, op.result.type)):
                continue
            else:
                note = Note(op.location, f"this `{op.name}` needs it at the start of its memory")
                raise Refusal("this buffer cannot become part of a larger one", allocation.location, [note])
            pending.append(op.result)
