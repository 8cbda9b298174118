"""Building `linalg.pack` and `linalg.unpack`."""

from __future__ import annotations

from collections.abc import Sequence

from payload_ir.builders.sizes import sizes_of
from payload_ir.builders.tensors import empty_tensor
from payload_ir.core.ir import Operation, Value
from payload_ir.core.rewriter import Rewriter
from payload_ir.interfaces.packing import Packing
from payload_ir.symbolic.indices import emit, linear


def build_pack(
    rewriter: Rewriter, source: Value, packing: Packing, padding: Value | None = None, dest: Value | None = None
) -> Operation:
    """Into a new empty tensor, unless `dest` is given."""
    if dest is None:
        plain = sizes_of(rewriter, source)
        counts = [linear(plain[dimension]).ceildiv(linear(packing.tile_of(dimension))) for dimension in packing.order]
        sizes = [*(emit(rewriter, count) for count in counts), *packing.tiles]
        dest = empty_tensor(rewriter, sizes, source.shaped.element)
    tiles, attributes = packing.parts()
    operands: dict[str, Value | Sequence[Value]] = {"source": source, "dest": dest, "inner_tiles": tiles}
    if padding is not None:
        operands["padding_value"] = padding
    return rewriter.create("linalg.pack", operands, [dest.type], attributes)


def build_unpack(rewriter: Rewriter, source: Value, packing: Packing, dest: Value) -> Operation:
    tiles, attributes = packing.parts()
    return rewriter.create("linalg.unpack", [source, dest, *tiles], [dest.type], attributes)
