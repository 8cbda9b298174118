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
from payload_ir.native.codegen.llvm.operands import FALSE, INT, POINTER, WORD, Operand, global_symbol, integer
from payload_ir.native.codegen.llvm.values import Emitted
from payload_ir.native.codegen.ops.affine import delinearize
from payload_ir.native.codegen.ops.functions import load_all, store_all
from payload_ir.native.codegen.ops.outlines import Outline
from payload_ir.support.trampoline import Task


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


@emits("scf.for")
def _for(e: Emitter, op: Operation) -> Task[list[Emitted]]:
    loop = Loop(op)
    bounds = _bounds(e, loop.span)
    is_innermost = not any(map(is_serial_loop, loop.body))

    def run(counter: Linear, carried: list[Emitted]) -> Task[list[Emitted]]:
        e.define(loop.body.arguments, [counter, *carried])
        outer = e.chained
        e.chained = {value for value in loop.carried if is_innermost and isinstance(value.type, VectorType)}
        yielded = yield e.body(loop.body)
        e.chained = outer
        return [e.values[value] for value in yielded]

    inits = [e.values[init] for init in loop.inits]
    if bounds.trips in (0, 1):  # which may show only here, where the sizes of views are followed
        return (yield run(bounds.lower, inits)) if bounds.trips else inits
    with counted(e.indices, *bounds, e.types(loop.carried), e.registers(loop.inits)) as trip:
        e.define(op.results, (yield run(trip.counter, e.unpack(loop.carried, trip.carried))))
        trip.onward = e.registers(op.results)
    return e.unpack(op.results, trip.carried)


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


def _run_of_trips(inner: Emitter, op: Operation) -> Task[Sequence[Operand]]:
    """A task's body. Returns its parameters: the first trip, and the one past the last."""
    inner.is_task = inner.unit.is_parallel = True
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
    return begin, end


def _dispatch(e: Emitter, op: Operation, total: Linear) -> Task[None]:
    outline, unit = Outline(e, op), e.unit
    function = yield outline.function(lambda inner: _run_of_trips(inner, op))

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
