"""Gives a structured op's operands a blocked layout."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from payload_ir.analysis.bounds import is_nonnegative
from payload_ir.analysis.dependences import plain_loops
from payload_ir.analysis.loop_roles import contraction_roles
from payload_ir.builders.packing import build_pack, build_unpack
from payload_ir.builders.structured import loop_extents
from payload_ir.core.affine import AffineMap, Dim
from payload_ir.core.definition import Indexing
from payload_ir.core.ir import Operation
from payload_ir.core.linear import Linear
from payload_ir.core.rewriter import Rewriter
from payload_ir.interfaces.packing import Packing
from payload_ir.interfaces.structured import Structured, loop_of
from payload_ir.rewrites.algebra.generalize import generalize, move_into_generic, structured_view
from payload_ir.rewrites.layout.neutral_padding import guard_body, loop_counter, padding_value, plan_padding
from payload_ir.rewrites.reordering import allow_padding, allow_reordering
from payload_ir.rewrites.replacing import replace_with_cast
from payload_ir.rewrites.tiling.interchange import interchange
from payload_ir.rewrites.tiling.structured import StructuredTiler
from payload_ir.rewrites.tiling.tile import tiled_loops
from payload_ir.support.errors import Refusal
from payload_ir.symbolic.indices import Index, as_value, emit, linear, maximum


class Packed(NamedTuple):
    op: Operation
    packs: list[Operation]
    unpacks: list[Operation]


def pack(rewriter: Rewriter, op: Operation, sizes: Sequence[Index]) -> Packed:
    """Cut each loop whose size is not 0 into blocks. The loops within a block are added after the op's own."""
    view = structured_view(op, "pack", on_tensors=True)
    tiler = StructuredTiler(op)
    loops = tiled_loops(tiler, sizes, (), view.rank)
    if not loops:
        return Packed(generalize(rewriter, op), [], [])
    _check_maps(view, loops)
    whole = [loop for loop in range(view.rank) if loop not in loops]
    tiler.check_loops(range(view.rank), whole, parallel=False)
    allow_reordering(rewriter, op, range(view.rank), whole)
    with rewriter.before(op):
        tiles = {loop: _positive(rewriter, sizes[loop]) for loop in loops}
        extents = loop_extents(rewriter, view)
        ragged = [loop for loop in loops if linear(extents[loop]) % linear(tiles[loop]) != 0]
        if ragged:
            allow_padding(rewriter, op)
        plan = plan_padding(view, ragged)
        packings = [_packing(map, tiles) for map in view.maps]
        packs: dict[int, Operation] = {}
        for position, (operand, packing) in enumerate(zip(op.operands, packings, strict=True)):
            if packing.dims:
                is_padded = not view.maps[position].used_dims.isdisjoint(ragged)
                padding = padding_value(rewriter, plan.values[position], operand.shaped.element) if is_padded else None
                packs[position] = build_pack(rewriter, operand, packing, padding)
        operands = [packs[at].result if at in packs else operand for at, operand in enumerate(op.operands)]
        first_init = len(view.inputs)
        generic = move_into_generic(rewriter, op, operands[:first_init], operands[first_init:], _indexing(view, loops))
        _restore_positions(rewriter, generic, tiles, {loop: extents[loop] for loop in ragged if plan.needs_guard})
        updated = zip(generic.results, packings[first_init:], view.inits, strict=True)
        results = [
            build_unpack(rewriter, r, packing, init).result if packing.dims else r for r, packing, init in updated
        ]
    replace_with_cast(rewriter, op, results, [generic])
    return Packed(generic, [*packs.values()], [r.op for r in results if r.op is not None and r.op is not generic])


def pack_product(
    rewriter: Rewriter, op: Operation, sizes: Sequence[Index], order: Sequence[int], multiples: Sequence[int]
) -> Packed:
    """Pack the last of the loops m, n and k of the product in an op. Each becomes loop `order[i]` of a block.

    A loop with a multiple in place of a size is one block, padded to that multiple.
    """
    view = structured_view(op, "pack", on_tensors=True)
    roles = contraction_roles(view)
    if roles is None or not (roles.m and roles.n and roles.k):
        raise Refusal(f"`{op.name}` holds no product of matrices", op.location, help="`pack` takes any loops")
    if sorted(order) != [0, 1, 2] or len(sizes) != 3 or len(multiples) != 3:
        raise Refusal("a product needs three sizes, and an order of 0, 1 and 2", op.location)
    loops = roles.m[-1], roles.n[-1], roles.k[-1]
    with rewriter.before(op):
        extents = loop_extents(rewriter, view)
        blocks = [
            emit(rewriter, linear(extents[loop]).ceildiv(multiple) * multiple) if multiple and size == 0 else size
            for loop, size, multiple in zip(loops, sizes, multiples, strict=True)
        ]
    outer, inner = [loop for loop in range(view.rank) if loop not in loops], [*map(order.index, range(3))]
    op = interchange(rewriter, op, [*outer, *(loops[role] for role in inner)])
    return pack(rewriter, op, [*[0] * len(outer), *(blocks[role] for role in inner)])


def _check_maps(view: Structured, loops: Sequence[int]) -> None:
    for position, map in enumerate(view.maps):
        for loop in map.used_dims.intersection(loops).difference(plain_loops(map)):
            raise Refusal(
                f"`{view.op.name}` indexes operand {position} with `{map}`, so loop {loop} has no one dimension to cut",
                view.op.location,
                help="give that loop size 0",
            )


def _positive(rewriter: Rewriter, size: Index) -> Index:
    """A size that is known only at run time counts as 1 if it is less, as in `tile`."""
    return maximum(rewriter, size) if is_nonnegative(linear(size) - 1) else maximum(rewriter, size, 1)


def _packing(map: AffineMap, tiles: Mapping[int, Index]) -> Packing:
    used = [loop for loop in tiles if loop in map.positions]
    dims = tuple(map.positions.index(loop) for loop in used)
    return Packing(dims, tuple(tiles[loop] for loop in used), tuple(range(len(map.results))))


def _indexing(view: Structured, loops: Sequence[int]) -> Indexing:
    inner = {loop: Dim(position) for position, loop in enumerate(loops, view.rank)}
    maps = tuple(
        AffineMap(view.rank + len(loops), 0, (*map.results, *(inner[loop] for loop in loops if loop in map.positions)))
        for map in view.maps
    )
    return Indexing(maps, (*view.reductions, *(view.reductions[loop] for loop in loops)))


def _restore_positions(
    rewriter: Rewriter, generic: Operation, tiles: Mapping[int, Index], limits: Mapping[int, Index]
) -> None:
    """Make `linalg.index` count elements again, not blocks, and skip the positions past `limits`."""
    view = Structured(generic)
    inner = {loop: position for position, loop in enumerate(tiles, view.rank - len(tiles))}

    def position(loop: int) -> Linear:
        return loop_counter(rewriter, loop) * linear(tiles[loop]) + loop_counter(rewriter, inner[loop])

    for index in view.index_ops():
        if loop_of(index) in tiles:
            with rewriter.before(index):
                rewriter.replace(index, [as_value(rewriter, position(loop_of(index)))])
    if limits:
        with rewriter.at_start(generic.body):
            positions = [(position(loop), limit) for loop, limit in limits.items()]
        guard_body(rewriter, generic, positions)
