"""Tensors that need no computing, sizes that need no tensor, and reshapes that a slice can do."""

from __future__ import annotations

import math

from payload_ir.analysis.bounds import known_multiple
from payload_ir.builders.boxes import BoxBuilder
from payload_ir.builders.reshapes import collapse_shape, expand_shape
from payload_ir.builders.slices import extract_slice
from payload_ir.builders.tensors import empty_tensor
from payload_ir.core.definition import Trait
from payload_ir.core.ir import Operation, Value
from payload_ir.core.linear import Linear
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import TensorType
from payload_ir.interfaces.boxes import extent_of
from payload_ir.interfaces.packing import PACKING_OPS, padding_of
from payload_ir.interfaces.padding import GENERATING_OPS, Pad
from payload_ir.interfaces.reshapes import reassociation_of, regroups_tensor
from payload_ir.interfaces.shapes import size_asked
from payload_ir.interfaces.slices import Slice, dropped_dims, is_insertion
from payload_ir.interfaces.views import shown_by, viewed
from payload_ir.rewrites.algebra.decompose import can_decompose, decompose
from payload_ir.rewrites.cleanup.canonicalize.data_movement import reshape_once, reshape_one_way
from payload_ir.rewrites.driver import Replacement
from payload_ir.rewrites.patterns.sets import pattern_set
from payload_ir.rewrites.patterns.unit_dimensions import can_be_sliced
from payload_ir.symbolic.constants import constant, splat_of
from payload_ir.symbolic.indices import as_value, emit, linear, static_shape

EMPTY = pattern_set("empty_tensors", "A slice, a reshape, a packing or a concatenation of empty tensors is empty.")
SIZES = pattern_set("sizes", "The size of an op's result is worked out from its operands.")
CONSTANTS = pattern_set("constants", "A generated or padded tensor that holds one constant becomes that constant.")
RESHAPES = pattern_set("reshapes", "Reshapes merge with each other, and those of dimensions of size 1 with a slice.")
SLICES_FIRST = pattern_set("slices_before_reshapes", "A slice of a reshape becomes a reshape of a slice.")
PADS = pattern_set("decompose_pads", "A pad becomes a fill and an insertion.")
CONCATS = pattern_set("decompose_concats", "A concatenation becomes insertions.")
ARITHMETIC = pattern_set("decompose_arithmetic", "Arithmetic on whole tensors becomes a `linalg.generic`.")
RESHAPES.on(regroups_tensor)(reshape_once)
RESHAPES.on(regroups_tensor)(reshape_one_way)


@PADS.on("tensor.pad")
@CONCATS.on("tensor.concat")
def spell_out(rewriter: Rewriter, op: Operation) -> None:
    decompose(rewriter, op)


@ARITHMETIC.on(lambda op: op.has(Trait.ELEMENTWISE))
def spell_out_arithmetic(rewriter: Rewriter, op: Operation) -> None:
    if can_decompose(op) and all(isinstance(result.type, TensorType) for result in op.results):
        decompose(rewriter, op)


def _is_empty(tensor: Value | None) -> bool:
    return tensor is not None and tensor.defined_by("tensor.empty") is not None


def _size(value: Value, dimension: int) -> Linear | None:
    """A size, if it can be told without asking `value` itself."""
    form = extent_of(value, dimension)
    return None if (value, dimension) in form.leaves() else form


@EMPTY.on("tensor.concat", lambda op: shown_by(op) is not None)
def stay_empty(rewriter: Rewriter, op: Operation) -> Replacement:
    sources = op.group("inputs") if op.name == "tensor.concat" else [viewed(op.results[0])]
    if not all(map(_is_empty, sources)) or not can_be_sliced(result := op.result):
        return None
    sizes = [size for dimension in range(result.shaped.rank) if (size := _size(result, dimension)) is not None]
    if len(sizes) < result.shaped.rank:
        return None
    return empty_tensor(rewriter, list(map(BoxBuilder(rewriter).index, sizes)), result.shaped.element)


@EMPTY.on(*PACKING_OPS)
def pack_nothing(rewriter: Rewriter, op: Operation) -> Replacement:
    is_padded = op.name == "linalg.pack" and padding_of(op) is not None
    return op.operand("dest") if _is_empty(op.operand("source")) and not is_padded else None


@SIZES.on(lambda op: op.has(Trait.SIZE_QUERY))
def work_out_a_size(rewriter: Rewriter, op: Operation) -> Replacement:
    asked = size_asked(op.result)
    size = asked and _size(*asked)
    return None if size is None else as_value(rewriter, BoxBuilder(rewriter).index(size))


@CONSTANTS.on(*GENERATING_OPS)
def be_the_one_constant(rewriter: Rewriter, op: Operation) -> Replacement:
    elements = [splat_of(value) for value in op.body.terminator.operands]
    if op.name == "tensor.pad":
        elements.append(splat_of(Pad(op).source))
    is_plain = all(inner.has(Trait.CONSTANT) for inner in op.body.without_terminator())
    if elements[0] is None or len(set(map(str, elements))) > 1 or not is_plain or not op.result.shaped.is_static:
        return None
    return constant(rewriter, elements[0], op.result.type)


