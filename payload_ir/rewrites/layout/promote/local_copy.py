"""The local buffer, and the copies into and out of it."""

from __future__ import annotations

import math
from collections.abc import Sequence

from payload_ir.analysis.bounds import is_nonnegative, upper_bound
from payload_ir.analysis.call_graph import CallGraph
from payload_ir.analysis.footprints import densified, is_inside
from payload_ir.analysis.origins import global_of
from payload_ir.builders.boxes import BoxBuilder
from payload_ir.builders.loops import build_if, compare
from payload_ir.builders.tensors import empty_like, release
from payload_ir.core.definition import Trait
from payload_ir.core.ir import Operation, Value
from payload_ir.core.layouts import strided_layout
from payload_ir.core.linear import Linear
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import MemRefType
from payload_ir.dialects.linalg.named import build_named
from payload_ir.interfaces.boxes import ZERO, Box, Span, box_within, whole_box
from payload_ir.interfaces.loops import Loop, is_loop
from payload_ir.interfaces.views import base_of
from payload_ir.rewrites.fusion.motion import hoist
from payload_ir.rewrites.fusion.placement import clamped
from payload_ir.rewrites.layout.pad import check_writable
from payload_ir.support.errors import Refusal

_MOST_RESERVED = 1 << 20  # elements of a buffer that is made as large as its part can ever be


class LocalCopy:
    """Of a box of `buffer`, for the time that `around` runs. The box may stick out of the buffer."""

    def __init__(
        self, rewriter: Rewriter, around: Operation, buffer: Value, box: Box, copy_op: str = "memref.copy"
    ) -> None:
        if not isinstance(buffer.type, MemRefType) or strided_layout(buffer.type) is None:
            message = f"{name_of(buffer)} cannot be promoted: a `{buffer.type}` has no strides to slice it by"
            raise Refusal(message, around.location, help="cast it to a ranked type with a strided layout")
        self._rewriter, self._around, self._buffer, self._wanted = rewriter, around, buffer, box
        self._copy_op = copy_op
        self.copies: list[Operation] = []
        hoist(rewriter, box, around)
        with rewriter.before(around):
            builder = BoxBuilder(rewriter)
            self.box = _inside(builder, box, whole_box(buffer))
            self._room = empty_like(rewriter, buffer, _fixed_sizes(box) or [builder.index(s.size) for s in self.box])
            self._room.name = f"{buffer.name or 'buffer'}_local"
            self.value = builder.extract(self._room, tuple(Span(ZERO, span.size) for span in self.box))
            self._part = builder.extract(buffer, self.box)
        with rewriter.after(around):
            release(rewriter, self._room)

    def _copy(self, source: Value, target: Value) -> None:
        if self._copy_op == "memref.copy":
            self.copies.append(self._rewriter.create(self._copy_op, [source, target]))
        else:
            self.copies.append(build_named(self._rewriter, self._copy_op, [source], target))

    def copy_in(self) -> None:
        with self._rewriter.before(self._around):
            self._copy(self._part, self.value)

    def copy_back(self, written: Box, counts: Sequence[Linear] = ()) -> None:
        """That part of the box, unless one of `counts` is below 1."""
        check_writable(self._buffer, self._around)
        rewriter = self._rewriter
        hoist(rewriter, [*written, *counts], self._around)
        builder = BoxBuilder(rewriter)

        def copy() -> Sequence[Value]:
            source, target = self.value, self._part
            if written != self._wanted:
                box = _inside(builder, box_within(written, self.box), tuple(Span(ZERO, s.size) for s in self.box))
                source, target = builder.extract(source, box), builder.extract(target, box)
            self._copy(source, target)
            return ()

        with rewriter.after(self._around):
            if doubtful := [count for count in counts if not is_nonnegative(count - 1)]:
                build_if(rewriter, compare(rewriter, "sgt", builder.index(builder.minimum(*doubtful)), 0), copy, tuple)
            else:
                copy()


def name_of(buffer: Value) -> str:
    return f"`%{buffer.name}`" if buffer.name else "a buffer"


def _inside(builder: BoxBuilder, box: Box, whole: Box) -> Box:
    spans = ((densified(span, full), full) for span, full in zip(box, whole, strict=True))
    return tuple(span if is_inside(span, full) else clamped(builder, span, full) for span, full in spans)


def _fixed_sizes(box: Box) -> list[int] | None:
    """A buffer of fixed sizes needs no allocation when the code runs, and has known strides."""
    bounds = [max(bound, 0) for span in box if (bound := upper_bound(span.size)) is not None]
    return bounds if len(bounds) == len(box) and math.prod(bounds) <= _MOST_RESERVED else None


def is_shared_by_threads(buffer: Value, op: Operation) -> bool:
    """Whether other trips of a parallel loop may use the buffer while `op` runs. A copy back must then be exact."""
    base = base_of(buffer)
    is_own = base.op is not None and base.op.definition.allocation is not None and not global_of(base)
    graph: CallGraph | None = None
    pending, seen = [op], {op}
    while pending:
        for outer in pending.pop().ancestors():
            if is_own and outer.contains(base):
                break
            if is_loop(outer) and Loop(outer).is_parallel:
                return True
            if outer.has(Trait.FUNCTION):
                graph = graph or CallGraph([outer, *outer.ancestors()][-1])
                if outer in graph.passed_around:
                    return True
                pending += [call for call in graph.calls_to[outer] if call not in seen]
                seen.update(graph.calls_to[outer])
    return False


def partly_written(buffer: Value, op: Operation) -> Refusal:
    return Refusal(
        f"{name_of(buffer)} cannot be promoted: only some of its elements may be written here, "
        "and copying the others back could undo what another trip of a parallel loop writes",
        op.location,
        help="promote only what is read, or make the loop around it serial",
    )
