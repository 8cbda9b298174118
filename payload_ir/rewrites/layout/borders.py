"""A large pad that writes just its borders. Bufferization can then compute what it pads in the interior.

p = pad(x)   ->   p = empty; p[1:-1] = x; p[:1] = fill(0); p[-1:] = fill(0)
"""

from __future__ import annotations

from payload_ir.builders.padding import uniform_padding
from payload_ir.builders.slices import extract_slice, insert_slice
from payload_ir.builders.structured import build_fill
from payload_ir.core.ir import Operation
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import byte_size
from payload_ir.interfaces.padding import Pad
from payload_ir.interfaces.slices import Slice
from payload_ir.target import Target


def fill_borders(rewriter: Rewriter, op: Operation, target: Target) -> list[Operation]:
    """Returns the fills, or none if the op is left: it is no pad that gains, as one of short rows or in L1 does not."""
    if op.name != "tensor.pad" or not op.result.shaped.is_static or not (pad := Pad(op)).source.shaped.is_static:
        return []
    source, shape = pad.source.shaped, op.result.shaped.static_shape
    low = [amount for amount in pad.low if isinstance(amount, int) and amount >= 0]
    if len(low) != len(shape) or source.count * byte_size(source.element) <= target.l1_bytes:
        return []
    inner = source.static_shape
    high = [size - before - kept for size, before, kept in zip(shape, low, inner, strict=True)]
    if pad.uniform_value is None or min(high) < 0 or low[-1] or high[-1] or inner == shape:
        return []
    fills = []
    with rewriter.before(op):
        padding = uniform_padding(rewriter, pad)
        assert padding is not None
        whole = rewriter.value("tensor.empty", [], op.result.type)
        whole = insert_slice(rewriter, pad.source, whole, Slice.dense(low, inner))
        for at, size in enumerate(shape):
            for start, width in ((0, low[at]), (size - high[at], high[at])):
                if width:
                    offsets = [*low[:at], start, *[0] * len(shape[at + 1 :])]
                    border = Slice.dense(offsets, [*inner[:at], width, *shape[at + 1 :]])
                    fills.append(build_fill(rewriter, padding, extract_slice(rewriter, whole, border)))
                    whole = insert_slice(rewriter, fills[-1].result, whole, border)
    rewriter.replace(op, [whole])
    return fills
