"""Tiling, fusing and vectorizing with upstream's ops, wherever those are known to keep the results."""

from __future__ import annotations

import math
from collections.abc import Sequence

from attrs import evolve

from payload_ir.analysis.combiners import combiner_of
from payload_ir.core.attributes import DenseArrayAttr
from payload_ir.core.definition import Trait
from payload_ir.core.ir import Operation, Value
from payload_ir.core.types import I1
from payload_ir.interfaces.structured import Structured, is_structured
from payload_ir.target import Target
from transform_script.exporting.mirror import Mirror, Nest, Place, StandIn
from transform_script.exporting.script import Script, stem_of

_TO_VECTORIZE = "to_vectorize"


def upstream_tiles_right(op: Operation) -> bool:
    """It takes a tile's place from its first iteration, which is wrong if a subscript falls, jumps or is shifted."""
    return is_structured(op) and all(
        not form.terms or (form.is_linear and form.constant == 0 and min(form.terms.values()) > 0)
        for map in Structured(op).maps
        for form in map.forms
    )


def leading_stand_in(mirror: Mirror, op: Operation) -> StandIn | None:
    """Of the ops that were merged into ours, the last that has its loops and lies where it does."""
    kinds, nests = Structured(op).reductions if is_structured(op) else None, mirror.nests_around(op)
    fitting = [
        (each.original.order, each)
        for each in mirror.stand_ins(op)
        if each.original and upstream_tiles_right(each.original)
        if tuple(mirror.reordered(each, Structured(each.original).reductions)) == kinds
        if mirror.places[each].nests == nests or not mirror.places[each].is_plain
    ]
    return max(fitting, key=lambda pair: pair[0])[1] if fitting else None


def _fixed(count: int) -> DenseArrayAttr:
    return DenseArrayAttr((0,) * count, I1)


def _tile_serially(mirror: Mirror, target: StandIn, sizes: Sequence[int], order: Sequence[int] | None) -> Operation:
    hints = [stem_of(target.name), *("loop" for size in sizes if size)]
    settings = {"static_sizes": sizes, "interchange": order, "scalable_sizes": _fixed(len(sizes))}
    return mirror.script.add("structured.tile_using_for", [mirror.handle(target)], hints, **settings)


def tile(
    mirror: Mirror,
    target: StandIn,
    loops: Sequence[Operation],
    sizes: Sequence[int],
    order: Sequence[int] | None,
    parallel: bool,
    counts: bool,
) -> None:
    """`loops` are those that our step made."""
    assert target.original is not None
    if parallel:
        key = "static_num_threads" if counts else "static_tile_sizes"
        hints = [stem_of(target.name), "forall"]
        op = mirror.script.add("structured.tile_using_forall", [mirror.handle(target)], hints, **{key: sizes})
    else:
        rest = [loop for loop in range(Structured(target.original).rank) if loop not in (order or ())]
        op = _tile_serially(mirror, target, sizes, [*order, *rest] if order else None)
    place, (tiled, *handles) = mirror.places[target], op.results
    nest = tuple(StandIn(loop.name, carries=() if parallel else target.original.destinations) for loop in loops)
    for ours, stand_in, handle in zip(loops, nest, handles, strict=True):
        mirror.stand_in(ours, [stand_in])
        mirror.put(mirror.nest_of, stand_in, nest)
        mirror.put(mirror.places, stand_in, evolve(place, handle=handle))
    mirror.put(mirror.places, target, evolve(place, handle=tiled, nests=(*place.nests, nest)))


def fuse_as_we_did(mirror: Mirror, loop: Operation) -> None:
    """Bring each stand-in of an op in our loop into the same tilings, one at a time, consumers first."""
    wanted = {each: mirror.nests_around(op) for op in loop.walk() for each in mirror.stand_ins(op) if each.original}
    for each in sorted(wanted, key=lambda each: -each.original.order if each.original else 0):
        for nest in wanted[each][len(mirror.places[each].nests) :]:
            if not _fuse(mirror, each, nest):
                mirror.differs(f"leaves a `{each.name}` outside the loops")
                break


