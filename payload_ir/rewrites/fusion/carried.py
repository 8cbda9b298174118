"""Tensors that loops carry: when each trip owns one tile of them, and how to start or stop carrying one."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

from payload_ir.analysis.footprints import hull, is_fixed_before, revisits, swept, tiled_by
from payload_ir.builders.boxes import BoxBuilder, write_back
from payload_ir.builders.slices import extract_slice, insert_slice
from payload_ir.builders.tensors import cast
from payload_ir.core.definition import Trait
from payload_ir.core.ir import Block, Operation, Use, Value
from payload_ir.core.memory import Shows
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import TensorType
from payload_ir.interfaces.accesses import use_of
from payload_ir.interfaces.boxes import Box, Subarray, box_of, box_within, whole_box
from payload_ir.interfaces.loops import Loop, is_loop
from payload_ir.interfaces.slices import dropped_dims
from payload_ir.interfaces.views import shown_by
from payload_ir.rewrites.fusion.motion import erase_unused, hoist
from payload_ir.support.errors import Refusal
from payload_ir.symbolic.indices import split_mixed


class Revisited(Refusal):
    """Several trips of a loop update the same tile."""


class Update(NamedTuple):
    """A trip's only dealings with a carried tensor: it may read one box of it, and then it writes that box."""

    reads: Sequence[Operation]
    write: Operation
    box: Box


def carried_position(use: Use) -> int | None:
    """If the use is as a loop's initial value, the number of that carried value."""
    inits = Loop(use.op).init_uses if is_loop(use.op) else []
    return inits.index(use) if use in inits else None


def partition(rewriter: Rewriter, loop: Loop, position: int) -> Update:
    """Bring a carried tensor to the form of an `Update` whose boxes are disjoint and cover it, or refuse."""
    if loop.reduces or not isinstance(loop.carried[position].type, TensorType):
        raise Refusal("this loop carries a value that is no ranked tensor", loop.op.location)
    carried = loop.carried[position]
    update = _update_of(loop, position)
    accesses = None if update else _accesses_of(loop, position)
    box = update.box if update else _footprint(loop, carried, accesses)
    if all(revisits(loop, part) for part in [box, *map(box_of, accesses.slices if accesses else ())]):
        raise Revisited("this loop updates the same tile on every trip", loop.op.location)
    if tiled_by(loop, box) != whole_box(carried) or not (update or (accesses and not loop.is_parallel)):
        raise Refusal(
            "the tiles that this loop updates may overlap, or leave part of the tensor out",
            loop.op.location,
            help="each trip must read and write one tile of its own, as in the loops that `tile` makes",
        )
    if update:
        return update
    assert accesses is not None
    return _narrow(rewriter, loop, position, accesses, box)


def _data_uses(value: Value) -> list[Use]:
    return [use for use in value.uses if not use.op.has(Trait.SIZE_QUERY)]


def _is_inserted_into(use: Use) -> bool:
    subset = use.op.definition.subset
    return subset is not None and subset.part is not None and use == use_of(use.op, subset.whole)


def _update_of(loop: Loop, position: int) -> Update | None:
    uses = _data_uses(loop.carried[position])
    reads = [use.op for use in uses if shown_by(use.op) is Shows.SLICE and use.op.block is loop.body]
    writes = [use.op for use in uses if _is_inserted_into(use)]
    if len(writes) != 1 or len(reads) + 1 != len(uses):
        return None
    (write,) = writes
    if loop.is_parallel:
        ends_trip = write.block is loop.parallel_inserts
    else:
        ends_trip = bool(write.results) and _data_uses(write.result) == [Use(loop.body.terminator, position)]
    box = box_of(write)
    return Update(reads, write, box) if ends_trip and all(box_of(read) == box for read in reads) else None


class _Accesses(NamedTuple):
    """The states that a carried tensor goes through in one trip, and the slice ops on them."""

    versions: list[Value]
    slices: list[Operation]


def _accesses_of(loop: Loop, position: int) -> _Accesses | None:
    """None if the tensor is used in any other way than through slices."""
    found = _Accesses([loop.carried[position]], [])
    yields = {Use(loop.body.terminator, position)}  # each of these must yield a version, and no other op may
    for version in found.versions:
        for use in _data_uses(version):
            user, inner = use.op, carried_position(use)
            if shown_by(user) is Shows.SLICE or _is_inserted_into(use):
                found.slices.append(user)
                found.versions.extend(user.results if _is_inserted_into(use) else ())
            elif inner is not None:
                found.versions.extend([Loop(user).carried[inner], user.results[inner]])
                yields.update([] if Loop(user).is_parallel else [Use(user.body.terminator, inner)])
            elif use not in yields:
                return None
    versions = set(found.versions)
    return found if loop.is_parallel or all(use.value in versions for use in yields) else None


def _footprint(loop: Loop, carried: Value, accesses: _Accesses | None) -> Box:
    """A box around all that one trip touches."""
    whole, box = whole_box(carried), None
    for op in accesses.slices if accesses else ():
        inner = []
        for parent in op.ancestors():
            if parent is loop.op:
                break
            inner.extend([Loop(parent)] if is_loop(parent) else [])
        touched = swept(box_of(op), inner, whole)
        box = hull(box or touched, touched, whole) or whole
    is_dense = box is not None and all(span.stride == 1 for span in box)
    return box if box and is_dense and is_fixed_before(box, _first_user(loop, carried)) else whole


def _first_user(loop: Loop, carried: Value) -> Operation:
    users = (use.op.ancestor_in(loop.body) for use in carried.uses)
    return min(filter(None, users), key=lambda op: op.order, default=loop.body.terminator)


