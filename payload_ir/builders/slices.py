"""Taking a rectangular part of a tensor or buffer, and putting one back."""

from __future__ import annotations

from collections.abc import Collection

from payload_ir.core.ir import Operation, Value
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import MemRefType
from payload_ir.interfaces.slices import Slice, slice_type
from payload_ir.symbolic.indices import as_value


def _writable(rewriter: Rewriter, whole: Value, part: Slice) -> Slice:
    """An empty slice may start at the very end, but MLIR's verifier takes that offset only as a value."""
    offsets = list(part.offsets)
    for dimension, (offset, extent) in enumerate(zip(part.offsets, whole.shaped.shape, strict=True)):
        if isinstance(offset, int) and offset == extent:
            with rewriter.after_definition(whole):
                offsets[dimension] = as_value(rewriter, offset)
    return Slice(offsets, part.sizes, part.strides)


def extract_slice(rewriter: Rewriter, whole: Value, part: Slice, drop: Collection[int] = ()) -> Value:
    """`tensor.extract_slice`, or `memref.subview` of a buffer, without the dimensions in `drop`."""
    name = "memref.subview" if isinstance(whole.type, MemRefType) else "tensor.extract_slice"
    part = _writable(rewriter, whole, part)
    groups, attributes = part.parts()
    return rewriter.value(name, {"source": whole, **groups}, slice_type(whole.shaped, part, drop), **attributes)


def insert_slice(rewriter: Rewriter, tile: Value, whole: Value, part: Slice) -> Value:
    groups, attributes = _writable(rewriter, whole, part).parts()
    return rewriter.value("tensor.insert_slice", {"source": tile, "dest": whole, **groups}, whole.type, **attributes)


def parallel_insert_slice(rewriter: Rewriter, tile: Value, whole: Value, part: Slice) -> Operation:
    groups, attributes = _writable(rewriter, whole, part).parts()
    return rewriter.create("tensor.parallel_insert_slice", {"source": tile, "dest": whole, **groups}, (), attributes)
