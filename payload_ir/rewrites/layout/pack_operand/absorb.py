"""Folding the cheap producers of a copy into it, so that the data moves once."""

from __future__ import annotations

from payload_ir.analysis.effects import is_pure
from payload_ir.analysis.widenings import widening_of
from payload_ir.builders.boxes import BoxBuilder
from payload_ir.builders.padding import uniform_padding
from payload_ir.builders.slices import extract_slice, insert_slice
from payload_ir.builders.structured import build_fill
from payload_ir.core.ir import Operation, Use, Value
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import TensorType
from payload_ir.interfaces.boxes import Span, Subarray, form_of, shows_subarray, whole_box
from payload_ir.interfaces.padding import Pad
from payload_ir.interfaces.structured import Structured, is_structured
from payload_ir.rewrites.fusion.fuse_elementwise import fuse_elementwise
from payload_ir.rewrites.fusion.motion import erase_unused
from payload_ir.rewrites.tiling import tiler_of

_MOST_OPS = 3  # a cast, a shift and a scale: more would cost more than the copy that it saves


def absorb_producers(rewriter: Rewriter, copy: Operation) -> list[Operation]:
    """Returns the ops that now do the copying: a fill for each pad, and the copy itself."""
    fills: list[Operation] = []
    settled: set[Operation | None] = set()
    while True:
        inputs = enumerate(Structured(copy).inputs)
        position = next((at for at, value in inputs if value.op not in settled and _is_absorbed(copy, value)), None)
        if position is None:
            return [*fills, copy]
        tile = _compute_operand(rewriter, copy, position)
        if tile.name == "tensor.pad":
            fills.append(_absorb_pad(rewriter, Pad(tile), copy))
        else:
            (use, *_) = copy.result.uses
            sources = [operand.op for operand in tile.operands]
            fuse_elementwise(rewriter, [tile, copy])
            erase_unused(rewriter, sources)
            settled.add(tile)
            copy = _op_behind(use)


def _op_behind(use: Use) -> Operation:
    assert use.value.op is not None
    return use.value.op


def _is_absorbed(copy: Operation, value: Value) -> bool:
    if not isinstance(value.type, TensorType):
        return False
    subarray = Subarray.behind(value)
    producer = subarray.root.op
    if producer is None or subarray.dropped or any(span.stride != 1 for span in subarray.box) or not is_pure(producer):
        return False
    if producer.name == "tensor.pad":
        view = Structured(copy)
        only_moves = len(view.inputs) == 1 and view.maps[0].is_permutation and view.yielded[0] is view.argument(0)
        return only_moves and Pad(producer).uniform_value is not None
    tiler = tiler_of(producer)
    if not is_structured(producer) or len(producer.results) != 1 or tiler is None or not tiler.overwrites(0):
        return False
    view, body = Structured(producer), producer.body.without_terminator()
    return (
        view.init_maps[0].is_permutation
        and all(map.is_projected_permutation(allow_zeros=True) for map in view.input_maps)
        and (len(body) <= _MOST_OPS or widening_of(producer.result) is not None)
        and all(op.name.startswith("arith.") for op in body)
        and (not body or _has_one_reader(value))
    )


def _has_one_reader(value: Value) -> bool:
    while len(value.users) == 1 and value.op is not None and shows_subarray(value.op):
        value = value.op.operand("source")
    return len(value.users) == 1


def _compute_operand(rewriter: Rewriter, copy: Operation, position: int) -> Operation:
    """Compute an operand of the copy right before it, as a tile of its producer."""
    old = copy.operands[position]
    subarray = Subarray.behind(old)
    tiler = tiler_of(subarray.root.op) if subarray.root.op else None
    assert tiler is not None
    with rewriter.before(copy):
        tile = tiler.build(BoxBuilder(rewriter), tiler.domain_for(0, subarray.box), {})
    rewriter.set_operand(copy, position, tile.values[0])
    erase_unused(rewriter, [old.op], {tiler.op: tile.op})
    return tile.op


def _absorb_pad(rewriter: Rewriter, pad: Pad, copy: Operation) -> Operation:
    """Fill the copy's destination with the padding, and copy only the source, into its middle."""
    (destination,) = copy.destinations
    interior = [Span(form_of(low), span.size) for low, span in zip(pad.low, whole_box(pad.source), strict=True)]
    box = tuple(
        interior[dimension] for dimension in map(Structured(copy).maps[0].positions.index, range(len(interior)))
    )
    uses = set(copy.result.uses)
    with rewriter.before(copy):
        padding = uniform_padding(rewriter, pad)
        assert padding is not None
        fill = build_fill(rewriter, padding, destination)
        part = BoxBuilder(rewriter).slice(box)
        middle = extract_slice(rewriter, fill.result, part)
    rewriter.set_operands(copy, [pad.source, middle])
    rewriter.set_type(copy.result, middle.type)
    with rewriter.after(copy):
        rewriter.replace_uses(copy.result, insert_slice(rewriter, copy.result, fill.result, part), uses.__contains__)
    erase_unused(rewriter, [pad.op], {pad.op: fill})
    return fill
