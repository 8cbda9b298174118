"""Compute a producer that writes buffers tile by tile, inside a later loop that uses them.

Whoever holds a buffer can see it, so each element is still computed just once, where it was. Only a temporary that
nothing else sees may be computed again, in a small buffer for each trip.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple

from payload_ir.analysis.aliasing import Aliasing
from payload_ir.analysis.dependences import mark_operands_apart
from payload_ir.analysis.effects import effects_of, is_pure
from payload_ir.analysis.failures import can_fail
from payload_ir.analysis.footprints import contains, hull, is_fixed_before, is_inside, swept
from payload_ir.builders.boxes import BoxBuilder
from payload_ir.builders.tensors import release
from payload_ir.core.definition import Effect, EffectKind, Resource, Trait
from payload_ir.core.ir import Operation, Value
from payload_ir.core.linear import Linear
from payload_ir.core.memory import Lifetime
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import MemRefType
from payload_ir.interfaces.accesses import access_of
from payload_ir.interfaces.arguments import function_taking
from payload_ir.interfaces.boxes import Box, Span, Subarray, box_within, form_of, shows_subarray, whole_box
from payload_ir.interfaces.loops import Loop, is_loop
from payload_ir.interfaces.structured import Structured, is_structured
from payload_ir.interfaces.views import base_of
from payload_ir.rewrites.fusion.carried import loops_from, trip_regions
from payload_ir.rewrites.fusion.motion import erase_unused, hoist
from payload_ir.rewrites.fusion.placement import clamped
from payload_ir.rewrites.tiling import Tiler
from payload_ir.support.errors import Note, Refusal


class _Touch(NamedTuple):
    """An op in the loop has an effect on a box of the producer's destination number `result`."""

    op: Operation
    effect: Effect
    result: int
    box: Box


class _Twin(NamedTuple):
    """A touch of one argument, which would be of another that the producer uses if a caller passed one array twice."""

    ours: Value
    theirs: Value
    touch: _Touch


def fuse_on_buffers(rewriter: Rewriter, tiler: Tiler, into: Operation) -> Operation:
    """Returns the tile, which has the producer's handles."""
    producer = tiler.op
    loops = loops_from(producer.block, into)
    if not loops or not producer.is_before(loops[0].op):
        raise tiler.refuse(
            "writes buffers, and does not come before this loop, or a nest around it, in the same block",
            "give a loop that follows it, and that runs whenever it does",
        )
    mark_operands_apart(rewriter, producer)
    tiler.check_loops((), (), parallel=False)
    tiler.check_strides()
    touches, twins = _touches(rewriter, tiler, loops)
    if not touches:
        raise tiler.refuse("writes nothing that this loop uses", "first fuse the ops between them, the last one first")
    anchor = min(filter(None, (touch.op.ancestor_in(into.body) for touch in touches)), key=lambda op: op.order)
    results = {touch.result for touch in touches}
    domain, *others = {
        tiler.domain_for(n, _footprint(producer.destinations[n], [t for t in touches if t.result == n], anchor))
        for n in results
    }
    regions = None if others else trip_regions(loops, domain)
    is_computed_once = bool(regions and regions[0] == tiler.domain())
    for twin in twins:
        may_be_same = is_computed_once and _stays_behind(twin, tiler.result_box(0, domain), anchor)
        Aliasing().mark_in_step(rewriter, twin.ours, twin.theirs, may_be_same)
    if is_computed_once:
        hoist(rewriter, domain, anchor)
        with rewriter.before(anchor):
            rewriter.location = producer.location
            tile = tiler.build(BoxBuilder(rewriter), domain, {}).op
    elif _is_temporary(tiler, touches):
        tile = _compute_apart(rewriter, tiler, touches, anchor)
    else:
        raise tiler.refuse(
            "must write each element once, but the parts that these trips use may overlap, or leave some out",
            "fuse it into a loop further out: the innermost whose trips each use a tile of their own",
        )
    destinations = producer.destinations
    rewriter.succeed(producer, [tile])
    rewriter.erase(producer)
    for buffer in destinations:
        _erase_if_only_freed(rewriter, buffer)
    return tile


