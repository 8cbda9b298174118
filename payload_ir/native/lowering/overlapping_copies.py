"""`memref.copy` reads all of its source before it writes. Code that copies row by row does not."""

from __future__ import annotations

from payload_ir.analysis.aliasing import Aliasing
from payload_ir.builders.sizes import sizes_of
from payload_ir.builders.tensors import empty_like, release
from payload_ir.core.ir import Operation
from payload_ir.core.layouts import row_major_strides, strided_layout
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import MemRefType


def stage_overlapping_copies(rewriter: Rewriter, root: Operation) -> None:
    """Copy by way of a new buffer where the two may overlap, unless one `memmove` does it all."""
    aliasing = Aliasing()
    for op in [op for op in root.walk() if op.name == "memref.copy"]:
        source, target = op.operand("source"), op.operand("target")
        types = [value.type for value in (source, target) if isinstance(value.type, MemRefType)]
        if len(types) < 2 or all(map(_is_one_run, types)) or not aliasing.may_overlap(source, target):
            continue
        with rewriter.before(op):
            staged = empty_like(rewriter, source, sizes_of(rewriter, source))
            rewriter.create("memref.copy", [source, staged])
        rewriter.set_operands(op, {"source": staged})
        with rewriter.after(op):
            release(rewriter, staged)


def _is_one_run(type: MemRefType) -> bool:
    strides = layout.strides if (layout := strided_layout(type)) else (None,)
    return type.layout is None or (None not in strides and strides == row_major_strides(type.shape))
