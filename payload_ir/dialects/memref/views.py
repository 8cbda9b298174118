"""Checks on the ops that give another view of a buffer."""

from __future__ import annotations

from payload_ir.core.attributes import DYNAMIC, AffineMapAttr
from payload_ir.core.ir import Operation
from payload_ir.core.layouts import strided_layout
from payload_ir.core.types import INDEX, MemRefType, ShapedType, Type, element_of
from payload_ir.dialects.shape_checks import (
    invalid,
    is_rank_reduction,
    shape_text,
    types_agree,
    verify_expansion,
    verify_mixed,
    verify_reassociation,
    verify_slice,
)
from payload_ir.interfaces.buffer_types import (
    as_memref,
    collapsed_type,
    expanded_type,
    is_contiguous,
    is_row_major,
    metadata_types,
    space_of,
    transposed_type,
)
from payload_ir.interfaces.reshapes import reassociation_of
from payload_ir.interfaces.slices import Slice, dropped_dims, slice_type


def _verify_same_storage(op: Operation) -> None:
    source, result = op.operands[0].type, op.results[0].type
    if element_of(source) != element_of(result) or space_of(source) != space_of(result):
        raise invalid(op, f"cannot change the element type or the memory space between {source} and {result}")


def _verify_gives(op: Operation, expected: MemRefType) -> None:
    result = as_memref(op.result.type)
    if result != expected and not (is_row_major(result) and is_row_major(expected) and result.shape == expected.shape):
        raise invalid(op, f"gives {expected}, not {result}")


def layouts_agree(a: MemRefType, b: MemRefType) -> bool:
    """Whether no static stride or offset tells them apart."""
    ours, theirs = strided_layout(a), strided_layout(b)
    if ours is None or theirs is None:
        return a.layout == b.layout
    # The stride of a dimension of size 1 is never used.
    pairs = [
        (x, y) for x, y, *sizes in zip(ours.strides, theirs.strides, a.shape, b.shape, strict=True) if 1 not in sizes
    ]
    return all(x is None or y is None or x == y for x, y in [(ours.offset, theirs.offset), *pairs])


def verify_cast(op: Operation) -> None:
    _verify_same_storage(op)
    source, result = op.operands[0].type, op.result.type
    ranked = [type for type in (source, result) if isinstance(type, MemRefType)]
    if not ranked or not types_agree(source, result) or not layouts_agree(ranked[0], ranked[-1]):
        raise invalid(op, f"cannot turn {source} into {result}")


def verify_memory_space_cast(op: Operation) -> None:
    def without_space(type: Type) -> tuple[object, ...]:
        return element_of(type), *((type.shape, type.layout) if isinstance(type, MemRefType) else ())

    if without_space(op.operands[0].type) != without_space(op.result.type):
        raise invalid(op, "can change only the memory space")


def verify_subview(op: Operation) -> None:
    source, result = as_memref(op.operands[0].type), as_memref(op.result.type)
    _verify_same_storage(op)
    if strided_layout(source) is None:
        raise invalid(op, f"needs a strided buffer, not {source}")
    verify_slice(op, source)
    full = slice_type(source, Slice.of(op))
    if not is_rank_reduction(full.shape, result.shape):
        raise invalid(op, f"has the sizes {shape_text(full.shape)}, which do not give {result}")
    expected = slice_type(source, Slice.of(op), dropped_dims(op))
    if strided_layout(result) != strided_layout(expected):
        raise invalid(op, f"gives {expected}, not {result}")


def verify_expand_shape(op: Operation) -> None:
    source, result = as_memref(op.operands[0].type), as_memref(op.result.type)
    _verify_same_storage(op)
    verify_expansion(op)
    _verify_gives(op, expanded_type(source, reassociation_of(op), result.shape))


def verify_collapse_shape(op: Operation) -> None:
    source = as_memref(op.operands[0].type)
    _verify_same_storage(op)
    verify_reassociation(op, source, op.result.type)
    if is_contiguous(source, reassociation_of(op)) is False:
        raise invalid(op, f"joins dimensions of {source} that are not contiguous")
    _verify_gives(op, collapsed_type(source, reassociation_of(op)))


def verify_reinterpret_cast(op: Operation) -> None:
    result = as_memref(op.result.type)
    _verify_same_storage(op)
    layout = strided_layout(result)
    assert layout is not None
    for part, promised in (("offsets", (layout.offset,)), ("sizes", result.shape), ("strides", layout.strides)):
        verify_mixed(op, f"static_{part}", part, len(promised))
        given = op.integers(f"static_{part}")
        if any(wanted is not None and wanted != number for wanted, number in zip(promised, given, strict=True)):
            raise invalid(op, f"has {part} that differ from those of {result}")
        if part != "strides" and any(DYNAMIC < number < 0 for number in given):
            raise invalid(op, f"has negative {part}")


def verify_reshape(op: Operation) -> None:
    source, result, (rank,) = op.operands[0].type, op.result.type, op.operands[1].shaped.shape
    if element_of(source) != element_of(result):
        raise invalid(op, f"cannot change the element type between {source} and {result}")
    if not all(is_row_major(type) for type in (source, result) if isinstance(type, MemRefType)):
        raise invalid(op, "needs buffers with the identity layout")
    if isinstance(result, ShapedType) and rank != result.rank:
        raise invalid(op, f"needs a shape of {result.rank} numbers for {result}")


def verify_transpose(op: Operation) -> None:
    source, result = as_memref(op.operands[0].type), as_memref(op.result.type)
    permutation = op.attribute("permutation", AffineMapAttr).value
    if not permutation.is_permutation or permutation.dims != source.rank:
        raise invalid(op, f"needs a permutation of the dimensions of {source}")
    _verify_same_storage(op)
    expected = transposed_type(source, [position or 0 for position in permutation.positions])
    if result.shape != expected.shape or strided_layout(result) != expected.layout:
        raise invalid(op, f"gives {expected}, not {result}")


def verify_view(op: Operation) -> None:
    source, result = as_memref(op.operands[0].type), as_memref(op.result.type)
    if not is_row_major(source) or not is_row_major(result):
        raise invalid(op, "needs buffers with the identity layout")
    if source.memory_space != result.memory_space:
        raise invalid(op, "cannot change the memory space")
    if len(op.group("sizes")) != result.shape.count(None):
        raise invalid(op, f"needs a size for each `?` of {result}")


def verify_strided_metadata(op: Operation) -> None:
    expected = metadata_types(as_memref(op.operands[0].type))
    if [result.type for result in op.results] != expected:
        raise invalid(op, f"gives {expected[0]} and {len(expected) - 1} values of type {INDEX}")


def verify_distinct_objects(op: Operation) -> None:
    if not op.operands or [value.type for value in op.operands] != [value.type for value in op.results]:
        raise invalid(op, "needs at least one buffer, and gives results of the same types")
