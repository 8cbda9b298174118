"""Slices as symbolic sums, so that they can be composed and compared before any op is made.

The sums count in SSA values, and in `(value, dimension)` pairs for the run-time sizes of tensors and buffers.
"""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterable

from attrs import frozen

from payload_ir.core.ir import Operation, Value
from payload_ir.core.linear import Linear
from payload_ir.core.memory import Lifetime, Shows
from payload_ir.core.types import Shape, ShapedType
from payload_ir.interfaces.shapes import size_asked, size_from_operands, trace_size
from payload_ir.interfaces.slices import Slice, dropped_dims
from payload_ir.interfaces.views import shown_by, viewed
from payload_ir.symbolic.indices import Index, linear

ZERO, ONE = Linear(0), Linear(1)
_NESTED_SIZES = 8  # how many sizes computed from other sizes are seen through


@frozen
class Span:
    """`size` positions, `stride` apart, from `offset` on."""

    offset: Linear
    size: Linear
    stride: Linear = ONE

    @staticmethod
    def between(start: Linear, end: Linear) -> Span:
        return Span(start, end - start)

    @property
    def end(self) -> Linear:
        """One past the last position, if the stride is positive."""
        return self.offset + (self.size - 1) * self.stride + 1

    @property
    def forms(self) -> tuple[Linear, Linear, Linear]:
        return self.offset, self.size, self.stride

    def part(self, inner: Span) -> Span:
        """The positions that `inner` picks out of these."""
        return Span(self.offset + inner.offset * self.stride, inner.size, self.stride * inner.stride)

    def within(self, outer: Span) -> Span:
        """The inverse of `outer.part`, for an `outer` that has a stride of 1 or -1, or is equal to this."""
        if self == outer:
            return Span(ZERO, self.size)
        sign = -1 if outer.stride == -1 else 1
        return Span((self.offset - outer.offset) * sign, self.size, self.stride * sign)


Box = tuple[Span, ...]


def form_of(index: Index | Linear, depth: int = _NESTED_SIZES) -> Linear:
    """Like `linear`, but two `dim` ops that ask for the same size give the same sum."""

    def resolve(leaf: Hashable) -> Linear:
        asked = size_asked(leaf) if isinstance(leaf, Value) else None
        return extent_of(*asked, depth - 1) if asked and depth else Linear.atom(leaf)

    return linear(index).substitute(resolve)


def extent_of(value: Value, dimension: int, depth: int = _NESTED_SIZES) -> Linear:
    """One size of a tensor or buffer, in terms of values as early as can be found."""

    def resolve(leaf: Hashable) -> Linear:
        assert isinstance(leaf, tuple | Value)
        return extent_of(leaf[0], leaf[1], depth - 1) if isinstance(leaf, tuple) else form_of(leaf, depth - 1)

    found = trace_size(value, dimension)
    while isinstance(found, Value) and (asked := size_asked(found)):
        found = trace_size(*asked)
    if not isinstance(found, tuple):
        return form_of(found, depth)
    size = size_from_operands(*found) if depth else None
    return Linear.atom(found) if size is None else size.substitute(resolve)


def whole_box(value: Value) -> Box:
    return tuple(Span(ZERO, extent_of(value, dimension)) for dimension in range(value.shaped.rank))


def box_of(slice_op: Operation) -> Box:
    part = Slice.of(slice_op)
    spans = (Span(*map(form_of, span)) for span in zip(part.offsets, part.sizes, part.strides, strict=True))
    return tuple(Span(span.offset, ONE) if span.size == 1 else span for span in spans)


def box_within(box: Box, outer: Box) -> Box:
    return tuple(span.within(around) for span, around in zip(box, outer, strict=True))


def shape_of(box: Box, drop: Collection[int] = ()) -> Shape:
    return tuple(span.size.as_constant for position, span in enumerate(box) if position not in drop)


def values_in(forms: Iterable[Linear | Span]) -> list[Value]:
    """The values that must exist before these sums or spans can be computed."""
    sums = (form for item in forms for form in (item.forms if isinstance(item, Span) else [item]))
    leaves = (leaf[0] if isinstance(leaf, tuple) else leaf for form in sums for leaf in form.leaves())
    return list(dict.fromkeys(leaf for leaf in leaves if isinstance(leaf, Value)))


@frozen
class Subarray:
    """A box of `root`, seen without the dimensions in `dropped`: what a chain of slices comes to."""

    root: Value
    box: Box
    dropped: frozenset[int] = frozenset()

    @staticmethod
    def whole(root: Value) -> Subarray:
        return Subarray(root, whole_box(root))

    @staticmethod
    def behind(value: Value) -> Subarray:
        """What `value` shows of the first tensor or buffer behind it that is no slice or cast of another."""
        slices = []
        while (op := value.op) is not None and shows_subarray(op) and (source := viewed(value)) is not None:
            slices.append(op)
            value = source
        subarray = Subarray.whole(value)
        for op in reversed(slices):
            subarray = subarray.through(op)
        return subarray

    def through(self, op: Operation) -> Subarray:
        """The part that a slice or a cast of this subarray shows."""
        return self if shown_by(op) is Shows.SAME else self.part(box_of(op), dropped_dims(op))

    def part(self, inner: Box, drop: Collection[int] = ()) -> Subarray:
        kept = [position for position in range(len(self.box)) if position not in self.dropped]
        box = list(self.box)
        for position, span in zip(kept, inner, strict=True):
            box[position] = box[position].part(span)
        return Subarray(self.root, tuple(box), self.dropped | {kept[position] for position in drop})


def shows_subarray(op: Operation) -> bool:
    """Whether the op's result is a part of a ranked tensor or buffer, or all of it, with its dimensions in order."""
    source = viewed(op.results[0], Shows.SAME, Shows.SLICE) if len(op.results) == 1 else None
    return source is not None and isinstance(source.type, ShapedType) and isinstance(op.result.type, ShapedType)


def is_blank_tensor(op: Operation | None) -> bool:
    """Whether it makes a tensor whose elements are undefined."""
    allocation = op.definition.allocation if op else None
    return allocation is not None and allocation.is_blank and allocation.lifetime is Lifetime.VALUE
