"""Moving one block of an operand into and out of a vector."""

from __future__ import annotations

from collections.abc import Sequence

from payload_ir.builders.sizes import size_of
from payload_ir.builders.slices import extract_slice
from payload_ir.builders.transfers import build_read, build_write
from payload_ir.core.affine import AffineMap, Dim
from payload_ir.core.ir import Operation, Value
from payload_ir.core.linear import Linear, Nonlinear
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import ShapedType
from payload_ir.interfaces.slices import Slice
from payload_ir.rewrites.vectorize.block import Block
from payload_ir.symbolic.indices import Index, emit, linear, minimum


def walks(map: AffineMap, loops: Sequence[int]) -> dict[int, tuple[int, int]] | None:
    """For each of these loops that the map uses, the dimension that it walks and its stride there.

    None unless each walks forwards along one dimension of its own, as a transfer does.
    """
    found: dict[int, tuple[int, int]] = {}
    for dimension, form in enumerate(map.forms):
        inner = {leaf for atom in form.terms if isinstance(atom, Nonlinear) for leaf in Linear.atom(atom).leaves()}
        here = [loop for loop in loops if Dim(loop) in form.terms]
        if len(here) > 1 or any(Dim(loop) in inner for loop in loops):
            return None
        for loop in here:
            if loop in found or form.terms[Dim(loop)] < 0:
                return None
            found[loop] = dimension, form.terms[Dim(loop)]
    return found


def read_block(rewriter: Rewriter, operand: Value, map: AffineMap, block: Block) -> Value:
    """The operand's elements for a block: a scalar if all lanes share one, or else a vector of the block's shape."""
    if not isinstance(operand.type, ShapedType):
        return operand
    walked = walks(map, block.axes)
    if walked is None:
        return block.lane_by_lane(
            rewriter,
            [operand.type.element],
            lambda lane: [build_read(rewriter, operand, map.apply(block.starts(map.dims, lane)))],
        )[0]
    offsets = map.apply(block.starts(map.dims))
    if not walked:
        return build_read(rewriter, operand, offsets)
    # A window's operand goes on past the last iteration, so its own end does not say which rows are needed.
    slides = any(
        block.spans[axis].count is not None and len(map.forms[dimension].terms) > 1
        for axis, (dimension, _) in walked.items()
    )
    if slides or any(stride != 1 for _, stride in walked.values()):
        operand, offsets = exact_part(rewriter, operand, offsets, walked, block), [Linear()] * len(offsets)
    dims = [walked[axis][0] if axis in walked else None for axis in block.axes]
    in_bounds = [inside or dimension is None for inside, dimension in zip(block.in_bounds, dims, strict=True)]
    return build_read(rewriter, operand, offsets, block.shape, dims, in_bounds)


def exact_part(
    rewriter: Rewriter, operand: Value, offsets: Sequence[Linear], walked: dict[int, tuple[int, int]], block: Block
) -> Value:
    sizes: list[Index] = [1] * len(offsets)
    strides = [1] * len(offsets)
    starts = [emit(rewriter, offset) for offset in offsets]
    for axis, (dimension, stride) in walked.items():
        span = block.spans[axis]
        sizes[dimension], strides[dimension] = span.size if span.count is None else emit(rewriter, span.count), stride
        if span.count is not None and span.count.terms:  # an empty slice must still start inside its source
            end = linear(size_of(rewriter, operand, dimension))
            starts[dimension] = minimum(rewriter, offsets[dimension], end)
    return extract_slice(rewriter, operand, Slice(starts, sizes, strides))


def write_block(rewriter: Rewriter, value: Value, destination: Value, map: AffineMap, block: Block) -> Operation:
    """Store a value of the block's shape, through a map whose results are loops or constants."""
    dims = [map.positions.index(axis) for axis in block.axes]
    return build_write(rewriter, value, destination, map.apply(block.starts(map.dims)), dims, block.in_bounds)
