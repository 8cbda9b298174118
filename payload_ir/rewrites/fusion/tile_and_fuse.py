"""Tile an op, and pull its producers into the new loops."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from payload_ir.core.ir import Operation
from payload_ir.core.memory import Shows
from payload_ir.core.rewriter import Rewriter
from payload_ir.interfaces.boxes import box_of, shows_subarray, whole_box
from payload_ir.interfaces.reshapes import is_regrouping
from payload_ir.interfaces.views import base_of, shown_by
from payload_ir.rewrites.fusion.fuse_producer import Target, fuse, position_of
from payload_ir.rewrites.fusion.placement import Level
from payload_ir.rewrites.tiling import tiler_of
from payload_ir.rewrites.tiling.tile import Tiled, tile
from payload_ir.support.errors import Refusal
from payload_ir.symbolic.indices import Index


def tile_and_fuse(
    rewriter: Rewriter,
    op: Operation,
    sizes: Sequence[Index],
    order: Sequence[int] | None = None,
    parallel: bool = False,
    *,
    wanted: Callable[[Operation], bool] = lambda producer: True,
    at_slices: bool = False,
    direct: bool = False,
    slides: bool = False,
) -> Tiled:
    """Fuse every `wanted` producer that legally can be, each as far out as its tile stays the same.

    One whose tile is the same on every trip stays outside. With `at_slices`, tiles go where their slices are,
    and hold no more than those. With `direct`, a slice or a reshape hides the producer behind it. With `slides`,
    a trip of the innermost loop computes only what the trip before did not.
    """
    pending = _producers_of(op, direct)
    tiled = tile(rewriter, op, sizes, order, parallel)
    target = Target(tiled.loops, Level.SLICE if at_slices else Level.FIXED, only_if_tiled=True, slides=slides)
    while tiled.loops and pending:
        producer = max(pending, key=position_of)  # after all its consumers, so that they share its tiles
        del pending[producer]
        if producer.block is not None and wanted(producer):
            further = _producers_of(producer, direct)
            try:
                with rewriter.transaction():
                    tiles = fuse(rewriter, producer, target)
                    if at_slices and any(map(_is_partly_read, tiles)):
                        raise Refusal(f"a tile of `{producer.name}` holds more than is read", producer.location)
            except Refusal:
                continue
            pending |= further
    return tiled


def _is_partly_read(tile: Operation) -> bool:
    """An unpack does not count: a slice of whole blocks is the only way to give a part of it."""
    values = [] if tile.name == "linalg.unpack" else list(tile.results)
    for value in values:
        for user in value.users:
            if shown_by(user) is Shows.SLICE and box_of(user) != whole_box(value):
                return True
            values += user.results if shows_subarray(user) or is_regrouping(user) else ()
    return False


def _producers_of(op: Operation, direct: bool) -> dict[Operation, None]:
    """The ops that compute the operands and have tiles, seen through slices and reshapes."""
    found: dict[Operation, None] = {}
    for operand in op.operands:
        source = (operand if direct else base_of(operand)).op
        if source and (tiler := tiler_of(source)) and tiler.computes:
            found[source] = None
    return found
