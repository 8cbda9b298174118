"""Stores the channels innermost, from convolution to convolution, and transposes only where that chain ends."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeVar

from payload_ir.builders.padding import build_pad, uniform_padding
from payload_ir.builders.reshapes import collapse_shape, expand_shape
from payload_ir.builders.sizes import sizes_of
from payload_ir.builders.slices import extract_slice
from payload_ir.builders.structured import build_fill
from payload_ir.builders.tensors import cast, empty_like
from payload_ir.core.affine import AffineMap
from payload_ir.core.attributes import IntegerAttr
from payload_ir.core.definition import Indexing
from payload_ir.core.ir import Operation, Use, Value
from payload_ir.core.rewriter import Rewriter
from payload_ir.interfaces.padding import Pad
from payload_ir.interfaces.reshapes import consecutive_groups, reassociation_of, regroups_tensor
from payload_ir.interfaces.slices import Slice
from payload_ir.interfaces.structured import Structured, is_structured
from payload_ir.rewrites.algebra.generalize import move_into_generic
from payload_ir.rewrites.fusion.fuse_producer import position_of
from payload_ir.rewrites.fusion.motion import erase_unused
from payload_ir.rewrites.layout.channels_last.flow import Axes, channel_loops, order_of, relaid_operands, spread
from payload_ir.rewrites.layout.transpose_operand import transposed
from payload_ir.rewrites.replacing import replace_with_cast
from payload_ir.rewrites.tiling.interchange import interchange
from payload_ir.rewrites.tiling.tileable import is_overwritten
from payload_ir.support.errors import Refusal

__all__ = ["channel_loops", "channels_last"]

T = TypeVar("T")


def channels_last(rewriter: Rewriter, ops: Sequence[Operation]) -> None:
    """Of these convolutions and poolings, and of the ops around them that can follow. Handles follow their ops."""
    seeds = {op: channel_loops(op) for op in ops}
    for op, loops in seeds.items():
        if not loops:
            cause = f"`{op.name}` is not a convolution or a pooling of tensors with channels"
            raise Refusal(cause, op.location, help="give one, before `bufferize`; the ops around it follow")
    plan = spread({op: loops for op, loops in seeds.items() if _changes(op, loops)})
    relayout = _Relayout(rewriter)
    for op in sorted(plan, key=position_of):
        relayout.rebuild(op, plan[op])
    erase_unused(rewriter, relayout.maybe_unused)


def _changes(op: Operation, loops: Axes) -> bool:
    return any((order := order_of(op, use, loops)) != sorted(order) for use in relaid_operands(op))


def _loop_order(op: Operation, axes: Axes) -> list[int]:
    """The channels go last, or just before a window's sums. The terms of a sum keep their order."""
    reduces = Structured(op).reductions
    summed = {loop for loop, is_summed in enumerate(reduces) if is_summed}
    moved = axes if summed <= axes else axes - summed
    behind = summed if channel_loops(op) else ()
    return sorted(range(len(reduces)), key=lambda loop: (loop in behind, loop in moved - {*behind}))


def _picked(items: Sequence[T], order: Sequence[int]) -> list[T]:
    return [items[at] for at in order]


