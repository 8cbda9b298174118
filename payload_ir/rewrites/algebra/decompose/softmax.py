"""`linalg.softmax` as a maximum, an exponential, a sum and a division."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from payload_ir.builders.structured import build_fill, build_generic
from payload_ir.builders.tensors import empty_tensor
from payload_ir.core.affine import AffineMap
from payload_ir.core.attributes import IntegerAttr
from payload_ir.core.definition import Indexing
from payload_ir.core.ir import Operation, Value
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import FloatType, MemRefType, TensorType
from payload_ir.interfaces.flags import hand_down_fast_flags
from payload_ir.interfaces.shapes import size_of
from payload_ir.support.errors import Refusal
from payload_ir.symbolic.constants import constant
from payload_ir.symbolic.indices import static_shape


def decompose_softmax(rewriter: Rewriter, op: Operation) -> list[Operation]:
    source, output = op.operands
    element, rank = source.shaped.element, source.shaped.rank
    if not isinstance(element, FloatType) or not isinstance(source.type, TensorType | MemRefType):
        raise Refusal(f"`linalg.softmax` needs a tensor or buffer of floats, but has {source.type}", op.location)
    axis = op.attribute("dimension", IntegerAttr).value
    others = [dimension for dimension in range(rank) if dimension != axis]
    whole, row = AffineMap.identity(rank), AffineMap.projection(rank, others)
    sizes = [size_of(rewriter, source, dimension) for dimension in others]
    if op.results:
        scratch = empty_tensor(rewriter, sizes, element)
    else:
        dynamic = [size for size in sizes if isinstance(size, Value)]
        scratch = rewriter.value("memref.alloc", {"dynamicSizes": dynamic}, MemRefType(static_shape(sizes), element))
    made: list[Operation] = []

    def updated(new: Operation) -> Value:
        made.append(new)
        hand_down_fast_flags(rewriter, op, new)
        return (new.results or new.destinations)[0]

    def apply(name: str, *operands: Value) -> Value:
        return rewriter.value(name, operands, element)

    def reduce(name: str, values: Value, start: float) -> Value:
        init = updated(build_fill(rewriter, constant(rewriter, start, element), scratch))
        indexing = Indexing((whole, row), tuple(dimension == axis for dimension in range(rank)))
        return updated(build_generic(rewriter, [values], [init], indexing, lambda pair: [apply(name, *pair)]))

    def against_rows(values: Value, rows: Value, body: Callable[[Sequence[Value]], Sequence[Value]]) -> Value:
        indexing = Indexing((whole, row, whole), (False,) * rank)
        return updated(build_generic(rewriter, [values, rows], [output], indexing, body))

    largest = reduce("arith.maxnumf", source, -math.inf)
    powers = against_rows(source, largest, lambda elements: [apply("math.exp", apply("arith.subf", *elements[:2]))])
    against_rows(powers, reduce("arith.addf", powers, 0), lambda elements: [apply("arith.divf", *elements[:2])])
    if not op.results:
        rewriter.create("memref.dealloc", [scratch])
    rewriter.replace(op, made[-1])
    return made
