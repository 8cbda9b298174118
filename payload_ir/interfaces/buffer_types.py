"""The types of views of buffers, and which buffer types convert to which."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

from attrs import evolve

from payload_ir.core.attributes import AffineMapAttr, Attribute, StridedLayoutAttr
from payload_ir.core.layouts import row_major_strides, strided_layout
from payload_ir.core.types import INDEX, MemRefType, Shape, Type, UnrankedMemRefType
from payload_ir.interfaces.reshapes import Groups, collapsed_shape


def as_memref(type: Type) -> MemRefType:
    assert isinstance(type, MemRefType), type
    return type


def space_of(type: Type) -> Attribute | None:
    assert isinstance(type, MemRefType | UnrankedMemRefType), type
    return type.memory_space


def is_row_major(type: Type) -> bool:
    """Whether it is a ranked buffer with the identity layout, written or not."""
    if not isinstance(type, MemRefType):
        return False
    if isinstance(type.layout, StridedLayoutAttr):  # upstream asks whether its map is the identity
        return type.layout == StridedLayoutAttr((1,))
    return type.layout is None or (isinstance(type.layout, AffineMapAttr) and type.layout.value.is_identity)


def with_any_strides(type: MemRefType) -> MemRefType:
    return evolve(type, layout=StridedLayoutAttr((None,) * type.rank, None))


def _times(a: int | None, b: int | None) -> int | None:
    return 0 if a == 0 or b == 0 else None if a is None or b is None else a * b


def _layout(type: MemRefType) -> StridedLayoutAttr:
    layout = strided_layout(type)
    assert layout is not None, "only strided buffers can be reshaped"
    return layout


def expanded_type(source: MemRefType, groups: Groups, shape: Shape) -> MemRefType:
    if is_row_major(source):
        return evolve(source, shape=shape, layout=None)
    layout = _layout(source)
    strides: list[int | None] = [1] * len(shape)
    for group, stride in zip(groups, layout.strides, strict=True):
        for dimension in reversed(group):
            strides[dimension] = stride
            stride = _times(stride, shape[dimension])
    return evolve(source, shape=shape, layout=StridedLayoutAttr(tuple(strides), layout.offset))


def collapsed_type(source: MemRefType, groups: Groups) -> MemRefType:
    """The type of the view, given that each group is contiguous."""
    shape = collapsed_shape(source.shape, groups)
    if is_row_major(source):
        return evolve(source, shape=shape, layout=None)
    layout = _layout(source)
    strides = []
    for group in groups:
        last = next((d for d in reversed(group) if source.shape[d] != 1), group[0])
        # A dynamic size may turn out to be 1, and then an outer dimension gives the stride.
        strides.append(layout.strides[last] if source.shape[last] is not None or last == group[0] else None)
    return evolve(source, shape=shape, layout=StridedLayoutAttr(tuple(strides), layout.offset))


def is_contiguous(source: MemRefType, groups: Groups) -> bool | None:
    """Whether each group's dimensions lie evenly spaced, as one; None if that depends on run-time values."""
    if is_row_major(source):
        return True
    strides = _layout(source).strides
    verdict: bool | None = True
    for group in groups:
        for outer, inner in pairwise(d for d in group if source.shape[d] != 1):
            spanned = _times(strides[inner], source.shape[inner])
            if spanned is None or strides[outer] is None:
                verdict = None
            elif spanned != strides[outer]:
                return False
    return verdict


def always_fits(source: MemRefType, target: MemRefType) -> bool:
    """Whether every buffer of type `source` has the layout and the memory space that `target` promises."""
    if source.memory_space != target.memory_space:
        return False
    if is_row_major(source) and is_row_major(target):
        return True
    ours, theirs = strided_layout(source), strided_layout(target)
    if ours is None or theirs is None:
        return source.layout == target.layout
    pairs = zip((ours.offset, *ours.strides), (theirs.offset, *theirs.strides), strict=True)
    if is_row_major(target):  # its unknown strides are not free: they follow from its sizes
        return all(wanted is not None and given == wanted for given, wanted in pairs)
    return all(wanted is None or given == wanted for given, wanted in pairs)


def transposed_type(source: MemRefType, order: Sequence[int]) -> MemRefType:
    layout = _layout(source)
    strides = tuple(layout.strides[dimension] for dimension in order)
    shape = tuple(source.shape[dimension] for dimension in order)
    return evolve(source, shape=shape, layout=StridedLayoutAttr(strides, layout.offset))


def metadata_types(source: MemRefType) -> list[Type]:
    """The results of `memref.extract_strided_metadata`: the base, the offset, the sizes and the strides."""
    return [MemRefType((), source.element, None, source.memory_space), *[INDEX] * (1 + 2 * source.rank)]


def fits(source: Type, target: Type) -> bool:
    """`always_fits`, for buffers of known or unknown rank."""
    if isinstance(source, MemRefType) and isinstance(target, MemRefType):
        return always_fits(source, target)
    return space_of(source) == space_of(target)


def only_loosens(source: Type, target: Type) -> bool:
    """Whether a cast between these buffer types promises nothing new."""
    if not isinstance(source, MemRefType) or not fits(source, target):
        return False
    return not isinstance(target, MemRefType) or all(
        b in (a, None) for a, b in zip(source.shape, target.shape, strict=True)
    )


def accepts_row_major(type: Type) -> bool:
    """Whether a row-major array of any fitting shape has the strides that the type promises."""
    layout = strided_layout(type) if isinstance(type, MemRefType) and type.layout is not None else None
    if layout is None or not isinstance(type, MemRefType):
        return True
    pairs = zip(layout.strides, row_major_strides(type.shape), strict=True)
    return all(promised in (None, stride) for promised, stride in pairs)
