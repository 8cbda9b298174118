"""Making the ops that give the run-time sizes of tensors and buffers."""

from __future__ import annotations

from collections.abc import Hashable

from payload_ir.core.attributes import IntegerAttr
from payload_ir.core.ir import Value
from payload_ir.core.linear import Linear
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import INDEX, MemRefType
from payload_ir.interfaces.shapes import size_from_operands, trace_size
from payload_ir.symbolic.constants import constant
from payload_ir.symbolic.indices import Index, emit, linear


def size_of(rewriter: Rewriter, value: Value, dimension: int) -> Index:
    """One size, with a new `dim` op only if no value holds it yet."""
    found = trace_size(value, dimension)
    if not isinstance(found, tuple):
        return found
    name = "memref.dim" if isinstance(found[0].type, MemRefType) else "tensor.dim"
    return rewriter.value(name, [found[0], constant(rewriter, IntegerAttr(found[1], INDEX), INDEX)], INDEX)


def sizes_of(rewriter: Rewriter, value: Value) -> list[Index]:
    return [size_of(rewriter, value, dimension) for dimension in range(value.shaped.rank)]


def result_size(rewriter: Rewriter, result: Value, dimension: int) -> Index:
    """One dynamic size of a result, from its op's operands alone, so that the op may be replaced."""

    def known(leaf: Hashable) -> Linear:
        return linear(size_of(rewriter, *leaf)) if isinstance(leaf, tuple) else Linear.atom(leaf)

    size = size_from_operands(result, dimension)
    assert size is not None, "the op's record does not give the sizes of its results"
    return emit(rewriter, size.substitute(known))
