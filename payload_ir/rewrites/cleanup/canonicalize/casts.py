"""Rules that make types more static: constants go into them, and casts that only forget sizes are looked through."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from payload_ir.builders.tensors import cast
from payload_ir.core.ir import Operation, Value
from payload_ir.core.layouts import strided_layout
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import MemRefType, ShapedType, TensorType, Type
from payload_ir.interfaces.buffer_types import only_loosens
from payload_ir.interfaces.padding import Pad, padded_shape
from payload_ir.interfaces.reshapes import collapsed_shape, reassociation_of
from payload_ir.interfaces.slices import Slice, dropped_dims, is_insertion, slice_type
from payload_ir.interfaces.structured import is_structured
from payload_ir.rewrites.cleanup.canonicalize.rules import edit_if_valid, rule
from payload_ir.rewrites.driver import Replacement
from payload_ir.symbolic.constants import integer_of
from payload_ir.symbolic.indices import Index, split_mixed, static_shape

_CASTS = ("tensor.cast", "memref.cast")
_ANY_SHAPE_WILL_DO = (
    "tensor.extract", "tensor.insert", "linalg.pack", "linalg.unpack", "linalg.softmax", "vector.transfer_read",
    "vector.transfer_write", "memref.load", "memref.store", "memref.copy", "memref.dealloc",
)  # fmt: skip


def _is_at_least_as_static(tight: Type, loose: Type) -> bool:
    if isinstance(tight, TensorType) and isinstance(loose, TensorType):
        pairs = zip(tight.shape, loose.shape, strict=True)
        return tight.encoding == loose.encoding and all(size in (None, known) for known, size in pairs)
    return isinstance(tight, MemRefType) and isinstance(loose, MemRefType) and only_loosens(tight, loose)


def tighter_source(value: Value) -> Value | None:
    """What `value` is a cast of, if the cast only forgets sizes or strides."""
    op = value.defined_by(*_CASTS)
    return op.operands[0] if op and _is_at_least_as_static(op.operands[0].type, value.type) else None


def _retype(rewriter: Rewriter, result: Value, type: Type) -> None:
    """Its users see the old type, through a cast."""
    old, uses = result.type, list(result.uses)
    if old != type:
        rewriter.set_type(result, type)
        with rewriter.after_definition(result):
            loose = cast(rewriter, result, old)
        for use in uses:
            rewriter.set_operand(use.op, use.position, loose)


def _is_masked(op: Operation) -> bool:
    return op.parent is not None and op.parent.name == "vector.mask"


@rule(is_structured, *_ANY_SHAPE_WILL_DO)
def look_through_casts(rewriter: Rewriter, op: Operation) -> None:
    sources = [tighter_source(operand) or operand for operand in op.operands]

    def edit(rewriter: Rewriter) -> None:
        rewriter.set_operands(op, sources)
        for result, destination in zip(op.results, op.destinations, strict=False):
            _retype(rewriter, result, destination.type)

    if tuple(sources) != op.operands and not _is_masked(op):
        edit_if_valid(rewriter, op, edit)


@rule(*_CASTS)
def cast_once(rewriter: Rewriter, op: Operation) -> None:
    inner = op.operands[0].defined_by(op.name)
    if inner is not None:
        types = inner.operands[0].type, op.result.type
        if not isinstance(inner.result.type, ShapedType) or any(
            _is_at_least_as_static(t, inner.result.type) for t in types
        ):
            edit_if_valid(rewriter, op, lambda rewriter: rewriter.set_operand(op, 0, inner.operands[0]))


def _known(indices: Sequence[Index], least: int = 0) -> list[Index]:
    """With constants as numbers. One that the verifier would refuse stays an operand."""
    return [number if (number := integer_of(index)) is not None and number >= least else index for index in indices]


@rule("tensor.empty", "tensor.generate", "memref.alloc", "memref.alloca")
def put_constant_sizes_in_the_type(rewriter: Rewriter, op: Operation) -> None:
    type, given = op.result.shaped, iter(op.operands)
    sizes = _known([next(given) if size is None else size for size in type.shape])
    if static_shape(sizes) != type.shape and getattr(type, "layout", None) is None:
        dynamic = split_mixed(sizes)[1]
        rewriter.set_operands(op, {"dynamicSizes": dynamic} if op.definition.segmented else dynamic)
        _retype(rewriter, op.result, type.with_shape(static_shape(sizes)))


def _set_slice(rewriter: Rewriter, op: Operation, part: Slice, **operands: Value) -> None:
    groups, attributes = part.parts()
    rewriter.set_operands(op, {**groups, **operands})
    for name, attribute in attributes.items():
        rewriter.set_attribute(op, name, attribute)


def _known_slice(part: Slice) -> Slice:
    return Slice(_known(part.offsets), _known(part.sizes), _known(part.strides, least=1))


@rule("tensor.extract_slice", "memref.subview")
def make_a_slice_static(rewriter: Rewriter, op: Operation) -> None:
    given = Slice.of(op)
    part, source = _known_slice(given), tighter_source(op.operands[0]) or op.operands[0]
    if part == given and source is op.operands[0]:
        return
    if isinstance(source.type, MemRefType) and strided_layout(source.type) is None:
        return
    type = slice_type(source.shaped, part, dropped_dims(op))

    def edit(rewriter: Rewriter) -> None:
        _set_slice(rewriter, op, part, source=source)
        _retype(rewriter, op.result, type)

    if _is_at_least_as_static(type, op.result.type):
        edit_if_valid(rewriter, op, edit)


@rule(is_insertion)
def make_an_insertion_static(rewriter: Rewriter, op: Operation) -> None:
    (tile, whole), part, dropped = op.operands[:2], _known_slice(Slice.of(op)), dropped_dims(op)
    tight, sizes = tighter_source(tile) or tile, list(part.sizes)
    kept = [position for position in range(len(sizes)) if position not in dropped]
    for position, size in zip(kept, tight.shaped.shape, strict=True):
        sizes[position] = sizes[position] if size is None else size
    part = Slice(part.offsets, sizes, part.strides)
    dest = (tighter_source(whole) if op.results else None) or whole
    if part == Slice.of(op) and tight is tile and dest is whole:
        return

    def edit(rewriter: Rewriter) -> None:
        with rewriter.before(op if op.results else op.parent or op):
            source = cast(rewriter, tight, tight.shaped.with_shape(static_shape([sizes[i] for i in kept])))
        _set_slice(rewriter, op, part, source=source, dest=dest)
        for result in op.results:
            _retype(rewriter, result, dest.type)

    edit_if_valid(rewriter, op, edit)


@rule("tensor.pad")
def make_padding_static(rewriter: Rewriter, op: Operation) -> None:
    pad = Pad(op)
    source, low, high = tighter_source(pad.source) or pad.source, _known(pad.low), _known(pad.high)
    pairs = zip(op.result.shaped.shape, padded_shape(source.shaped.shape, low, high), strict=True)
    shape = [worked_out if declared is None else declared for declared, worked_out in pairs]

    def edit(rewriter: Rewriter) -> None:
        for name, amounts in (("low", low), ("high", high)):
            static, dynamic = split_mixed(amounts)
            rewriter.set_attribute(op, f"static_{name}", static)
            rewriter.set_operands(op, {"source": source, name: dynamic})
        _retype(rewriter, op.result, op.result.shaped.with_shape(shape))

    if (source, low, high) != (pad.source, pad.low, pad.high):
        edit_if_valid(rewriter, op, edit)


@rule("tensor.collapse_shape")
def collapse_the_tighter_source(rewriter: Rewriter, op: Operation) -> None:
    def edit(source: Value, rewriter: Rewriter) -> None:
        rewriter.set_operand(op, 0, source)
        _retype(
            rewriter, op.result, source.shaped.with_shape(collapsed_shape(source.shaped.shape, reassociation_of(op)))
        )

    if source := tighter_source(op.operands[0]):
        edit_if_valid(rewriter, op, partial(edit, source))


@rule("tensor.cast")
def make_the_empty_tensor_as_cast(rewriter: Rewriter, op: Operation) -> Replacement:
    empty, type = op.operands[0].defined_by("tensor.empty"), op.result.type
    if empty is None or not _is_at_least_as_static(type, empty.result.type):
        return None
    dynamic = [size for size, old in zip(op.result.shaped.shape, empty.result.shaped.shape, strict=True) if old is None]
    return rewriter.value(
        empty.name, [v for v, size in zip(empty.operands, dynamic, strict=True) if size is None], type
    )
