"""Ops whose result shows a tensor or buffer, or part of it, without a copy."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

from payload_ir.core.ir import Operation, Value
from payload_ir.core.linear import Linear
from payload_ir.core.memory import Shows
from payload_ir.core.types import Shape, ShapedType
from payload_ir.interfaces.reshapes import reassociation_of
from payload_ir.interfaces.slices import Slice, dropped_dims
from payload_ir.symbolic.indices import linear


def shown_by(op: Operation | None) -> Shows | None:
    """None if it is no view."""
    return op.definition.view.shows if op is not None and op.definition.view else None


def viewed(value: Value, *kinds: Shows) -> Value | None:
    """The array that `value` is a view of, if it is one of these kinds or, with none given, of any."""
    op = value.op
    if op is None or (view := op.definition.view) is None or (kinds and view.shows not in kinds):
        return None
    sources = op.group(view.source)
    return sources[value.position] if value.position < len(sources) else None


def base_of(value: Value, *kinds: Shows) -> Value:
    """The first array behind `value` that is no such view."""
    while (source := viewed(value, *kinds)) is not None:
        value = source
    return value


def locate(array: Value, subscripts: Sequence[Linear]) -> tuple[Value, Sequence[Linear]]:
    """The same element, in the earliest array in which its subscripts can be told."""
    while (source := viewed(array)) is not None and isinstance(source.type, ShapedType):
        outer = _in_source(array, source.type, subscripts)
        if outer is None:
            break
        array, subscripts = source, outer
    return array, subscripts


def _in_source(array: Value, source: ShapedType, subscripts: Sequence[Linear]) -> Sequence[Linear] | None:
    op = array.op
    assert op is not None and op.definition.view is not None
    view = op.definition.view
    if view.subscripts is not None:
        return view.subscripts(op, subscripts)
    if view.shows is Shows.SAME:
        return subscripts
    if view.shows is Shows.SLICE:
        part, dropped, inner = Slice.of(op), dropped_dims(op), iter(subscripts)
        return [
            linear(offset) + (0 if dimension in dropped else next(inner) * linear(stride))
            for dimension, (offset, stride) in enumerate(zip(part.offsets, part.strides, strict=True))
        ]
    if view.shows is not Shows.RESHAPED:
        return None
    ours, theirs = array.shaped.shape, source.shape
    if "reassociation" not in op.attributes or not ours or not theirs:
        return _reshaped(subscripts, ours, theirs)
    found: list[Linear] = []
    for at, group in enumerate(reassociation_of(op)):
        one, many = slice(at, at + 1), slice(group[0], group[-1] + 1)
        inside, outside = (many, one) if len(ours) > len(theirs) else (one, many)
        run = _reshaped(subscripts[inside], ours[inside], theirs[outside])
        if run is None:
            return None
        found += run
    return found


def _reshaped(subscripts: Sequence[Linear], old: Shape, new: Shape) -> list[Linear] | None:
    """The subscripts in the shape `new` of an element of `old`. Only outermost sizes, after any 1s, may be unknown."""
    if not all(all(list(itertools.dropwhile(lambda size: size == 1, shape))[1:]) for shape in (old, new)):
        return None

    def stride(shape: Shape, dimension: int) -> int:
        return math.prod(size or 1 for size in shape[dimension + 1 :])

    skipped = old.index(None) if None in old else 0
    flat = sum((subscript * stride(old, at) for at, subscript in enumerate(subscripts) if at >= skipped), Linear())
    first = new.index(None) if None in new else 0
    inner = (flat // stride(new, at) % (size or 1) for at, size in enumerate(new) if at > first)
    return [*[Linear()] * first, flat // stride(new, first), *inner] if new else []
