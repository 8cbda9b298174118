"""Making the ops for a symbolic slice."""

from __future__ import annotations

from collections.abc import Collection

from payload_ir.builders.sizes import size_of
from payload_ir.builders.slices import extract_slice, insert_slice, parallel_insert_slice
from payload_ir.builders.tensors import cast, empty_like
from payload_ir.core.ir import Value
from payload_ir.core.linear import Linear
from payload_ir.core.rewriter import Rewriter
from payload_ir.interfaces.boxes import (
    Box,
    Subarray,
    form_of,
    is_blank_tensor,
    shape_of,
    whole_box,
)
from payload_ir.interfaces.loops import Loop
from payload_ir.interfaces.slices import Slice
from payload_ir.symbolic.indices import Index, emit, linear, maximum, minimum


class BoxBuilder:
    """Turns sums and boxes into ops. It reuses what it has made, so its insertion point may only move on or in."""

    def __init__(self, rewriter: Rewriter) -> None:
        self.rewriter = rewriter
        self._made: dict[Linear, Index] = {}
        self._minima: dict[tuple[Linear, ...], Linear] = {}

    def _over_values(self, form: Linear) -> Linear:
        return form.substitute(lambda leaf: self._size(leaf) if isinstance(leaf, tuple) else Linear.atom(leaf))

    def _size(self, leaf: tuple[Value, int]) -> Linear:
        key = Linear.atom(leaf)
        if key not in self._made:
            self._made[key] = size_of(self.rewriter, *leaf)
        return linear(self._made[key])

    def index(self, form: Linear) -> Index:
        if form not in self._made:
            self._made[form] = emit(self.rewriter, self._over_values(form))
        return self._made[form]

    def minimum(self, *forms: Linear) -> Linear:
        if forms not in self._minima:
            self._minima[forms] = form_of(minimum(self.rewriter, *map(self._over_values, forms)))
        return self._minima[forms]

    def maximum(self, *forms: Linear) -> Linear:
        return form_of(maximum(self.rewriter, *map(self._over_values, forms)))

    def slice(self, box: Box) -> Slice:
        return Slice(*([self.index(span.forms[part]) for span in box] for part in range(3)))

    def extract(self, value: Value, box: Box, drop: Collection[int] = ()) -> Value:
        """That part of a tensor or buffer, with no slice op if it is all of it."""
        if not drop and box == whole_box(value):
            return cast(self.rewriter, value, value.shaped.with_shape(shape_of(box)))
        return extract_slice(self.rewriter, value, self.slice(box), drop)

    def empty(self, like: Value, box: Box, drop: Collection[int] = ()) -> Value:
        """A new tensor or buffer with the sizes of a box of `like`."""
        return empty_like(self.rewriter, like, [self.index(span.size) for at, span in enumerate(box) if at not in drop])

    def destination(self, value: Value, box: Box, drop: Collection[int] = ()) -> Value:
        """Like `extract`, but a part of an empty tensor is a small one of its own."""
        is_empty = is_blank_tensor(Subarray.behind(value).root.op)
        return self.empty(value, box, drop) if is_empty else self.extract(value, box, drop)


def write_back(
    rewriter: Rewriter, loop: Loop, position: int, tile: Value, box: Box, drop: Collection[int] = ()
) -> None:
    """End each trip by storing `tile` in a box of carried value number `position`."""
    carried, terminator = loop.carried[position], loop.body.terminator
    with rewriter.before(terminator):
        tile = cast(rewriter, tile, carried.shaped.with_shape(shape_of(box, drop)))
        if not loop.is_parallel and tile.type == carried.type and box == whole_box(carried):
            rewriter.set_operand(terminator, position, tile)
            return
        part = BoxBuilder(rewriter).slice(box)
        if not loop.is_parallel:
            rewriter.set_operand(terminator, position, insert_slice(rewriter, tile, carried, part))
            return
    with rewriter.at_end(loop.parallel_inserts):
        parallel_insert_slice(rewriter, tile, carried, part)
