"""Computing a softmax, and the product that reads it, over only the terms that its mask may let through."""

from __future__ import annotations

from collections.abc import Collection

from payload_ir.analysis.effects import is_pure
from payload_ir.builders.boxes import BoxBuilder
from payload_ir.builders.structured import build_structured, clone_body
from payload_ir.core.attributes import IntegerAttr
from payload_ir.core.ir import SEGMENT_SIZES, Operation, Value
from payload_ir.core.linear import Linear
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import INDEX
from payload_ir.interfaces.boxes import Span, whole_box
from payload_ir.interfaces.structured import Structured, is_structured
from payload_ir.interfaces.views import viewed
from payload_ir.rewrites.algebra.attention.matching import attention_of
from payload_ir.rewrites.fusion.motion import erase_unused
from payload_ir.support.errors import Refusal
from payload_ir.symbolic.indices import as_value

_MOST_DEPTH = 40


def skip_masked(rewriter: Rewriter, op: Operation) -> None:
    attention = attention_of(op)
    if not attention.limits:
        cause = f"no index arithmetic shows which terms of `{op.name}` are masked out"
        raise Refusal(cause, op.location, help="the mask must compare positions, and give -inf")
    reductions = [each.source.value for each in attention.softmax.reductions if each.source]
    with rewriter.before(op):
        boxes = BoxBuilder(rewriter)
        narrower = _Narrower(boxes, op, attention.visible(boxes), reductions, attention.pointwise)
        new = narrower.copy(op, attention.loop, 0)
    rewriter.succeed(op, [new])
    producers = [value.op for value in op.operands]
    rewriter.replace(op, new.results)
    erase_unused(rewriter, producers, {old: copy for (old, _), copy in narrower.copies.items()})


def _can_narrow(view: Structured) -> bool:
    return is_pure(view.op) and all(map.is_projected_permutation(allow_zeros=True) for map in view.maps)


class _Narrower:
    """Copies ops with one loop cut to a span. The originals stay for any other readers."""

    def __init__(
        self, boxes: BoxBuilder, last: Operation, span: Span, reductions: Collection[Value], pointwise: set[Value]
    ) -> None:
        self._boxes, self._block, self._span = boxes, last.block, span
        self._reductions, self._pointwise = reductions, pointwise
        self.copies: dict[tuple[Operation, int], Operation] = {}

    def copy(self, op: Operation, loop: int, depth: int) -> Operation:
        if (op, loop) in self.copies:
            return self.copies[op, loop]
        view, rewriter = Structured(op), self._boxes.rewriter
        operands = [
            self._cut(value, map.positions.index(loop), depth + 1)
            if loop in map.positions
            else self._whole(value, depth)
            for value, map in zip(op.operands, view.maps, strict=True)
        ]

        def counter(at: int) -> Value:
            own = rewriter.value("linalg.index", (), INDEX, dim=IntegerAttr(at))
            return as_value(rewriter, Linear.atom(own) + offset) if at == loop else own

        offset, count = Linear.atom(as_value(rewriter, self._boxes.index(self._span.offset))), len(view.inputs)
        self.copies[op, loop] = build_structured(
            rewriter,
            op.name,
            operands[:count],
            operands[count:],
            lambda elements: clone_body(rewriter, op, elements, counter),
            dict(op.attributes),
        )
        return self.copies[op, loop]

    def _producer(self, value: Value, depth: int) -> Structured | None:
        op = value.op
        if op is None or op.block is not self._block or depth > _MOST_DEPTH:
            return None
        is_rebuilt = is_structured(op) and SEGMENT_SIZES in op.attributes  # as `build_structured` does it
        return view if is_rebuilt and _can_narrow(view := Structured(op)) else None

    def _cut(self, value: Value, dimension: int, depth: int) -> Value:
        if view := self._producer(value, depth):
            at = view.op.results.index(value)
            loop = view.init_maps[at].positions[dimension]
            is_apart = loop is not None and not view.reductions[loop] and len(view.inits) == 1
            if loop is not None and (is_apart or value in self._pointwise):
                return self.copy(view.op, loop, depth).results[at]
        box = tuple(self._span if at == dimension else span for at, span in enumerate(whole_box(value)))
        return self._boxes.empty(value, box) if value.defined_by("tensor.empty") else self._boxes.extract(value, box)

    def _whole(self, value: Value, depth: int) -> Value:
        """The same values, from fewer terms if they are one of the softmax's reductions."""
        source = viewed(value)
        if source is not None and value.op is not None and depth < _MOST_DEPTH:
            new = self._whole(source, depth + 1)
            return value if new is source else self._boxes.rewriter.clone(value.op, {source: new}).result
        view = self._producer(value, depth)
        if view is None or value not in self._reductions:
            return value
        at = view.op.results.index(value)
        (loop,) = set(range(view.rank)) - set(view.init_maps[at].positions)
        return self.copy(view.op, loop, depth + 1).results[at]