class _Relayout:
    """Each op is rebuilt between transposes, of which those between two rebuilt ops cancel."""

    def __init__(self, rewriter: Rewriter) -> None:
        self.rewriter = rewriter
        self.maybe_unused: list[Operation | None] = []
        self._twins: dict[Value, tuple[Value, list[int]]] = {}
        """For a tensor in the old layout, the same in the new one, and the order of its dimensions."""

    def rebuild(self, op: Operation, axes: Axes) -> None:
        rewriter, orders = self.rewriter, [order_of(op, result, axes) for result in op.results]
        self.maybe_unused += [value.op for value in op.operands]
        wanted = {use.position: order_of(op, use, axes) for use in relaid_operands(op)}
        if is_structured(op):
            op = interchange(rewriter, op, _loop_order(op, axes))
        with rewriter.before(op):
            operands = {at: self._relaid(Use(op, at), order) for at, order in wanted.items()}
            if is_structured(op):
                new = self._structured(op, {at: (operands[at], order) for at, order in wanted.items()})
            else:
                new = (self._moving(op, list(operands.values()), orders[0], axes),)
            restored = [self._restored(*each) for each in zip(op.results, new, orders, strict=True)]
        replace_with_cast(rewriter, op, restored, [value.op for value in new[:1] if value.op])

    def _restored(self, old: Value, new: Value, order: list[int]) -> Value:
        if order == sorted(order):
            return new
        back = transposed(self.rewriter, new, [*map(order.index, range(len(order)))])
        back = cast(self.rewriter, back, old.type)
        self._twins[back] = new, order
        self.maybe_unused.append(back.op)
        return back

    def _relaid(self, use: Use, order: list[int]) -> Value:
        rewriter, value = self.rewriter, use.value
        if order == sorted(order):
            return value
        type = value.shaped.with_shape(_picked(value.shaped.shape, order))
        fill = value.defined_by("linalg.fill")
        if fill or value.defined_by("tensor.empty") or is_overwritten(use):
            room = empty_like(rewriter, value, _picked(sizes_of(rewriter, value), order))
            return cast(rewriter, build_fill(rewriter, fill.operand("inputs"), room).result if fill else room, type)
        twin, its_order = self._twins.get(value, (value, None))
        if its_order != order:
            with rewriter.after_definition(value):  # where all its readers can share it
                twin = transposed(rewriter, value, order)
            self._twins[value] = twin, order
        return cast(rewriter, twin, type)

    def _structured(self, op: Operation, relaid: dict[int, tuple[Value, list[int]]]) -> Sequence[Value]:
        view = Structured(op)
        operands, maps = list(op.operands), list(view.maps)
        for at, operand in enumerate(op.operands):
            if twin := relaid.get(at) or self._twins.get(operand):
                operands[at], maps[at] = twin[0], AffineMap(view.rank, 0, tuple(_picked(maps[at].results, twin[1])))
        for inner in op.body.without_terminator():
            if inner.name == "tensor.extract" and (twin := self._twins.get(inner.operand("tensor"))):
                self.rewriter.set_operands(
                    inner, {"tensor": twin[0], "indices": _picked(inner.group("indices"), twin[1])}
                )
        count, indexing = len(view.inputs), Indexing(tuple(maps), view.reductions)
        return move_into_generic(self.rewriter, op, operands[:count], operands[count:], indexing).results

    def _moving(self, op: Operation, sources: Sequence[Value], order: list[int], axes: Axes) -> Value:
        """A reshape, a pad, a slice or a concatenation, of tensors in the new layout."""
        rewriter, shape = self.rewriter, _picked(op.result.shaped.shape, order)
        if regroups_tensor(op):
            old = reassociation_of(op)
            groups = consecutive_groups(len(old[at]) for at in sorted(range(len(old)), key=axes.__contains__))
            if op.name == "tensor.collapse_shape":
                return collapse_shape(rewriter, sources[0], groups)
            return expand_shape(rewriter, sources[0], groups, _picked(op.result.shaped.static_shape, order))
        if op.name == "tensor.pad":
            pad = Pad(op)
            padding = uniform_padding(rewriter, pad)
            assert padding is not None
            low, high = _picked(pad.low, order), _picked(pad.high, order)
            return build_pad(rewriter, sources[0], low, high, padding, tuple(shape), "nofold" in op.attributes).result
        if op.name == "tensor.concat":
            along = IntegerAttr(order.index(op.attribute("dim", IntegerAttr).value))
            return rewriter.value(op.name, sources, op.result.shaped.with_shape(shape), dim=along)
        part = Slice.of(op)
        moved = (_picked(each, order) for each in (part.offsets, part.sizes, part.strides))
        return extract_slice(rewriter, sources[0], Slice(*moved))
