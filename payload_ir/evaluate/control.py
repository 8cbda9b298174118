"""Calls, branches and loops."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from payload_ir.core import symbols
from payload_ir.core.attributes import StringAttr, SymbolRefAttr
from payload_ir.core.ir import Operation, Value
from payload_ir.core.linear import Linear
from payload_ir.core.types import is_tensor
from payload_ir.dialects.builtin import changes_only_sign
from payload_ir.evaluate.elementwise import bitcast
from payload_ir.evaluate.evaluator import Evaluator, Function, runs, runs_directly
from payload_ir.evaluate.faults import Fault, located, unsupported
from payload_ir.evaluate.numbers import Lanes, converter, width_of
from payload_ir.evaluate.tensors import RunTimeSlice
from payload_ir.interfaces.loops import Bound, Loop
from payload_ir.support.trampoline import Task


def symbol_of(op: Operation, attribute: str) -> Operation:
    reference = op.attribute(attribute, SymbolRefAttr)
    found = symbols.lookup(op, reference.name)
    for name in reference.nested:
        found = found and symbols.lookup(found, name)
    if found is None:
        raise Fault(f"names `{reference}`, which the payload does not define")
    return found


def _call(evaluator: Evaluator, callee: Operation, arguments: Sequence[Any]) -> Task[list[Any]]:
    if not callee.regions[0].blocks:
        raise Fault(f"calls `@{callee.attribute('sym_name', StringAttr).value}`, which has no body to run")
    return evaluator.call(callee, arguments)


@runs("func.call")
def _direct_call(evaluator: Evaluator, op: Operation) -> Function:
    callee = symbol_of(op, "callee")

    def call(*arguments: Any) -> Task[list[Any]]:
        return (yield from _call(evaluator, callee, arguments))

    return call


@runs_directly("func.call_indirect")
def _indirect_call(evaluator: Evaluator, op: Operation, callee: Operation, *arguments: Any) -> Task[list[Any]]:
    return (yield from _call(evaluator, callee, arguments))


@runs_directly("func.constant")
def _function_value(evaluator: Evaluator, op: Operation) -> Operation:
    return symbol_of(op, "value")


@runs_directly("builtin.unrealized_conversion_cast")
def _unrealized_cast(evaluator: Evaluator, op: Operation, *operands: Any) -> Any:
    if changes_only_sign(op):
        return bitcast(op)(*operands)
    if [operand.type for operand in op.operands] != [result.type for result in op.results]:
        raise unsupported("it stands for a conversion that was never made")
    return operands[0] if len(operands) == 1 else operands


@runs_directly("cf.assert")
def _assert(evaluator: Evaluator, op: Operation, holds: Lanes) -> None:
    if not holds.all():
        raise Fault(f"failed: {op.attribute('msg', StringAttr).value}")


@runs("cf.br", "cf.cond_br", "cf.switch")
def _branch(evaluator: Evaluator, op: Operation) -> Function:
    """Unlike others, this function gives the number of the successor to take."""
    if op.name != "cf.switch":
        return lambda *operands: int(op.name == "cf.cond_br" and not operands[0])
    cases = op.integers("case_values")
    return lambda flag, *_: cases.index(int(flag)) + 1 if int(flag) in cases else 0


@runs_directly("scf.if")
def _if(evaluator: Evaluator, op: Operation, condition: Lanes) -> Task[list[Any]]:
    return (yield from evaluator.run_region(op.regions[0 if condition else 1]))


@runs_directly("scf.index_switch")
def _switch(evaluator: Evaluator, op: Operation, flag: Lanes) -> Task[list[Any]]:
    cases = op.integers("cases")
    return (yield from evaluator.run_region(op.regions[cases.index(int(flag)) + 1 if int(flag) in cases else 0]))


@runs_directly("scf.execute_region")
def _execute(evaluator: Evaluator, op: Operation) -> Task[list[Any]]:
    return (yield from evaluator.run_region(op.regions[0]))


@runs_directly("memref.alloca_scope")
def _scope(evaluator: Evaluator, op: Operation) -> Task[list[Any]]:
    return (yield from evaluator.run_scope(op))


@runs_directly("scf.while")
def _while(evaluator: Evaluator, op: Operation, *inits: Any) -> Task[list[Any]]:
    carried = list(inits)
    while True:
        goes_on, *forwarded = yield from evaluator.run_region(op.regions[0], carried)
        if not goes_on:
            return forwarded
        carried = yield from evaluator.run_region(op.regions[1], forwarded)


def ranges_of(evaluator: Evaluator, op: Operation) -> list[range]:
    """The values of each counter of a loop."""
    loop = Loop(op)
    width = width_of(loop.counters[0].type) if loop.counters else 64
    least = 0 if loop.is_unsigned else -(1 << width) // 2

    def leaf_number(leaf: object) -> int:
        assert isinstance(leaf, Value)
        return int(evaluator.values[leaf])

    def number(bound: Bound) -> int:
        if isinstance(bound, Linear):
            if (known := bound.substitute(leaf_number).as_constant) is None:
                raise Fault("divides by zero, or by a negative number")
            bound = known
        return ((bound if isinstance(bound, int) else leaf_number(bound)) - least) % (1 << width) + least

    return [_range(*map(number, span)) for span in loop.ranges]


def _range(lower: int, upper: int, step: int) -> range:
    if step <= 0 and lower < upper:
        raise Fault(f"has the step {step}, which must be positive")
    return range(lower, upper, max(step, 1))


def counter_maker(op: Operation) -> Function:
    """From a number in the loop's range to the value of its counter."""
    type = op.body.arguments[0].type
    if width_of(type) == 64 and not Loop(op).is_unsigned:
        return np.int64
    return lambda number: converter(type)(np.uint64(number % (1 << 64)))