def _upstream_fuses(op: Operation) -> bool:
    return upstream_tiles_right(op) and all(map.is_projected_permutation() for map in Structured(op).init_maps)


def _fuse(mirror: Mirror, producer: StandIn, nest: Nest) -> bool:
    original, place, outer = producer.original, mirror.places[producer], mirror.places.get(nest[0])
    assert original is not None
    if outer is None or not outer.is_plain or outer.nests != place.nests or not _upstream_fuses(original):
        return False
    # Upstream looks through no reshape or slice, and gives a user outside the loop tiles that may not cover it.
    uses = [use for result in original.results for use in result.uses]
    users = [mirror.places.get(user) if (user := mirror.of_original.get(use.op)) else None for use in uses]
    if not uses or not all(user and nest in user.nests for user in users):
        return False
    if any(use.value in nest[0].carries for use in uses):
        return False
    hints = [stem_of(producer.name), stem_of(nest[0].name)]
    op = mirror.script.add(
        "structured.fuse_into_containing_op", [mirror.handle(producer), mirror.handle(nest[0])], hints
    )
    tiles, containing = op.results
    is_one = len(uses) == 1 and all(user and user.is_plain for user in users)
    mirror.put(mirror.places, producer, Place(tiles, (*place.nests, nest), is_one))
    mirror.put(mirror.places, nest[0], evolve(outer, handle=containing))
    return True


def _upstream_vectorizes(view: Structured) -> bool:
    body = view.op.body.without_terminator()
    return (
        all(map.is_projected_permutation(allow_zeros=True) for map in view.maps)
        and all(op.has(Trait.ELEMENTWISE) or op.has(Trait.CONSTANT) for op in body)
        and (not any(view.reductions) or all(combiner_of(view, init) for init in range(len(view.inits))))
    )


def _block_of(view: Structured, bounds: Sequence[int | None], cpu: Target) -> list[int]:
    """Sizes that fit the registers: the lanes run along a row, and a small tile stays whole."""
    rows = view.maps[0] if len(view.inputs) == 1 and any(view.reductions) else view.maps[-1]
    along = next((loop for loop in reversed(rows.positions) if loop is not None), view.rank - 1)
    lanes = cpu.lanes(view.inits[0].shaped.element)
    block = [1 if is_reduction else bound or 1 for is_reduction, bound in zip(view.reductions, bounds, strict=True)]
    block[along] = min(bounds[along] or lanes, 4 * lanes)
    if math.prod(block) > lanes * cpu.vector_registers:
        block = [size if loop == along else 1 for loop, size in enumerate(block)]
    return block


def vectorize(mirror: Mirror, target: StandIn, bounds: Sequence[int | None] | None, cpu: Target) -> None:
    """Upstream makes one vector of a whole op, so it is first cut into blocks. `bounds` are those of our tile.

    The blocks are only labelled here, for `vectorize_full_blocks`.
    """
    assert target.original is not None
    view = Structured(target.original)
    if not view.rank or not _upstream_vectorizes(view):
        mirror.differs(f"leaves a `{target.name}` scalar")
        return
    loops = mirror.reordered(target, range(view.rank))
    extents = [bounds[loops.index(loop)] for loop in range(view.rank)] if bounds else view.static_extents
    block = mirror.reordered(target, _block_of(view, extents, cpu))
    handle: Value = mirror.handle(target)
    if block != bounds:
        order = sorted(range(view.rank), key=mirror.reordered(target, view.reductions).__getitem__)
        handle = _tile_serially(mirror, target, block, order if order != sorted(order) else None).results[0]
    mirror.script.add("annotate", [handle], name=_TO_VECTORIZE)
    mirror.put(mirror.places, target, None)


def peel_all_loops(script: Script) -> None:
    """Upstream's masked code often cannot be bufferized, so the short blocks at the edges are split off instead."""
    script.add("apply_registered_pass", [script.match("func.func")], ["peeled"], pass_name="scf-for-loop-peeling")


def vectorize_full_blocks(script: Script) -> None:
    with script.attempting_each(script.labelled(_TO_VECTORIZE)) as block:
        script.add("structured.vectorize", [block])