def _narrow(rewriter: Rewriter, loop: Loop, position: int, accesses: _Accesses, box: Box) -> Update:
    """Take the trip's box out of the tensor once, and let inner loops carry only that."""
    carried = loop.carried[position]
    parts = [box_within(box_of(op), box) for op in accesses.slices]
    uses, anchor = set(_data_uses(carried)), _first_user(loop, carried)
    for version in accesses.versions[1:]:
        rewriter.replace_uses(version, carried, lambda use: use.op.has(Trait.SIZE_QUERY))
    hoist(rewriter, box, anchor)
    with rewriter.before(anchor):
        place = BoxBuilder(rewriter).slice(box)
        tile = extract_slice(rewriter, carried, place)
    rewriter.replace_uses(carried, tile, uses.__contains__)
    for version in accesses.versions[1:]:
        rewriter.set_type(version, tile.type)
    stale = [value.op for op in accesses.slices for value in op.operands]
    for op, part in zip(accesses.slices, parts, strict=True):
        _move_slice(rewriter, op, part, is_whole=part == box_within(box, box))
    terminator = loop.body.terminator
    with rewriter.before(terminator):
        updated = insert_slice(rewriter, terminator.operands[position], carried, place)
    rewriter.set_operand(terminator, position, updated)
    erase_unused(rewriter, [op for op in stale if op is not None and op.name == "affine.apply"])
    assert tile.op is not None and updated.op is not None
    return Update([tile.op], updated.op, box)


def _move_slice(rewriter: Rewriter, op: Operation, part: Box, is_whole: bool) -> None:
    """Give a slice op other offsets. One that is left with nothing to do goes."""
    if is_whole and op.results and not dropped_dims(op):
        with rewriter.before(op):
            same = cast(rewriter, op.operand("source"), op.result.type)
        rewriter.replace(op, [same])
        return
    with rewriter.before(op.parent if op.parent and not op.results else op):
        builder = BoxBuilder(rewriter)
        static, dynamic = split_mixed(builder.index(span.offset) for span in part)
    rewriter.set_operands(op, {"offsets": dynamic})
    rewriter.set_attribute(op, "static_offsets", static)


def loops_from(block: Block | None, innermost: Operation | None) -> list[Loop]:
    """The loops from the one in `block` down to this one; none if anything else is among them."""
    loops: list[Loop] = []
    for op in takewhile(is_loop, (innermost, *innermost.ancestors()) if innermost else ()):
        loops.append(Loop(op))
        if op.block is block:
            return loops[::-1]
    return []


def trip_regions(loops: Sequence[Loop], box: Box) -> list[Box] | None:
    """What a nest fills, then what one trip of each of its loops does, if the innermost's boxes are disjoint."""
    regions = [box]
    for loop in reversed(loops):
        region = tiled_by(loop, regions[-1])
        if region is None:
            return None
        regions.append(region)
    return regions[::-1]


class Outlet:
    """A new result of a nest, made of one tile per trip. `regions` has what one trip of each loop writes."""

    def __init__(self, rewriter: Rewriter, loops: Sequence[Loop], regions: Sequence[Box], init: Value) -> None:
        self._rewriter, self._loops = rewriter, loops
        self._boxes = [regions[0], *map(box_within, regions[1:], regions)]
        self._positions = [len(loop.carried) for loop in loops]
        for level, loop in enumerate(loops):
            if level:
                hoist(rewriter, self._boxes[level - 1], loop.op)
                with rewriter.before(loop.op):
                    part = BoxBuilder(rewriter).slice(self._boxes[level - 1])
                    init = extract_slice(rewriter, loops[level - 1].carried[-1], part)
            loop.carry(rewriter, init)

    def host(self, tile: Value) -> None:
        """Have the op that computes `tile` do so in the carried tensor, unless it already works in another."""
        op, loop = tile.op, self._loops[-1]
        if op is None or not op.definition.destinations or not is_fixed_before(self._boxes[-1], op):
            return
        position = op.group_range(op.definition.destinations)[tile.position]
        old = op.operands[position]
        if Subarray.behind(old).root.owner is not loop.body:
            hoist(self._rewriter, self._boxes[-1], op)
            with self._rewriter.before(op):
                slot = BoxBuilder(self._rewriter).extract(loop.carried[self._positions[-1]], self._boxes[-1])
                self._rewriter.set_operand(op, position, cast(self._rewriter, slot, old.type))
            erase_unused(self._rewriter, [old.op])

    def store(self, tile: Value) -> Value:
        """Write the tile back through every level. Returns the nest's result."""
        for loop, position, box in reversed(list(zip(self._loops, self._positions, self._boxes, strict=True))):
            write_back(self._rewriter, loop, position, tile, box)
            tile = loop.op.results[position]
        return tile


def stop_carrying(rewriter: Rewriter, loop: Loop, position: int, update: Update) -> None:
    """Drop a partitioned tensor whose result is unused. Each trip starts from its part of the initial value."""
    carried, init = loop.carried[position], loop.inits[position]
    for read in update.reads:
        with rewriter.before(read):
            part = BoxBuilder(rewriter).destination(init, update.box, dropped_dims(read))
            part = cast(rewriter, part, read.result.type)
        rewriter.replace(read, [part])
    if not loop.is_parallel:
        rewriter.replace_uses(update.write.result, init)
    rewriter.erase(update.write)
    rewriter.replace_uses(carried, init)
    loop.stop_carrying(rewriter, [position])
    erase_unused(rewriter, [init.op])
