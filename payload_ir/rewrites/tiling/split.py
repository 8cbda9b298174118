"""Cuts an op into consecutive parts along one of its loops."""

from __future__ import annotations

from collections.abc import Sequence

from payload_ir.analysis.bounds import is_nonnegative
from payload_ir.analysis.dependences import mark_operands_apart
from payload_ir.builders.boxes import BoxBuilder
from payload_ir.builders.slices import insert_slice
from payload_ir.builders.tensors import cast
from payload_ir.core.dominance import dominates
from payload_ir.core.ir import Operation, Value
from payload_ir.core.linear import Linear
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import INDEX
from payload_ir.interfaces.boxes import ZERO, Span, form_of, shape_of, whole_box
from payload_ir.rewrites.reordering import allow_reordering
from payload_ir.rewrites.replacing import replace_with_cast
from payload_ir.rewrites.tiling import tiler_of
from payload_ir.support.errors import Refusal
from payload_ir.symbolic.indices import Index


def split(rewriter: Rewriter, op: Operation, dimension: int, sizes: Sequence[Index]) -> list[Operation]:
    """A part of each size, as far as the loop reaches, and one for the rest. Parts known to be empty are left out."""
    tiler = tiler_of(op)
    if tiler is None:
        raise Refusal(f"`{op.name}` cannot be split", op.location, help="split a linalg op or a `tensor.pad`")
    whole = tiler.domain()
    if not 0 <= dimension < len(whole):
        raise tiler.refuse(f"has {len(whole)} loops, so it has no loop {dimension}")
    for size in sizes:
        if isinstance(size, int) and size < 0:
            raise tiler.refuse(f"cannot have a part of size {size}")
        if isinstance(size, Value) and (size.type != INDEX or not dominates(size, op)):
            raise tiler.refuse("needs each size to be an `index` that is computed before it")
    mark_operands_apart(rewriter, op)
    tiler.check_loops([dimension], (), parallel=False)
    tiler.check_strides()
    allow_reordering(rewriter, op, [dimension], ())
    with rewriter.before(op):
        builder = BoxBuilder(rewriter)
        spans = _spans(builder, whole[dimension].size, sizes)
        if len(spans) < 2:
            return [op]
        results = list(op.destinations if op.results else ()) or [builder.empty(r, whole_box(r)) for r in op.results]
        parts = []
        for span in spans:
            domain = (*whole[:dimension], span, *whole[dimension + 1 :])
            boxes = [tiler.result_box(number, domain) for number in range(len(results))]
            positions = map(tiler.destination_position, range(len(results)))
            updated = zip(positions, results, boxes, strict=True)
            part = tiler.build(
                builder, domain, {at: builder.extract(v, box) for at, v, box in updated if at is not None}
            )
            parts.append(part.op)
            for number, (value, box) in enumerate(zip(part.values, boxes, strict=True)):
                value = cast(rewriter, value, value.shaped.with_shape(shape_of(box)))
                results[number] = insert_slice(rewriter, value, results[number], builder.slice(box))
    replace_with_cast(rewriter, op, results, parts)
    return parts


def _spans(builder: BoxBuilder, extent: Linear, sizes: Sequence[Index]) -> list[Span]:
    spans, start = [], ZERO
    for size in map(form_of, sizes):
        size = builder.minimum(size if is_nonnegative(size) else builder.maximum(size, ZERO), extent - start)
        spans.append(Span(start, size))
        start += size
    return [span for span in (*spans, Span.between(start, extent)) if span.size != 0]