@runs("scf.for", "affine.for")
def serial_loop(evaluator: Evaluator, op: Operation) -> Function:
    """It owns the tensors that it carries, so that its body can update them in place."""
    body, inits, make_counter = op.body, Loop(op).inits, counter_maker(op)
    tensors = [position for position, init in enumerate(inits) if is_tensor(init.type)]
    own_init = {i: evaluator.owner_of(op, inits[i]) for i in tensors}
    own_yielded = {i: evaluator.owner_of(body.terminator, Loop(op).yielded[i]) for i in tensors}

    def loop(*operands: Any) -> Task[list[Any]]:
        carried = list(operands[len(operands) - len(inits) :])
        for position, own in own_init.items():
            carried[position] = own(carried[position])
        for counter in ranges_of(evaluator, op)[0]:
            carried = yield from evaluator.run_block(body, [make_counter(counter), *carried])
            for position, own in own_yielded.items():
                carried[position] = own(carried[position])
        return carried

    return loop


@runs("scf.forall")
def _forall(evaluator: Evaluator, op: Operation) -> Function:
    """Each iteration sees the shared outputs as they were before the loop."""
    view = Loop(op)
    inserts = list(view.parallel_inserts)
    if any(each.name != "tensor.parallel_insert_slice" or each.operand("dest") not in view.carried for each in inserts):
        raise unsupported("it combines results with something other than `tensor.parallel_insert_slice`")
    windows = [(each, RunTimeSlice(evaluator, each), view.carried.index(each.operand("dest"))) for each in inserts]

    def loop(*operands: Any) -> Task[list[Any]]:
        shared = operands[len(operands) - len(op.results) :]
        results = [evaluator.heap.copy(tensor) for tensor in shared]
        writers = [np.zeros(tensor.shape, np.int32) for tensor in shared]
        with evaluator.heap.in_parallel(op) as run:
            for run.iteration, counters in enumerate(points_of(ranges_of(evaluator, op)), 1):
                yield from evaluator.run_scope(op, [*counters, *shared])
                for insert, window, position in windows:
                    try:
                        index = window.store(results[position], evaluator.values[insert.operand("source")])
                        run.claim(writers[position], index)
                    except Fault as fault:
                        raise located(fault, insert) from None
        return results

    return loop


@runs_directly("scf.parallel")
def _parallel(evaluator: Evaluator, op: Operation, *operands: Any) -> Task[list[Any]]:
    totals = list(operands[len(operands) - len(op.results) :])
    with evaluator.heap.in_parallel(op) as run:
        for run.iteration, counters in enumerate(points_of(ranges_of(evaluator, op)), 1):
            terms = yield from evaluator.run_scope(op, counters)
            for position, (term, region) in enumerate(zip(terms, op.body.terminator.regions, strict=True)):
                (totals[position],) = yield from evaluator.run_region(region, [totals[position], term])
    return totals


def points_of(ranges: Sequence[range]) -> Iterable[list[Lanes]]:
    if not all(ranges):
        return
    first, *rest = ranges or [range(1)]  # `product` makes a list of each range, and the first may be very long
    for outer in first:
        for inner in itertools.product(*rest):
            yield [np.int64(counter) for counter in (outer, *inner)][: len(ranges)]
