"""Counted loops: `scf.for`, and `scf.forall` and `scf.parallel`, which run on the thread pool."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from typing import NamedTuple

from payload_ir.core.ir import Operation, Value
from payload_ir.core.linear import Linear
from payload_ir.core.types import VectorType
from payload_ir.interfaces.loops import Loop, Range, is_loop, is_serial_loop
from payload_ir.native.codegen.emitter import CALL, Emitter, emits
from payload_ir.native.codegen.llvm import instructions
from payload_ir.native.codegen.llvm.loops import counted
from payload_ir.native.codegen.llvm.operands import FALSE, INT, POINTER, WORD, global_symbol, integer
from payload_ir.native.codegen.llvm.values import Emitted
from payload_ir.native.codegen.ops.affine import delinearize
from payload_ir.native.codegen.ops.functions import Outline, load_all, store_all
from payload_ir.support.trampoline import Task

_UNROLLED_WORK = 48  # vector operations in an unrolled body: enough to hide the loop's own instructions
_MAX_UNROLL = 4


class Bounds(NamedTuple):
    lower: Linear
    upper: Linear
    step: Linear

    @property
    def trips(self) -> int | None:
        span = self.upper - self.lower
        return None if span.terms or self.step.terms else max(0, -(-span.constant // self.step.constant))


def _bounds(e: Emitter, span: Range) -> Bounds:
    """Lowering has left only loops that count in signed indices."""
    lower, upper, step = (e.index(bound) for bound in span if not isinstance(bound, Linear))
    positive = e.indices.at_most(1, step)
    e.require(positive, "the loop's step is not positive")
    return Bounds(lower, upper, Linear(1) if positive == FALSE else step)


def _unroll_factor(e: Emitter, loop: Loop, trips: int | None) -> int:
    """Only small innermost loops that carry vectors gain from it."""
    ops = loop.body.without_terminator()
    if not any(isinstance(value.type, VectorType) for value in loop.carried):
        return 1
    if any(op.regions or op.name.startswith("math.") for op in ops):
        return 1
    counted = (op for op in ops if op.name.startswith(("arith.", "vector.contract")) and op.name != "arith.mulf")
    results = [result for op in counted for result in op.results]
    work = len(e.types(result for result in results if isinstance(result.type, VectorType)))
    most = max(1, min(_MAX_UNROLL, _UNROLLED_WORK // (work or _UNROLLED_WORK)))
    if trips is None:
        return min(most, 2)
    return next(factor for factor in range(most, 0, -1) if trips % factor == 0)


@emits("scf.for")
def _for(e: Emitter, op: Operation) -> Task[list[Emitted]]:
    loop = Loop(op)
    lower, upper, step = bounds = _bounds(e, loop.span)
    trips = bounds.trips
    outer_chained = e.chained
    innermost = not any(map(is_serial_loop, loop.body))

    def run(start: Linear, count: int, values: list[Emitted]) -> Task[list[Emitted]]:
        for i in range(count):
            e.define(loop.body.arguments, [start + step * i, *values])
            e.chained = {value for value in loop.carried if innermost and isinstance(value.type, VectorType)}
            values = [e.values[value] for value in (yield e.body(loop.body))]
        e.chained = outer_chained
        return list(values)

    def repeat(start: Linear, end: Linear, count: int, inits: list[Emitted]) -> Task[list[Emitted]]:
        e.define(loop.carried, inits)
        types, registers = e.types(loop.carried), e.registers(loop.carried)
        with counted(e.indices, start, end, step * count, types, registers) as trip:
            e.define(op.results, (yield run(trip.counter, count, e.unpack(loop.carried, trip.carried))))
            trip.onward = e.registers(op.results)
        return e.unpack(op.results, trip.carried)

    values = [e.values[init] for init in loop.inits]
    factor = _unroll_factor(e, loop, trips) if not step.terms else 1
    if trips is not None and trips <= factor:
        values = yield run(lower, trips, values)
    elif factor == 1 or trips is not None:
        values = yield repeat(lower, upper, factor, values)
    else:
        stride = step * factor
        split = lower + e.indices.floordiv(e.indices.maximum(upper - lower, Linear()), stride) * stride.constant
        values = yield repeat(lower, split, factor, values)
        values = yield repeat(split, upper, 1, values)
    return list(values)


def _serial_nest(e: Emitter, op: Operation, spans: Sequence[Bounds], inits: Sequence[Value]) -> Task[list[Emitted]]:
    types, carried = e.types(inits), e.registers(inits)
    trips = []
    with ExitStack() as nest:
        for counter, span in zip(op.body.arguments, spans, strict=True):
            trips.append(nest.enter_context(counted(e.indices, *span, types, carried)))
            e.values[counter], carried = trips[-1].counter, list(trips[-1].carried)
        parts = yield e.body(op.body)
        totals = e.unpack(inits, carried)
        onward = []
        for total, part, region in zip(totals, parts, op.body.terminator.regions, strict=False):
            e.define(region.blocks[0].arguments, [total, e.values[part]])
            onward += e.registers((yield e.body(region.blocks[0])))
        for trip in reversed(trips):
            trip.onward, onward = onward, list(trip.carried)
    return e.unpack(inits, onward)


def runs_on_pool(e: Emitter, op: Operation) -> bool:
    return is_loop(op) and Loop(op).is_parallel and not op.results and e.unit.threads > 1 and not e.is_task


@emits("scf.forall", "scf.parallel")
def _forall(e: Emitter, op: Operation) -> Task[object]:
    ranges = Loop(op).ranges
    spans = [_bounds(e, span) for span in ranges]
    if not runs_on_pool(e, op) or all(span.trips in (0, 1) for span in spans):
        return _serial_nest(e, op, spans, op.group("initVals") if op.results else ())
    return _dispatch(e, op, e.indices.product(*(_trips(e, span) for span in spans)))


def _trips(e: Emitter, span: Bounds) -> Linear:
    return e.indices.maximum(e.indices.ceildiv(span.upper - span.lower, span.step), Linear())


def _dispatch(e: Emitter, op: Operation, total: Linear) -> Task[None]:
    outline = Outline(e, [*op.operands, *op.captured()])
    inner, unit = outline.inner, e.unit
    inner.is_task = unit.is_parallel = True
    begin, end = inner.code.register(WORD), inner.code.register(WORD)
    spans = [_bounds(inner, span) for span in Loop(op).ranges]
    counts = [_trips(inner, span) for span in spans]
    inner.indices.assume(Linear.atom(begin))
    if all(not count.terms for count in counts):
        inner.indices.assume(inner.indices.product(*counts) - Linear.atom(end))
    with counted(inner.indices, Linear.atom(begin), Linear.atom(end), Linear(1)) as trip:
        numbers = delinearize(inner, trip.counter, [count if count != 0 else Linear(1) for count in counts[1:]])
        for counter, span, count, number in zip(op.body.arguments, spans, counts, numbers, strict=True):
            number = inner.indices.named(number)
            inner.values[counter] = at = span.lower + inner.indices.product(number, span.step)
            inner.indices.assume(number, count - 1 - number, at - span.lower, span.upper - 1 - at)
        yield inner.body(op.body)
    function = outline.define([begin, end])

    # The pool calls every task alike, so a small function unpacks this one's arguments and picks the thread's scratch.
    arguments = [outline.scratch(unit.threads), *outline.arguments]
    task = Emitter(unit, None)
    closure, worker, first, last = parameters = [task.code.register(type) for type in (POINTER, WORD, WORD, WORD)]
    scratch, *rest = load_all(task, closure, [argument.type for argument in arguments])
    own = task.code.offset(scratch, worker, outline.scratch_bytes)
    status = task.code.effect(instructions.call(INT, function, own, *rest, first, last))
    task.code.terminate(instructions.leave(status))
    job = unit.define(parameters, task.code), store_all(e, arguments), e.indices.register(total), integer(unit.threads)
    e.checked_call(global_symbol("ts.share"), CALL, *job)
