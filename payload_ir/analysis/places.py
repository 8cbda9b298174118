"""Which part of which buffer a value occupies."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from itertools import islice

from attrs import define, field, frozen

from payload_ir.analysis.bounds import is_nonnegative
from payload_ir.analysis.footprints import divides
from payload_ir.core.ir import Operation, Value
from payload_ir.core.linear import Linear, Nonlinear
from payload_ir.core.types import ShapedType
from payload_ir.interfaces.boxes import Box, Span, whole_box

_LOOK_BACK = 32  # views per question, and terms per offset: this keeps long chains of views linear in time


def _is_never_negative(form: Linear) -> bool:
    return is_nonnegative(form) if form.terms else form.constant >= 0  # most are numbers, which need no prover


def _goes_forward(span: Span) -> bool:
    return _is_never_negative(span.stride)


def _ends_before(span: Span, other: Span) -> bool:
    return _goes_forward(span) and _goes_forward(other) and _is_never_negative(other.offset - span.end)


def _differ_in_a_ring(span: Span, other: Span) -> bool:
    """Whether they are single positions such as `i mod 3` and `(i + 1) mod 3`."""
    a, b = span.offset.as_atom, other.offset.as_atom
    if not (isinstance(a, Nonlinear) and isinstance(b, Nonlinear) and span.size == other.size == 1):
        return False
    length, gap = a.right.as_constant, (a.left - b.left).as_constant
    return a.kind == b.kind == "mod" and a.right == b.right and bool(length and gap and gap % length)


def boxes_are_apart(a: Box, b: Box) -> bool:
    """Whether they share no position along some dimension."""
    pairs = zip(a, b, strict=False)
    return any(x != y and (_ends_before(x, y) or _ends_before(y, x) or _differ_in_a_ring(x, y)) for x, y in pairs)


def _contains(span: Span, other: Span) -> bool:
    if span == other or span.stride != 1 or not _goes_forward(other):
        return span == other
    return is_nonnegative(other.offset - span.offset) and is_nonnegative(span.end - other.end)


@define(eq=False)
class Frame:
    """Coordinates: those of a whole buffer, or of a reshaped view of the place `outer`."""

    outer: Place | None = None
    inner: dict[Hashable, Frame] = field(factory=dict)


@frozen(eq=False)
class Place:
    frame: Frame
    box: Box | None = None  # None is the whole frame
    axes: tuple[int, ...] = ()  # the dimensions of the box that the value keeps
    source: Place | None = None  # what it is a view of

    @property
    def elements(self) -> Place:
        """The same elements in the same order, with any last reshape undone."""
        return self.frame.outer or self if self.box is None else self

    @property
    def is_whole(self) -> bool:
        return self.elements.box is None

    def reshaped(self, how: Hashable) -> Place:
        elements = self.elements
        frame = elements.frame.inner.setdefault((elements.box, how), Frame(elements))
        return Place(frame, source=self)

    def reshaped_by(self, op: Operation) -> Place:
        type = op.results[0].type
        return self.reshaped(type.shape if isinstance(type, ShapedType) and type.is_static else op)

    def sliced(self, whole: Value, spans: Box, dropped: Sequence[int]) -> Place:
        """A slice of `whole`, which lies here."""
        kept = [dimension for dimension in range(len(spans)) if dimension not in dropped]
        if all(span.offset == 0 for span in spans) and spans == whole_box(whole):
            return self.reshaped(tuple(spans[dimension].size for dimension in kept)) if dropped else self
        if self.box is None:
            return Place(self.frame, spans, tuple(kept), self)
        if any(span.stride.terms or len(span.offset.terms) > _LOOK_BACK for span in self.box):
            return Place(self.reshaped(("axes", self.axes)).frame, spans, tuple(kept), self)
        box = list(self.box)
        for axis, span in zip(self.axes, spans, strict=True):
            box[axis] = box[axis].part(span)
        return Place(self.frame, tuple(box), tuple(self.axes[dimension] for dimension in kept), self)

    def is_same(self, other: Place) -> bool:
        """Whether both are the same elements in the same order."""
        ours, theirs = self.elements, other.elements
        return ours.frame is theirs.frame and ours.box == theirs.box

    def is_identical(self, other: Place) -> bool:
        """Whether both are the same elements, indexed in the same way."""
        return self.frame is other.frame and self.box == other.box and self.axes == other.axes

    def contains(self, other: Place) -> bool:
        ours = self.elements
        for wider in islice(other._sources(), _LOOK_BACK):
            if ours.is_same(wider):
                return True
            if wider.frame is ours.frame and ours.box and wider.box and all(map(_contains, ours.box, wider.box)):
                return True
        return False

    def is_apart(self, other: Place) -> bool:
        """Whether they provably share no element."""
        boxes = {place.frame: place.box for place in self._framings()}
        return any(boxes_are_apart(boxes.get(place.frame) or (), place.box or ()) for place in other._framings())

    def is_aligned_with(self, other: Place) -> bool:
        """Whether they are tiles of one grid, and so either the same or apart."""
        ours, theirs = self.elements, other.elements
        if ours.frame is not theirs.frame or ours.box is None or theirs.box is None:
            return False
        return all(
            a.size == b.size and a.stride == b.stride == 1 and divides(a.size, a.offset - b.offset)
            for a, b in zip(ours.box, theirs.box, strict=True)
        )

    def _sources(self) -> Iterator[Place]:
        place: Place | None = self
        while place is not None:
            yield place
            place = place.source

    def _framings(self) -> Iterator[Place]:
        """The tightest box around this place in each frame that it lies in."""
        place: Place | None = self
        for _ in range(_LOOK_BACK):
            if place is not None:
                yield place
                place = place.frame.outer