def _passed(producer: Operation, top: Operation) -> Iterator[Operation]:
    """The ops that a tile may come to run after."""
    op = producer
    while op is not top:
        assert op.next is not None
        op = op.next
        yield from op.walk()


def _touches(rewriter: Rewriter, tiler: Tiler, loops: Sequence[Loop]) -> tuple[list[_Touch], list[_Twin]]:
    """Refuses if an op on the way changes what the producer reads, or uses what it writes other than in the loop."""
    producer, aliasing, top = tiler.op, Aliasing(), loops[0].op
    inits = producer.destinations
    read = (effect.buffer for effect in effects_of(producer) or () if effect.on is Resource.MEMORY)
    sources = [b for b in read if b is None or not any(aliasing.are_identical(b, init) for init in inits)]

    twins = []

    def require_apart(ours: Value | None, op: Operation, effect: Effect, problem: str) -> None:
        theirs = effect.buffer
        if ours and loops[-1].op.contains(op) and (twin := _twin(aliasing, producer, ours, op, effect)):
            twins.append(twin)
        elif ours is None or theirs is None or not aliasing.assume_apart(ours, theirs, top):
            note = Note(op.location, f"`{op.name}` {problem}")
            message = f"`{producer.name}` cannot move past another use of its buffers"
            raise Refusal(message, producer.location, [note], "fuse that op first, or fuse into a loop further out")

    touches = []
    for op in _passed(producer, top):
        effects = op.definition.effects(op)
        for effect in [Effect(EffectKind.WRITE)] if effects is None else effects:
            if effect.on is not Resource.MEMORY or effect.kind is EffectKind.ALLOCATE:
                continue
            for source in sources if effect.kind is not EffectKind.READ else ():
                require_apart(source, op, effect, "may change what it reads")
            for result, init in enumerate(inits):
                box = _box_in(init, op, effect) if loops[-1].op.contains(op) else None
                if box is None:
                    require_apart(init, op, effect, "may use what it writes")
                else:
                    touches.append(_Touch(op, effect, result, box))
    aliasing.mark(rewriter)
    return touches, twins


def _twin(aliasing: Aliasing, producer: Operation, ours: Value, op: Operation, effect: Effect) -> _Twin | None:
    """Only for an argument of which each tile uses just the box that it writes."""
    if not is_structured(producer) or not function_taking(ours) or not all(map(is_pure, producer.body)):
        return None
    view = Structured(producer)
    maps = {map for operand, map in zip(producer.operands, view.maps, strict=True) if operand is ours}
    if maps != {view.init_maps[0]} or not view.init_maps[0].is_permutation or effect.buffer is None:
        return None
    theirs = base_of(effect.buffer)
    box = _box_in(theirs, op, effect) if aliasing.arguments_in_step(ours, theirs) else None
    return None if box is None else _Twin(ours, theirs, _Touch(op, effect, 0, box))


def _stays_behind(twin: _Twin, tile: Box, anchor: Operation) -> bool:
    """Whether it touches only what the tile before `anchor` is done with."""
    assert anchor.block is not None
    holder = twin.touch.op.ancestor_in(anchor.block)
    if holder is None or holder.is_before(anchor):
        return False
    return all(map(contains, tile, _footprint(twin.theirs, [twin.touch], anchor), whole_box(twin.theirs)))


def _box_in(init: Value, op: Operation, effect: Effect) -> Box | None:
    """The part of `init` that an effect is on; None if it cannot be shown to be a part."""
    if effect.buffer is None or effect.kind is EffectKind.FREE or not isinstance(effect.buffer.type, MemRefType):
        return None
    outer, inner = Subarray.behind(init), Subarray.behind(effect.buffer)
    if (access := access_of(op)) and access.array.value is effect.buffer and not access.is_clipped:
        spans = zip(access.subscripts, access.sizes, strict=True)
        inner = inner.part(tuple(Span(form_of(subscript), Linear(size)) for subscript, size in spans))
    if inner.root is not outer.root or not all(map(contains, outer.box, inner.box, whole_box(outer.root))):
        return None
    return tuple(span for at, span in enumerate(box_within(inner.box, outer.box)) if at not in outer.dropped)


