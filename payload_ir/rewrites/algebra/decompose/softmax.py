"""`linalg.softmax` as a maximum, an exponential, a sum and a division."""

from __future__ import annotations

import math
from collections.abc import Callable

from payload_ir.analysis.aliasing import Aliasing
from payload_ir.builders.sizes import size_of, sizes_of
from payload_ir.builders.structured import build_fill, build_generic
from payload_ir.builders.tensors import empty_like, release
from payload_ir.core.affine import AffineMap
from payload_ir.core.attributes import IntegerAttr
from payload_ir.core.definition import Indexing
from payload_ir.core.ir import Operation, Value
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import FloatType, MemRefType, TensorType
from payload_ir.interfaces.flags import hand_down_fast_flags
from payload_ir.interfaces.structured import updated_by
from payload_ir.rewrites.algebra.decompose.decomposable import DECOMPOSITIONS
from payload_ir.support.errors import Refusal
from payload_ir.symbolic.constants import constant


@DECOMPOSITIONS.of("linalg.softmax")
def _softmax(rewriter: Rewriter, op: Operation) -> list[Operation]:
    source, output = op.operand("input"), op.operand("output")
    element, rank = source.shaped.element, source.shaped.rank
    if not isinstance(element, FloatType) or not isinstance(source.type, TensorType | MemRefType):
        raise Refusal(f"`linalg.softmax` needs a tensor or buffer of floats, but has {source.type}", op.location)
    axis = op.attribute("dimension", IntegerAttr).value
    others = [dimension for dimension in range(rank) if dimension != axis]
    whole, row = AffineMap.identity(rank), AffineMap.projection(rank, others)
    scratch = empty_like(rewriter, source, [size_of(rewriter, source, dimension) for dimension in others])
    # The source is still being read while the powers are written, so they cannot go to a buffer that is part of it.
    aliasing = Aliasing()
    is_in_the_way = (
        not op.results and aliasing.may_overlap(source, output) and not aliasing.are_identical(source, output)
    )
    room = empty_like(rewriter, source, sizes_of(rewriter, source)) if is_in_the_way else output
    made: list[Operation] = []

    def updated(new: Operation) -> Value:
        made.append(new)
        hand_down_fast_flags(rewriter, op, new)
        return updated_by(new)[0]

    def apply(name: str, *operands: Value) -> Value:
        return rewriter.value(name, operands, element)

    def reduce(name: str, values: Value, start: float) -> Value:
        init = updated(build_fill(rewriter, constant(rewriter, start, element), scratch))
        indexing = Indexing((whole, row), tuple(dimension == axis for dimension in range(rank)))
        return updated(build_generic(rewriter, [values], [init], indexing, lambda pair: [apply(name, *pair)]))

    def against_rows(values: Value, rows: Value, init: Value, formula: Callable[[Value, Value], Value]) -> Value:
        indexing = Indexing((whole, row, whole), (False,) * rank)
        return updated(build_generic(rewriter, [values, rows], [init], indexing, lambda at: [formula(*at[:2])]))

    largest = reduce("arith.maxnumf", source, -math.inf)
    powers = against_rows(source, largest, room, lambda x, top: apply("math.exp", apply("arith.subf", x, top)))
    against_rows(powers, reduce("arith.addf", powers, 0), output, lambda x, total: apply("arith.divf", x, total))
    release(rewriter, scratch, *([room] if is_in_the_way else []))
    rewriter.replace(op, made[-1])
    return made
