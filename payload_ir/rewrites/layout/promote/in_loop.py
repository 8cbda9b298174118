"""Promoting the part of a buffer that a loop touches."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import takewhile
from typing import NamedTuple

from attrs import evolve

from payload_ir.analysis.aliasing import Aliasing
from payload_ir.analysis.footprints import densified, hull, is_fixed_before, swept, tiled_by, trips_of
from payload_ir.builders.accesses import set_subscripts
from payload_ir.builders.boxes import BoxBuilder
from payload_ir.builders.slices import extract_slice
from payload_ir.builders.tensors import cast
from payload_ir.core.definition import EffectKind, Resource, Trait
from payload_ir.core.ir import Operation, Use, Value
from payload_ir.core.linear import Linear
from payload_ir.core.memory import Shows
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import MemRefType, is_memref
from payload_ir.interfaces.accesses import access_of
from payload_ir.interfaces.boxes import Box, Span, box_of, form_of, values_in, whole_box
from payload_ir.interfaces.loops import Loop, is_loop
from payload_ir.interfaces.slices import Slice, dropped_dims
from payload_ir.interfaces.structured import is_structured
from payload_ir.interfaces.views import shown_by, viewed
from payload_ir.rewrites.layout.promote.local_copy import LocalCopy, is_shared_by_threads, name_of, partly_written
from payload_ir.support.errors import Note, Refusal
from payload_ir.symbolic.indices import emit, linear


class _Touch(NamedTuple):
    """A use of the buffer in the loop, and the box that one run of it may read or write."""

    use: Use
    box: Box
    is_write: bool


def promote_in_loop(rewriter: Rewriter, loop: Operation, names: Sequence[str] | None = None) -> list[Operation]:
    """The buffers of those names, or all that can be promoted. Returns the copies."""
    buffers = [value for value in loop.captured() if isinstance(value.type, MemRefType)]
    if not buffers:
        remedy = "on tensors, use `pack_operand`, or `bufferize` first"
        raise Refusal("this loop uses no buffer from outside it", loop.location, help=remedy)
    known = [buffer.name for buffer in buffers]
    for name in names or ():
        if name not in known:
            listed = ", ".join(f"`%{name}`" for name in known if name) or "none with a name"
            raise Refusal(f"this loop takes no `%{name}` from outside", loop.location, help=f"it uses {listed}")
    copies, refusals = [], []
    for buffer in (buffer for buffer in buffers if names is None or buffer.name in names):
        try:
            with rewriter.transaction():
                copies += _promote(rewriter, loop, buffer)
        except Refusal as refusal:
            refusals.append(refusal)
    if refusals and (names is not None or not copies):
        raise refusals[0]
    return copies


def _promote(rewriter: Rewriter, loop: Operation, buffer: Value) -> list[Operation]:
    touches = [_touch(use, loop) for use in buffer.uses if loop.contains(use.op) and _needs_elements(use)]
    if not touches:
        raise _refusal(buffer, loop, "the loop neither reads nor writes it")
    writes = [touch for touch in touches if touch.is_write]
    _keep_apart(rewriter, loop, buffer, is_written=bool(writes))
    written, counts = _footprint(loop, buffer, writes) if writes else None, None
    if written is not None and is_shared_by_threads(buffer, loop):
        counts = next((found for touch in writes if (found := _fills(loop, touch, written)) is not None), None)
        if counts is None:
            raise partly_written(buffer, loop)
    local = LocalCopy(rewriter, loop, buffer, _footprint(loop, buffer, touches))
    local.copy_in()
    if written is not None:
        local.copy_back(written, counts or ())
    with rewriter.before(loop):
        builder = BoxBuilder(rewriter)
        origin = [linear(builder.index(span.offset)) for span in local.box]
    _redirect(rewriter, [touch.use for touch in touches], local.value, origin)
    return local.copies


def _refusal(buffer: Value, loop: Operation, cause: str, culprit: Operation | None = None) -> Refusal:
    notes = [Note(culprit.location, f"this is the `{culprit.name}`")] if culprit else []
    remedy = "leave it out of `buffers`, or promote in a loop further in"
    return Refusal(f"{name_of(buffer)} cannot be promoted: {cause}", loop.location, notes, help=remedy)


def _needs_elements(use: Use) -> bool:
    """A question about its sizes, or a prefetch, can stay with the buffer itself."""
    effects = use.op.definition.effects(use.op)
    return not use.op.has(Trait.SIZE_QUERY) and not (effects and all(each.on is Resource.CACHE for each in effects))


def _through_slices(use: Use) -> Iterator[Use]:
    pending = [use]
    while pending:
        use = pending.pop()
        if shown_by(use.op) is Shows.SLICE:
            pending += filter(_needs_elements, use.op.result.uses)
        else:
            yield use


def _touch(use: Use, loop: Operation) -> _Touch:
    kinds = set()
    for end in _through_slices(use):
        op = end.op
        own = {effect.kind for effect in op.definition.effects(op) or () if effect.buffer is end.value}
        gives_buffer = any(is_memref(result.type) for result in op.results)
        if gives_buffer or EffectKind.FREE in own or not (own or is_structured(op)) or "restrict" in op.attributes:
            raise _refusal(use.value, loop, f"`{op.name}` does more with it than to read or write elements", op)
        kinds |= own
    if (access := access_of(use.op)) is not None:
        box = tuple(Span(form_of(at), Linear(size)) for at, size in zip(access.subscripts, access.sizes, strict=True))
    else:
        box = box_of(use.op) if shown_by(use.op) is Shows.SLICE else whole_box(use.value)
    return _Touch(use, box, EffectKind.WRITE in kinds)


def _keep_apart(rewriter: Rewriter, loop: Operation, buffer: Value, is_written: bool) -> None:
    """Refuse unless the loop can reach these elements only through this buffer, where that matters."""
    aliasing = Aliasing()
    if is_written and aliasing.may_repeat(buffer):
        raise _refusal(buffer, loop, "it is written, and its elements may overlap each other")
    matters = {EffectKind.WRITE, EffectKind.FREE, *([EffectKind.READ] if is_written else [])}
    for op in loop.walk():
        if (effects := op.definition.effects(op)) is None:
            raise _refusal(buffer, loop, f"`{op.name}` may use it too", op)
        for other in (each.buffer for each in effects if each.on is Resource.MEMORY and each.kind in matters):
            if other is None or not (_is_slice_of(other, buffer, loop) or aliasing.assume_apart(buffer, other, loop)):
                raise _refusal(buffer, loop, f"`{op.name}` uses a buffer that may overlap it", op)
    aliasing.mark(rewriter)


def _is_slice_of(value: Value, buffer: Value, loop: Operation) -> bool:
    """By way of slices that are taken inside the loop."""
    while loop.contains(value) and (source := viewed(value, Shows.SLICE)) is not None:
        value = source
    return value is buffer


def _around(op: Operation, loop: Operation) -> list[Operation]:
    """The ops around `op`, from the innermost to `loop`."""
    return [*takewhile(lambda outer: outer is not loop, op.ancestors()), loop]


def _footprint(loop: Operation, buffer: Value, touches: Sequence[_Touch]) -> Box:
    """A dense box around all of them. A subscript that cannot be bounded, such as a loaded one, takes its dimension."""
    whole, boxes = whole_box(buffer), []
    for touch in touches:
        around = _around(touch.use.op, loop)
        box = whole if any(map(is_structured, around)) else touch.box  # a body's counters are not a loop's
        boxes.append(swept(box, map(Loop, filter(is_loop, around)), whole))

    def joined(spans: Sequence[Span], full: Span) -> Span:
        dense = [densified(span, full) for span in spans]
        return reduce(lambda a, b: (hull((a,), (b,), (full,)) or (full,))[0], dense)

    return tuple(joined(spans, full) for spans, full in zip(zip(*boxes, strict=True), whole, strict=True))


def _fills(loop: Operation, touch: _Touch, written: Box) -> list[Linear] | None:
    """The trip counts that must be positive for this one store to write all of the box. None if that would not do."""
    access, box, counts = access_of(touch.use.op), touch.box, list[Linear]()
    if access is None or access.is_masked:
        return None
    for op in _around(access.op, loop):
        if not is_loop(op) or not Loop(op).counts_in_index:
            return None
        if not set(Loop(op).counters).isdisjoint(values_in(box)):
            if (filled := tiled_by(Loop(op), box)) is None:
                return None
            box = filled
        else:
            counts += map(trips_of, Loop(op).ranges)
    return counts if box == written and is_fixed_before(counts, loop) else None


def _redirect(rewriter: Rewriter, uses: Sequence[Use], local: Value, origin: Sequence[Linear]) -> None:
    """Give these uses the local buffer, whose first element was at `origin`."""
    pending = [(use, local, origin) for use in uses]
    replaced = []
    while pending:
        use, new, shift = pending.pop()
        op = use.op
        with rewriter.before(op.parent if op.parent is not None and op.parent.has(Trait.WRAPPER) else op):
            if shown_by(op) is Shows.SLICE:
                part = Slice.of(op)
                offsets = [emit(rewriter, linear(at) - start) for at, start in zip(part.offsets, shift, strict=True)]
                view = extract_slice(rewriter, new, Slice(offsets, part.sizes, part.strides), dropped_dims(op))
                pending += [(inner, view, [Linear()] * view.shaped.rank) for inner in op.result.uses]
                replaced.append(op)
                continue
            if (access := access_of(op)) is None:
                new = cast(rewriter, new, evolve(new.shaped, shape=use.value.shaped.shape))
            elif any(start != 0 for start in shift):
                set_subscripts(rewriter, op, [at - start for at, start in zip(access.subscripts, shift, strict=True)])
            rewriter.set_operand(*use, new)
    for op in reversed(replaced):
        rewriter.erase(op)
