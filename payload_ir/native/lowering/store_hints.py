"""Stores that bypass the cache stay only where the target gains from them."""

from __future__ import annotations

from payload_ir.core.attributes import IntegerAttr
from payload_ir.core.ir import Operation
from payload_ir.core.rewriter import Rewriter
from payload_ir.interfaces.accesses import access_of
from payload_ir.rewrites.vectorize.hints import NONTEMPORAL, PREFETCH, is_nontemporal
from payload_ir.target import Meaning, Target

_WRITE_AHEAD = 4096  # bytes; where streaming is slow, the lines to be written are fetched this early


def adapt_store_hints(rewriter: Rewriter, module: Operation, target: Target) -> None:
    can_stream = target.intrinsic(Meaning.STORE_FENCE) is not None
    if can_stream and not target.streams_slowly:
        return
    for op in module.walk():
        if is_nontemporal(op) and (access := access_of(op)) and access.is_write:
            rewriter.set_attribute(op, NONTEMPORAL, None)
            if can_stream and PREFETCH not in op.attributes:
                rewriter.set_attribute(op, PREFETCH, IntegerAttr(_WRITE_AHEAD))
