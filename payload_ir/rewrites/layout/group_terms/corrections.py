"""Zero points and shifts, taken out of the inner loop. Integers wrap, so this is exact whatever they are:

sum((a - y) * (b - z)) = sum((a + s) * b) - (y + s) * sum(b) - z * sum(a) + count * y * z
"""

from __future__ import annotations

from collections.abc import Sequence

from payload_ir.analysis.narrow_products import Factor, ZeroPoint
from payload_ir.builders.sizes import size_of
from payload_ir.builders.structured import build_fill, build_generic, loop_extents
from payload_ir.builders.tensors import empty_tensor
from payload_ir.core.affine import AffineMap, dim
from payload_ir.core.definition import Indexing
from payload_ir.core.ir import Operation, Value
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import I32
from payload_ir.dialects.linalg.scalars import apply_function, convert
from payload_ir.interfaces.structured import Structured
from payload_ir.rewrites.layout.group_terms.plan import Grouping
from payload_ir.symbolic.constants import constant, integer_of
from payload_ir.symbolic.indices import Index, as_value
from payload_ir.target import is_unsigned


def build_corrected_start(rewriter: Rewriter, structured: Structured, plan: Grouping) -> Operation:
    """The op that gives the sums their first value, with all but the first of those terms in it."""
    (init,), (written,), extents = structured.inits, structured.init_maps, loop_extents(rewriter, structured)
    zeros = [_unless_zero(each.factor.zero_point) for each in plan.operands]
    inputs = {init: written}
    sums = {}
    for number, other in enumerate(reversed(plan.operands)):
        if zeros[number] or plan.operands[number].shift:
            sums[number], inputs[sums[number]] = _sums_of(rewriter, structured, other.factor, extents)
    given = {number: zero.operand for number, zero in enumerate(zeros) if zero and zero.operand}
    read = [*inputs.items(), *given.values()]
    summed = [extent for extent, reduces in zip(extents, structured.reductions, strict=True) if reduces]
    counts = [convert(rewriter, as_value(rewriter, extent), I32) for extent in summed] if all(zeros) else []

    def apply(function: str, *operands: Value) -> Value:
        return apply_function(rewriter, function, operands)

    def body(arguments: Sequence[Value]) -> list[Value]:
        elements = dict(zip(inputs, arguments, strict=False))
        own = dict(zip(given, arguments[len(inputs) :], strict=False))
        points = [_computed(rewriter, zero, own.get(number)) for number, zero in enumerate(zeros)]
        total = elements[init]
        for number, other_sums in sums.items():
            offset = apply("add", points[number], constant(rewriter, plan.operands[number].shift, I32))
            total = apply("sub", total, apply("mul", offset, elements[other_sums]))
        both = apply("mul", *points)
        for count in counts:
            both = apply("mul", both, count)
        return [apply("add", total, both)]

    rank = init.shaped.rank
    maps = (AffineMap.identity(rank), *(_over(written.positions, map) for _, map in read[1:]), AffineMap.identity(rank))
    empty = empty_tensor(rewriter, [size_of(rewriter, init, at) for at in range(rank)], I32)
    return build_generic(rewriter, [value for value, _ in read], [empty], Indexing(maps, (False,) * rank), body)


def _unless_zero(zero: ZeroPoint | None) -> ZeroPoint | None:
    if zero is None or (source := zero.source) is None:
        return zero
    given = zero.operand[0] if zero.operand else source
    return None if integer_of(given) == 0 else zero


def _computed(rewriter: Rewriter, zero: ZeroPoint | None, element: Value | None) -> Value:
    if zero is None:
        return constant(rewriter, 0, I32)
    values = {zero.source: element} if zero.source and element else {}
    for op in zero.ops:
        rewriter.clone(op, values)
    last = zero.ops[-1].result if zero.ops else zero.source
    assert last is not None
    return values.get(last, last)


def _over(loops: Sequence[int | None], map: AffineMap) -> AffineMap:
    """The map, in an op that has only these loops."""
    counters = [dim(loops.index(loop)) if loop in loops else 0 for loop in range(map.dims)]
    return AffineMap.of(len(loops), map.apply(counters))


def _sums_of(
    rewriter: Rewriter, structured: Structured, factor: Factor, extents: Sequence[Index]
) -> tuple[Value, AffineMap]:
    """The sums of one factor alone, and the map by which the op's loops find theirs."""
    map = factor.map
    summed = [loop for loop, reduces in enumerate(structured.reductions) if reduces]
    kept = sorted(map.used_dims.difference(summed))
    inputs = [(factor.narrow, map)]
    if not {*summed} <= {*map.positions}:  # as in pooling, a tensor that is never read gives the window's size
        window = empty_tensor(rewriter, [extents[loop] for loop in summed], I32)
        inputs.append((window, AffineMap.projection(map.dims, summed)))
    start = build_fill(rewriter, constant(rewriter, 0, I32), empty_tensor(rewriter, [extents[i] for i in kept], I32))
    found = AffineMap.projection(map.dims, kept)
    maps = tuple(_over([*kept, *summed], each) for each in (*(each for _, each in inputs), found))

    def body(elements: Sequence[Value]) -> list[Value]:
        term = convert(rewriter, elements[0], I32, is_unsigned(factor.element))
        return [apply_function(rewriter, "add", [elements[-1], term])]

    indexing = Indexing(maps, (False,) * len(kept) + (True,) * len(summed))
    return build_generic(rewriter, [value for value, _ in inputs], [start.result], indexing, body).result, found