def _unit_dimensions(reshape: Operation, expanded: Value) -> list[int] | None:
    """The dimensions of size 1 that a reshape adds or drops, if it does nothing else."""
    shape, groups = expanded.shaped.shape, reassociation_of(reshape)
    kept = [[at for at in group if shape[at] != 1] or [group[-1]] for group in groups]
    return None if any(len(run) > 1 for run in kept) else [at for at in range(len(shape)) if [at] not in kept]


@RESHAPES.on("tensor.collapse_shape")
def slice_without_unit_dimensions(rewriter: Rewriter, op: Operation) -> Replacement:
    source = op.operand("src")
    part = source.defined_by("tensor.extract_slice")
    if part is None or dropped_dims(part) or (dropped := _unit_dimensions(op, source)) is None:
        return None
    return extract_slice(rewriter, part.operand("source"), Slice.of(part), dropped)


@RESHAPES.on("tensor.expand_shape")
def slice_with_unit_dimensions(rewriter: Rewriter, op: Operation) -> Replacement:
    part = op.operand("src").defined_by("tensor.extract_slice")
    if part and static_shape(Slice.of(part).sizes) == op.result.shaped.shape and _unit_dimensions(op, op.result):
        return extract_slice(rewriter, part.operand("source"), Slice.of(part))
    return None


@RESHAPES.on(is_insertion)
def insert_without_a_reshape(rewriter: Rewriter, op: Operation) -> None:
    tile, sizes = op.operand("source"), static_shape(Slice.of(op).sizes)
    if (reshape := tile.op) is not None and regroups_tensor(reshape):
        source = reshape.operand("src")
        expanded = max(source, tile, key=lambda value: value.shaped.rank)
        if expanded.shaped.shape == sizes and _unit_dimensions(reshape, expanded) is not None:
            rewriter.set_operands(op, {"source": [source]})


def _run_of(offsets: list[Linear], sizes: list[int], shape: list[int]) -> tuple[Linear, int] | None:
    """The offset and length of a box of `shape` in row-major order, if it is one run."""
    first = next((at for at, size in enumerate(sizes) if size != 1), len(sizes))
    if sizes[first + 1 :] != shape[first + 1 :]:
        return None
    return sum((offset * math.prod(shape[at + 1 :]) for at, offset in enumerate(offsets)), Linear()), math.prod(sizes)


@SLICES_FIRST.on("tensor.extract_slice")
def slice_before_expanding(rewriter: Rewriter, op: Operation) -> Replacement:
    reshape, part = op.operand("source").defined_by("tensor.expand_shape"), Slice.of(op)
    if reshape is None or not _is_plain_box(op):
        return None
    groups, shape, sizes = reassociation_of(reshape), reshape.result.shaped.static_shape, op.result.shaped.static_shape
    runs = [
        _run_of([linear(part.offsets[d]) for d in group], [sizes[d] for d in group], [shape[d] for d in group])
        for group in groups
    ]
    if not groups or None in runs:
        return None
    offsets, lengths = zip(*filter(None, runs), strict=True)
    smaller = Slice.dense([emit(rewriter, offset) for offset in offsets], lengths)
    return expand_shape(rewriter, extract_slice(rewriter, reshape.operand("src"), smaller), groups, sizes)


def _is_plain_box(op: Operation) -> bool:
    are_static = op.operand("source").shaped.is_static and op.result.shaped.is_static and op.result.shaped.count > 0
    return are_static and not dropped_dims(op) and set(Slice.of(op).strides) <= {1}


def _box_of(offset: Linear, length: int, shape: list[int]) -> list[tuple[Linear, int]] | None:
    """The offset and size in each dimension of `shape`, if a run in row-major order is certain to be a box."""
    spans = []
    for extent in shape[:0:-1]:
        size, multiple = min(length, extent), known_multiple(offset)
        if offset.terms:
            fits = multiple % size == 0 and extent % size == 0
        else:
            fits = offset.constant % extent + size <= extent
        if not fits or length % size:
            return None
        spans.append((offset % extent, size))
        offset, length = offset // extent, length // size
    return [(offset, length), *reversed(spans)]


@SLICES_FIRST.on("tensor.extract_slice")
def slice_before_collapsing(rewriter: Rewriter, op: Operation) -> Replacement:
    reshape, part = op.operand("source").defined_by("tensor.collapse_shape"), Slice.of(op)
    if reshape is None or not _is_plain_box(op):
        return None
    source, groups = reshape.operand("src"), reassociation_of(reshape)
    boxes = [
        _box_of(linear(offset), length, [source.shaped.static_shape[d] for d in group])
        for offset, length, group in zip(part.offsets, op.result.shaped.static_shape, groups, strict=True)
    ]
    if not groups or None in boxes:
        return None
    offsets, sizes = zip(*(span for box in filter(None, boxes) for span in box), strict=True)
    smaller = Slice.dense([emit(rewriter, offset) for offset in offsets], sizes)
    return collapse_shape(rewriter, extract_slice(rewriter, source, smaller), groups)
