"""The check that lets a product of bf16 use an instruction that takes denormals for zero."""

from __future__ import annotations

from collections.abc import Sequence

from payload_ir.builders.loops import compare
from payload_ir.builders.structured import build_fill, build_generic
from payload_ir.builders.tensors import empty_tensor
from payload_ir.core import floats
from payload_ir.core.affine import AffineMap
from payload_ir.core.definition import Indexing
from payload_ir.core.ir import Value
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import BF16, I16
from payload_ir.symbolic.constants import constant

# With its 8 digits, a bf16 of this size or more is a multiple of 2^-63. Products of two, and their sums however they
# are rounded, are then multiples of 2^-126, the least normal f32.
_LEAST_SAFE = 2.0**-56
_MAGNITUDE = 0x7FFF


def build_no_denormals(rewriter: Rewriter, factors: Sequence[Value]) -> Value:
    """An `i1`: whether no sum of products of these tensors' elements can meet a denormal."""
    least = rewriter.value("arith.minui", [_least_magnitude(rewriter, tensor) for tensor in factors], I16)
    return compare(rewriter, "uge", least, constant(rewriter, floats.encode(_LEAST_SAFE, BF16) - 1, I16))


def _least_magnitude(rewriter: Rewriter, tensor: Value) -> Value:
    """As bits, less one, so that a zero wraps around and counts as the greatest."""

    def body(elements: Sequence[Value]) -> list[Value]:
        bits = rewriter.value("arith.bitcast", elements[:1], I16)
        bits = rewriter.value("arith.andi", [bits, constant(rewriter, _MAGNITUDE, I16)], I16)
        bits = rewriter.value("arith.subi", [bits, constant(rewriter, 1, I16)], I16)
        return [rewriter.value("arith.minui", [elements[1], bits], I16)]

    rank = tensor.shaped.rank
    start = build_fill(rewriter, constant(rewriter, -1, I16), empty_tensor(rewriter, [], I16))
    indexing = Indexing((AffineMap.identity(rank), AffineMap.projection(rank, ())), (True,) * rank)
    least = build_generic(rewriter, [tensor], [start.result], indexing, body)
    return rewriter.value("tensor.extract", [least.result], I16)
