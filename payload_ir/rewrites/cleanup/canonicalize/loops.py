"""Rules for counted loops: those that run once or never, and the types of what they carry."""

from __future__ import annotations

from payload_ir.analysis.bounds import PayloadProver, is_nonnegative
from payload_ir.builders.loops import bound_value
from payload_ir.builders.tensors import cast
from payload_ir.core.attributes import DialectAttr
from payload_ir.core.ir import Operation, Value
from payload_ir.core.linear import Linear
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import is_tensor
from payload_ir.dialects.affine.operands import is_affine
from payload_ir.interfaces.loops import Loop, Range, is_loop, is_serial_loop
from payload_ir.interfaces.shapes import same_shape_source
from payload_ir.rewrites.cleanup.canonicalize.casts import tighter_source
from payload_ir.rewrites.cleanup.canonicalize.rules import rule
from payload_ir.rewrites.driver import Replacement
from payload_ir.rewrites.loops.forall_to_for import forall_to_for
from payload_ir.rewrites.loops.settle import compose_subscripts, decide_guard, tighten_bounds
from payload_ir.rewrites.nests.parallelize import absorb_inner_loop
from payload_ir.symbolic.constants import integer_of
from payload_ir.symbolic.indices import Index, as_value, linear


def _few_trips(length: Linear, step: Index | Linear) -> int | None:
    """0 or 1, if a range of this length is known to have that many values."""
    proves = PayloadProver().proves
    if proves(-length):
        return 0
    return 1 if proves(length - 1) and proves(linear(step) - length) else None


def _trips_of_range(span: Range) -> int | None:
    return _few_trips(linear(span.upper) - linear(span.lower), span.step)


def _trips_of_serial(loop: Loop) -> int | None:
    lower, upper, step = span = loop.span
    if (known := loop.values_in(span)) is not None:
        return None if known[1:] else len(known)
    if loop.counts_in_index:
        return _trips_of_range(span)
    sum = upper.defined_by("arith.addi") if isinstance(upper, Value) else None
    if sum is not None and lower in sum.operands:
        flags, length = (
            sum.find("overflowFlags", DialectAttr),
            sum.operand("rhs" if sum.operand("lhs") is lower else "lhs"),
        )
        is_exact = flags is not None and ("nuw" if loop.is_unsigned else "nsw") in (flags.body or "")
        if is_exact and (not loop.is_unsigned or (is_nonnegative(length) and is_nonnegative(step))):
            return _few_trips(linear(length), step)
    return None if loop.is_unsigned else _trips_of_range(span)


@rule(is_serial_loop)
def run_once_or_never(rewriter: Rewriter, op: Operation) -> Replacement:
    loop = Loop(op)
    if (trips := _trips_of_serial(loop)) != 1:
        return None if trips is None else loop.inits
    return rewriter.inline_block(op.body, [bound_value(rewriter, loop, loop.span.lower), *loop.inits])


@rule(is_loop)
def carry_the_tighter_type(rewriter: Rewriter, op: Operation) -> None:
    loop = Loop(op)
    for position, (init, carried, result) in enumerate(zip(loop.inits, loop.carried, loop.results, strict=True)):
        source = tighter_source(init) if is_tensor(init.type) else None
        if source is None or same_shape_source(carried) is None:  # a trip may yield another size
            continue
        rewriter.set_operand(*loop.init_uses[position], source)
        for value in (carried, result):
            uses = [use for use in value.uses if use.op.name != "tensor.parallel_insert_slice" or use.position != 1]
            rewriter.set_type(value, source.type)
            with rewriter.after_definition(value):
                loose = cast(rewriter, value, init.type)
            for use in uses:
                rewriter.set_operand(use.op, use.position, loose)
        if not loop.is_parallel:
            end = loop.body.terminator
            with rewriter.before(end):
                rewriter.set_operand(end, position, cast(rewriter, loop.yielded[position], source.type))


@rule("scf.forall")
def make_constant_bounds_static(rewriter: Rewriter, op: Operation) -> None:
    loop = Loop(op)
    if any(integer_of(bound) is not None for bound in loop.bound_operands):
        loop.set_ranges(rewriter, loop.ranges)


@rule("scf.forall", "scf.parallel")
def drop_counters_with_one_value(rewriter: Rewriter, op: Operation) -> Replacement:
    loop = Loop(op)
    spans, counters = loop.ranges, loop.counters
    trips = [_trips_of_range(span) for span in spans]
    if 0 in trips:
        return op.group("initVals") if loop.reduces else loop.inits
    for counter, span, count in zip(counters, spans, trips, strict=True):
        if count == 1 and counter.uses:
            rewriter.replace_uses(counter, as_value(rewriter, span.lower))
    if 1 in trips and "mapping" not in op.attributes:
        if None not in trips:
            forall_to_for(rewriter, op)
        else:
            loop.set_ranges(rewriter, [span for span, count in zip(spans, trips, strict=True) if count is None])
            rewriter.erase_values([counter for counter, count in zip(counters, trips, strict=True) if count])
    return None


@rule("scf.forall")
def drop_idle_outputs(rewriter: Rewriter, op: Operation) -> None:
    """An output that nothing writes is its initial value. One that nothing else uses need not be written."""
    loop = Loop(op)
    for position in reversed(range(len(op.results))):
        init, carried, result = loop.inits[position], loop.carried[position], op.results[position]
        writes = [use.op for use in carried.uses if use.op.block is loop.parallel_inserts and use.position == 1]
        if not writes or not result.uses:
            for write in writes:
                rewriter.erase(write)
            for value in (carried, result):
                rewriter.replace_uses(value, init)
            loop.stop_carrying(rewriter, [position])


@rule("scf.parallel")
def merge_the_parallel_loop_inside(rewriter: Rewriter, op: Operation) -> None:
    absorb_inner_loop(rewriter, Loop(op))


@rule("affine.for")
def simplify_affine_bounds(rewriter: Rewriter, op: Operation) -> None:
    tighten_bounds(rewriter, op)


@rule(lambda op: is_affine(op) and op.definition.access is not None)
def simplify_affine_subscripts(rewriter: Rewriter, op: Operation) -> None:
    compose_subscripts(rewriter, op)


@rule("affine.if")
def take_the_proved_branch(rewriter: Rewriter, op: Operation) -> None:
    decide_guard(rewriter, op)
