"""`linalg.pack` and `linalg.unpack` as a transpose, with the padding added or cut off."""

from __future__ import annotations

from payload_ir.core.ir import Operation
from payload_ir.core.rewriter import Rewriter
from payload_ir.interfaces.packing import padding_of
from payload_ir.rewrites.algebra.decompose.decomposable import DECOMPOSITIONS, decompose
from payload_ir.rewrites.layout.lower_packing import lower_pack, lower_unpack
from payload_ir.rewrites.replacing import replace_with_cast


@DECOMPOSITIONS.of("linalg.pack")
def _pack(rewriter: Rewriter, op: Operation) -> list[Operation]:
    is_padded = padding_of(op) is not None
    pad, _, transpose = lower_pack(rewriter, op, insert_single_tile=False)
    assert transpose is not None
    if is_padded and any(amount != 0 for amount in pad.integers("static_high")):
        return [*decompose(rewriter, pad), transpose]
    replace_with_cast(rewriter, pad, pad.group("source"), [])
    return [transpose]


@DECOMPOSITIONS.of("linalg.unpack")
def _unpack(rewriter: Rewriter, op: Operation) -> list[Operation]:
    lowered = lower_unpack(rewriter, op, extract_single_tile=False)
    assert lowered.transpose is not None and lowered.extract_slice is not None
    return [lowered.transpose, *lowered.extract_slice.result.users]
