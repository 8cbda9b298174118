"""Reorders the dimensions of one packed operand of a structured op."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from payload_ir.builders.packing import build_pack, build_unpack
from payload_ir.builders.sizes import sizes_of
from payload_ir.builders.tensors import cast, empty_tensor
from payload_ir.core.affine import AffineMap
from payload_ir.core.definition import Indexing
from payload_ir.core.ir import Operation, Use
from payload_ir.core.rewriter import Rewriter
from payload_ir.interfaces.packing import Packing, padding_of
from payload_ir.rewrites.algebra.generalize import generalize, set_indexing, structured_view
from payload_ir.support.errors import Refusal


class Transposed(NamedTuple):
    op: Operation
    pack: Operation
    unpack: Operation | None


def pack_transpose(
    rewriter: Rewriter,
    target: Operation,
    outer: Sequence[int] = (),
    inner: Sequence[int] = (),
    compute: Operation | None = None,
) -> Transposed:
    """`target` is the pack of an operand, or the unpack of a result. `compute`, if given, must be the op between."""
    pack, (op, position) = _pack_and_use(target)
    if compute not in (None, op):
        raise Refusal(f"this `{target.name}` does not belong to the given op", target.location)
    view = structured_view(op, "transpose an operand of", on_tensors=True)
    packing = Packing.of(pack)
    outer, inner = _order(pack, outer, len(packing.order), "outer"), _order(pack, inner, len(packing.dims), "inner")
    order = [*outer, *(len(outer) + each for each in inner)]
    number = position - len(view.inputs)
    unpacks = op.results[number].users if number >= 0 else []
    for user in unpacks:
        if (
            user.name != "linalg.unpack"
            or user.operand("dest").shaped.rank != len(outer)
            or user.operand("dest").op is op
        ):
            raise Refusal(f"`{user.name}` needs the packed result in the layout that it has", user.location)
    with rewriter.before(pack):
        sizes = sizes_of(rewriter, pack.operand("dest"))
        permuted, type = _permuted(packing, outer, inner), pack.result.shaped
        dest = empty_tensor(rewriter, [sizes[each] for each in order], type.element)
        dest = cast(rewriter, dest, type.with_shape(type.shape[each] for each in order))
        new_pack = build_pack(rewriter, pack.operand("source"), permuted, padding_of(pack), dest)
    generic = generalize(rewriter, op)
    rewriter.replace(pack, new_pack)
    maps = list(view.maps)
    maps[position] = AffineMap(view.rank, 0, tuple(maps[position].results[each] for each in order))
    set_indexing(rewriter, generic, Indexing(tuple(maps), view.reductions))
    new_unpack = None
    if number >= 0:
        rewriter.set_type(generic.results[number], dest.type)
    for unpack in unpacks:
        with rewriter.before(unpack):
            source, plain = unpack.operand("source"), unpack.operand("dest")
            new_unpack = build_unpack(rewriter, source, _permuted(Packing.of(unpack), outer, inner), plain)
        rewriter.replace(unpack, new_unpack)
    return Transposed(generic, new_pack, new_unpack)


def _pack_and_use(target: Operation) -> tuple[Operation, Use]:
    pack = target if target.name == "linalg.pack" else None
    if (
        target.name == "linalg.unpack"
        and (op := (source := target.operand("source")).op) is not None
        and op.destinations
    ):
        pack = op.destinations[source.position].defined_by("linalg.pack")
    if pack is None:
        raise Refusal(
            f"`{target.name}` is neither a pack, nor the unpack of a result that starts as one",
            target.location,
            help="give a `linalg.pack` or `linalg.unpack` that the `pack` step made",
        )
    if len(pack.result.uses) != 1:
        raise Refusal(f"the packed tensor has {len(pack.result.uses)} uses, and must have just one", pack.location)
    return pack, next(iter(pack.result.uses))


def _order(pack: Operation, given: Sequence[int], rank: int, which: str) -> Sequence[int]:
    if given and sorted(given) != list(range(rank)):
        raise Refusal(f"the pack has {rank} {which} dimensions, and {list(given)} is no order of them", pack.location)
    return given or range(rank)


def _permuted(packing: Packing, outer: Sequence[int], inner: Sequence[int]) -> Packing:
    dims, tiles = tuple(packing.dims[each] for each in inner), tuple(packing.tiles[each] for each in inner)
    return Packing(dims, tiles, tuple(packing.order[each] for each in outer))
