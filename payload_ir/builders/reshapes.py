"""Building `expand_shape` and `collapse_shape`, of tensors and of buffers."""

from __future__ import annotations

from collections.abc import Sequence

from payload_ir.core.ir import Value
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import is_memref
from payload_ir.interfaces.reshapes import (
    Groups,
    collapsed_shape,
    reassociation_attribute,
)
from payload_ir.symbolic.indices import Index, split_mixed, static_shape


def collapse_shape(rewriter: Rewriter, array: Value, groups: Groups) -> Value:
    """Of a tensor, or of a buffer that has no layout."""
    name = "memref.collapse_shape" if is_memref(array.type) else "tensor.collapse_shape"
    type = array.shaped.with_shape(collapsed_shape(array.shaped.shape, groups))
    return rewriter.value(name, [array], type, reassociation=reassociation_attribute(groups))


def expand_shape(rewriter: Rewriter, tensor: Value, groups: Groups, sizes: Sequence[Index]) -> Value:
    """A dimension of `tensor` must be dynamic just if one of its group's `sizes` is."""
    static, dynamic = split_mixed(sizes)
    type = tensor.shaped.with_shape(static_shape(sizes))
    attributes = {"reassociation": reassociation_attribute(groups), "static_output_shape": static}
    return rewriter.value("tensor.expand_shape", [tensor, *dynamic], type, **attributes)
