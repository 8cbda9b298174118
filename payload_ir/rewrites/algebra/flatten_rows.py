"""One loop for the last few of an elementwise op, such as a row's pixels and their three channels.

Slices and pads move behind the reshapes, so that the ops of a pipeline still read each other's rows directly.
"""

from __future__ import annotations

import math

from payload_ir.builders.boxes import BoxBuilder
from payload_ir.builders.padding import build_pad, uniform_padding
from payload_ir.builders.reshapes import collapse_shape, expand_shape
from payload_ir.builders.sizes import sizes_of
from payload_ir.builders.structured import build_generic, clone_body, copy_labels
from payload_ir.builders.tensors import cast
from payload_ir.core.affine import AffineMap
from payload_ir.core.definition import Indexing
from payload_ir.core.dominance import dominates
from payload_ir.core.ir import Operation, Value
from payload_ir.core.rewriter import Rewriter
from payload_ir.interfaces.boxes import Span, Subarray, is_blank_tensor, whole_box
from payload_ir.interfaces.padding import Pad
from payload_ir.interfaces.reshapes import Groups, collapsed_shape, reassociation_of
from payload_ir.interfaces.structured import Structured
from payload_ir.rewrites.algebra.generalize import structured_view
from payload_ir.rewrites.fusion.motion import erase_unused
from payload_ir.rewrites.replacing import replace_with_cast
from payload_ir.support.errors import Refusal
from payload_ir.symbolic.indices import emit, linear, static_shape


def has_flat_rows(view: Structured, count: int) -> bool:
    """Whether `flatten_rows` takes it."""
    alike = all(map.is_identity for map in (*view.init_maps, *(map for map in view.input_maps if map.results)))
    is_plain = alike and bool(view.op.results) and not any(view.reductions) and not view.index_ops()
    return is_plain and 1 < count <= view.rank and all(view.static_extents[1 - count :])


def flatten_rows(rewriter: Rewriter, op: Operation, count: int) -> None:
    view = structured_view(op, "flatten the last loops of", on_tensors=True)
    if not has_flat_rows(view, count):
        remedy = "it must index all operands by its loops in order, read no counter, and have static inner sizes"
        raise Refusal(f"the last {count} loops of `{op.name}` cannot be flattened", op.location, help=remedy)
    first, inputs = view.rank - count, len(view.inputs)
    groups = [*((loop,) for loop in range(first)), tuple(range(first, view.rank))]
    inner = view.static_extents[first + 1 :]
    with rewriter.before(op):
        operands = [
            _merged(rewriter, op, position, groups) if map.results else op.operands[position]
            for position, map in enumerate(view.maps)
        ]
        maps = tuple(AffineMap.projection(first + 1, range(first + 1) if map.results else ()) for map in view.maps)
        indexing = Indexing(maps, (False,) * (first + 1))
        flat = build_generic(
            rewriter, operands[:inputs], operands[inputs:], indexing, lambda at: clone_body(rewriter, op, at)
        )
        results = []
        for result, init in zip(flat.results, view.inits, strict=True):
            sizes = [*sizes_of(rewriter, init)[: first + 1], *filter(None, inner)]
            type = result.shaped.with_shape(collapsed_shape(static_shape(sizes), groups))
            results.append(expand_shape(rewriter, cast(rewriter, result, type), groups, sizes))
    copy_labels(rewriter, op, flat)
    sources = [operand.op for operand in op.operands]
    replace_with_cast(rewriter, op, results, [flat])
    erase_unused(rewriter, sources)


def _merged(rewriter: Rewriter, op: Operation, position: int, groups: Groups) -> Value:
    """One operand, with those dimensions merged."""
    if pad := Subarray.behind(op.operands[position]).root.defined_by("tensor.pad"):
        _flatten_pad(rewriter, Pad(pad), groups)
    part, first = Subarray.behind(op.operands[position]), len(groups) - 1
    root, builder = part.root, BoxBuilder(rewriter)
    if part.dropped or part.box[first].stride != 1 or part.box[first + 1 :] != whole_box(root)[first + 1 :]:
        return collapse_shape(rewriter, op.operands[position], groups)
    pixel = math.prod(span.size for span in part.box[first + 1 :])
    box = (*part.box[:first], Span(part.box[first].offset * pixel, part.box[first].size * pixel))
    if is_blank_tensor(root.op):
        return builder.empty(root, box)
    return builder.extract(_collapsed_once(rewriter, root, groups, op), box)


def _collapsed_once(rewriter: Rewriter, tensor: Value, groups: Groups, reader: Operation) -> Value:
    """One reshape serves all slices of a tensor, and none is needed of what was flat before."""
    wanted = [tuple(group) for group in groups]
    if (expand := tensor.defined_by("tensor.expand_shape")) and reassociation_of(expand) == wanted:
        return expand.operand("src")
    for user in tensor.users:
        if user.name == "tensor.collapse_shape" and reassociation_of(user) == wanted and dominates(user.result, reader):
            return user.result
    with rewriter.after_definition(tensor):
        return collapse_shape(rewriter, tensor, groups)


def _flatten_pad(rewriter: Rewriter, pad: Pad, groups: Groups) -> None:
    """If it adds whole pixels of one value."""
    op, first, shape = pad.op, len(groups) - 1, pad.op.result.shaped.shape
    if len(shape) != groups[-1][-1] + 1 or not all(shape) or not pad.source.shaped.is_static:
        return
    if pad.uniform_value is None or any(amount != 0 for amount in (*pad.low[first + 1 :], *pad.high[first + 1 :])):
        return
    sizes = op.result.shaped.static_shape
    with rewriter.before(op):
        pixel, padding = math.prod(sizes[first + 1 :]), uniform_padding(rewriter, pad)
        assert padding is not None
        low, high = ([*side[:first], emit(rewriter, linear(side[first]) * pixel)] for side in (pad.low, pad.high))
        source = _collapsed_once(rewriter, pad.source, groups, op)
        flat = build_pad(rewriter, source, low, high, padding, collapsed_shape(sizes, groups))
        whole = expand_shape(rewriter, flat.result, groups, sizes)
    unused = pad.source.op
    replace_with_cast(rewriter, op, [whole], [flat])
    erase_unused(rewriter, [unused])
