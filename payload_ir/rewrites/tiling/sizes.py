"""Tile sizes that cover a loop with no short tile at its end."""

from __future__ import annotations

from payload_ir.builders.boxes import BoxBuilder
from payload_ir.core.ir import Operation
from payload_ir.core.linear import Linear
from payload_ir.interfaces.boxes import ONE
from payload_ir.rewrites.tiling import tiler_of
from payload_ir.support.errors import Refusal


def _extent(op: Operation, loop: int) -> Linear:
    tiler = tiler_of(op)
    if tiler is None or loop >= len(tiler.domain()):
        raise Refusal(f"`{op.name}` has no loop {loop} to tile", op.location)
    return tiler.domain()[loop].size


def even_sizes(builder: BoxBuilder, op: Operation, loop: int, most: int, multiple: int) -> list[Linear]:
    """Two sizes that are one `multiple` apart, and where tiles of the larger take over from those of the smaller."""
    extent = _extent(op, loop)
    if (extent % multiple).as_constant:
        raise Refusal(f"loop {loop} of `{op.name}` is no multiple of {multiple}", op.location, help="`pad` it first")
    units = extent // multiple
    tiles = builder.maximum(units.ceildiv(-(-most // multiple)), ONE)
    small = units // tiles * multiple
    return [small, small + multiple, small * (tiles - units % tiles)]


def falling_sizes(op: Operation, loop: int, most: int) -> list[tuple[int, Linear]]:
    """`most` and the powers of two below it, each with as much of the loop as it covers of what is left."""
    left, found = _extent(op, loop), list[tuple[int, Linear]]()
    for size in (most, *(1 << power for power in reversed(range((most - 1).bit_length())))):
        if (covered := left // size * size) != 0:
            found.append((size, covered))
        left %= size
    return found