def _footprint(init: Value, touches: Sequence[_Touch], anchor: Operation) -> Box:
    """A box, known before `anchor`, around all that these touch in one run of its block."""
    whole, box = whole_box(init), None
    for touch in touches:
        around = takewhile(lambda op: op is not anchor.parent, touch.op.ancestors())
        touched = swept(touch.box, map(Loop, filter(is_loop, around)), whole)
        box = hull(box or touched, touched, whole) or whole
    return tuple(
        span if is_fixed_before([span], anchor) else full for span, full in zip(box or whole, whole, strict=True)
    )


def _is_temporary(tiler: Tiler, touches: Sequence[_Touch]) -> bool:
    """Whether the producer overwrites one new buffer, of which these read slices and nothing else sees an element."""
    buffer, *others = tiler.op.destinations
    allocation = buffer.op.definition.allocation if buffer.op else None
    if others or not allocation or allocation.lifetime is Lifetime.GLOBAL or not tiler.overwrites(0):
        return False
    if can_fail(tiler.op) or not all(_reads_a_slice(touch, buffer) for touch in touches):
        return False
    read, views = {(touch.op, touch.effect.buffer) for touch in touches}, [buffer]
    written = tiler.op, tiler.destination_position(0)
    for view in views:
        for use in view.uses:
            if shows_subarray(use.op):
                views.append(use.op.result)
            elif not (use == written or (use.op, view) in read or use.op.has(Trait.SIZE_QUERY) or _only_frees(use.op)):
                return False
    return True


def _reads_a_slice(touch: _Touch, buffer: Value) -> bool:
    """And would take one with another layout as well."""
    takes_any_layout = is_structured(touch.op) or access_of(touch.op) is not None
    return touch.effect.kind is EffectKind.READ and touch.effect.buffer is not buffer and takes_any_layout


def _compute_apart(rewriter: Rewriter, tiler: Tiler, touches: Sequence[_Touch], anchor: Operation) -> Operation:
    """Compute, in a new buffer, all the slices that one trip reads, and have it read them there."""
    (buffer,) = tiler.op.destinations
    views = [(touch, Subarray.behind(touch.effect.buffer)) for touch in touches if touch.effect.buffer]
    box = _footprint(buffer, [touch._replace(box=view.box) for touch, view in views], anchor)
    hoist(rewriter, box, anchor)
    with rewriter.before(anchor):
        rewriter.location = tiler.op.location
        builder, spans = BoxBuilder(rewriter), zip(box, whole_box(buffer), strict=True)
        box = tuple(
            span if span.stride == 1 and is_inside(span, full) else clamped(builder, span, full) for span, full in spans
        )
        domain = tiler.domain_for(0, box)
        box = tiler.result_box(0, domain)
        local = builder.empty(buffer, box)
        tile = tiler.build(builder, domain, {len(tiler.op.operands) - 1: local}).op
    assert anchor.block is not None
    with rewriter.before(anchor.block.terminator):
        release(rewriter, local)
    for touch, view in views:
        with rewriter.before(touch.op):
            part = BoxBuilder(rewriter).extract(local, box_within(view.box, box), view.dropped)
        rewriter.set_operands(
            touch.op, [part if value is touch.effect.buffer else value for value in touch.op.operands]
        )
    erase_unused(rewriter, [touch.effect.buffer.op for touch in touches if touch.effect.buffer])
    return tile


def _only_frees(op: Operation) -> bool:
    return not op.results and [effect.kind for effect in op.definition.effects(op) or ()] == [EffectKind.FREE]


def _erase_if_only_freed(rewriter: Rewriter, buffer: Value) -> None:
    if buffer.op and buffer.op.definition.allocation and all(map(_only_frees, buffer.users)):
        for user in buffer.users:
            rewriter.erase(user)
    erase_unused(rewriter, [buffer.op])
