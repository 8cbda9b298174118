"""Building empty tensors, new buffers and casts."""

from __future__ import annotations

from collections.abc import Sequence

from payload_ir.core.attributes import IntegerAttr
from payload_ir.core.ir import Value
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import MemRefType, TensorType, Type
from payload_ir.symbolic.indices import Index, static_shape

_CACHE_LINE = 64


def empty_tensor(rewriter: Rewriter, sizes: Sequence[Index], element: Type) -> Value:
    dynamic = [size for size in sizes if isinstance(size, Value)]
    return rewriter.value("tensor.empty", dynamic, TensorType(static_shape(sizes), element))


def empty_like(rewriter: Rewriter, like: Value, sizes: Sequence[Index]) -> Value:
    """A new tensor or buffer, as `like` is, of these sizes. `release` it after its last use."""
    dynamic = [size for size in sizes if isinstance(size, Value)]
    if isinstance(like.type, MemRefType):
        type = MemRefType(static_shape(sizes), like.type.element)
        return rewriter.value("memref.alloc", {"dynamicSizes": dynamic}, type, alignment=IntegerAttr(_CACHE_LINE))
    return rewriter.value("tensor.empty", dynamic, like.shaped.with_shape(static_shape(sizes)))


def release(rewriter: Rewriter, *arrays: Value) -> None:
    """Free those that are buffers."""
    for array in arrays:
        if isinstance(array.type, MemRefType):
            rewriter.create("memref.dealloc", [array])


def cast(rewriter: Rewriter, value: Value, type: Type) -> Value:
    """`value` as a more or less static type."""
    if value.type == type:
        return value
    return rewriter.value("memref.cast" if isinstance(type, MemRefType) else "tensor.cast", [value], type)
