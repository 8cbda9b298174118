"""Building empty tensors and casts."""

from __future__ import annotations

from collections.abc import Sequence

from payload_ir.core.ir import Value
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import MemRefType, TensorType, Type
from payload_ir.symbolic.indices import Index, static_shape


def empty_tensor(rewriter: Rewriter, sizes: Sequence[Index], element: Type) -> Value:
    dynamic = [size for size in sizes if isinstance(size, Value)]
    return rewriter.value("tensor.empty", dynamic, TensorType(static_shape(sizes), element))


def cast(rewriter: Rewriter, value: Value, type: Type) -> Value:
    """`value` as a more or less static type."""
    if value.type == type:
        return value
    return rewriter.value("memref.cast" if isinstance(type, MemRefType) else "tensor.cast", [value], type)
