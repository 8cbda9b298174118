"""Rectangular parts of tensors and buffers."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from attrs import field, frozen

from payload_ir.core.attributes import Attribute, StridedLayoutAttr
from payload_ir.core.ir import Operation, Value
from payload_ir.core.layouts import strided_layout
from payload_ir.core.types import MemRefType, ShapedType
from payload_ir.symbolic.indices import Index, merge_mixed, same_index, split_mixed, static_shape

_PARTS = ("offsets", "sizes", "strides")


def _indices(indices: Sequence[Index]) -> tuple[Index, ...]:
    return tuple(indices)


@frozen
class Slice:
    """An offset, a size and a stride for each dimension of the whole."""

    offsets: tuple[Index, ...] = field(converter=_indices)
    sizes: tuple[Index, ...] = field(converter=_indices)
    strides: tuple[Index, ...] = field(converter=_indices)

    @staticmethod
    def dense(offsets: Sequence[Index], sizes: Sequence[Index]) -> Slice:
        return Slice(offsets, sizes, [1] * len(sizes))

    @staticmethod
    def of(op: Operation) -> Slice:
        """Of an op whose record has a `subset`."""
        return Slice(*(merge_mixed(op.integers(f"static_{part}"), op.group(part)) for part in _PARTS))

    def same_as(self, other: Slice) -> bool:
        ours, theirs = (s.offsets + s.sizes + s.strides for s in (self, other))
        return len(ours) == len(theirs) and all(map(same_index, ours, theirs))

    def parts(self) -> tuple[dict[str, Sequence[Value]], dict[str, Attribute]]:
        """The operand groups and attributes that say this slice."""
        split = [split_mixed(indices) for indices in (self.offsets, self.sizes, self.strides)]
        named = list(zip(_PARTS, split, strict=True))
        return {part: values for part, (_, values) in named}, {f"static_{part}": static for part, (static, _) in named}


def is_insertion(op: Operation) -> bool:
    return op.definition.subset is not None and op.definition.subset.part is not None


def whole_of(op: Operation) -> Value:
    """The array that a slice op takes its part out of, or puts it into."""
    assert op.definition.subset is not None, f"{op.name} is no slice op"
    return op.operand(op.definition.subset.whole)


def part_of(op: Operation) -> Value:
    """The small side of a slice op."""
    assert op.definition.subset is not None, f"{op.name} is no slice op"
    return op.operand(op.definition.subset.part) if op.definition.subset.part else op.result


def dropped_dims(op: Operation) -> list[int]:
    """The dimensions of size 1 that a rank-reducing slice op leaves out of its small side."""
    small = part_of(op).shaped
    sizes = static_shape(Slice.of(op).sizes)
    if len(sizes) == small.rank:
        return []
    wanted: list[tuple[int | None, int | None]] = [(size, None) for size in small.shape]
    offered: list[tuple[int | None, int | None]] = [(size, None) for size in sizes]
    if isinstance(small, MemRefType):  # strides tell apart dimensions of size 1
        full, kept = strided_layout(slice_type(whole_of(op).shaped, Slice.of(op))), strided_layout(small)
        if full and kept:
            dropped = _skipped([*zip(sizes, full.strides, strict=True)], [*zip(small.shape, kept.strides, strict=True)])
            if len(dropped) == len(sizes) - small.rank:
                return dropped
    return _skipped(offered, wanted)


def _skipped(offered: Sequence[object], wanted: Sequence[object]) -> list[int]:
    skipped: list[int] = []
    for position, item in enumerate(offered):
        matched = position - len(skipped)
        if matched == len(wanted) or item != wanted[matched]:
            skipped.append(position)
    return skipped


def _product(a: Index | None, b: Index | None) -> int | None:
    if a == 0 or b == 0:
        return 0
    return a * b if isinstance(a, int) and isinstance(b, int) else None


def slice_type(whole: ShapedType, part: Slice, drop: Collection[int] = ()) -> ShapedType:
    kept = [position for position in range(whole.rank) if position not in drop]
    sizes = static_shape(part.sizes)
    shape = tuple(sizes[position] for position in kept)
    if not isinstance(whole, MemRefType):
        return whole.with_shape(shape)
    layout = strided_layout(whole)
    assert layout is not None, "only strided buffers can be sliced"
    offset = layout.offset
    for start, stride in zip(part.offsets, layout.strides, strict=True):
        step = _product(start, stride)
        offset = None if offset is None or step is None else offset + step
    strides = tuple(_product(part.strides[position], layout.strides[position]) for position in kept)
    return MemRefType(shape, whole.element, StridedLayoutAttr(strides, offset), whole.memory_space)
