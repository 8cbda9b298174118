"""Runs blocks of ops, on an explicit stack, by the table of how each op runs."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple, NoReturn

from payload_ir.call_convention.arrays import Array
from payload_ir.call_convention.limits import MAX_CALL_DEPTH
from payload_ir.core.definition import DEFINITIONS, Trait
from payload_ir.core.ir import Block, Operation, Region, Value
from payload_ir.evaluate.faults import Fault, located, unsupported
from payload_ir.evaluate.lifetimes import is_unshared, last_uses
from payload_ir.evaluate.memory import Allocation, Buffer, Heap
from payload_ir.interfaces.structured import is_structured
from payload_ir.support.trampoline import Task
from payload_ir.symbolic.indices import Index
from payload_ir.syntax.unsupported import cannot_run

Function = Callable[..., Any]
"""From an op's operands to its result, or to a sequence if it has several.

One that runs regions or calls is a generator, for `support.trampoline`, and always returns a sequence.
"""
Handler = Callable[["Evaluator", "Operation"], Function]
"""Reads an op once, for a function that may then run many times."""

HANDLERS: dict[str, Handler] = {}
STRUCTURED = "structured"
"""The name in HANDLERS of every structured op."""


class Step(NamedTuple):
    op: Operation
    function: Function
    is_task: bool
    dying: Sequence[Value]


class Evaluator:
    """The state of one call of a payload."""

    def __init__(self, heap: Heap | None = None) -> None:
        self.heap = heap or Heap()
        self.values: dict[Value, Any] = {}
        """Those of the function that is running."""
        self.globals: dict[Operation, Buffer] = {}
        self.stack: dict[Operation, Allocation] = {}
        """What each `memref.alloca` last gave in the innermost scope."""
        self.counters: Sequence[Any] = ()
        """The loop indices of the structured op whose body is running."""
        self.mask: Array | None = None
        """That of the `vector.mask` around the op that is running."""
        self._depth = 0
        self._steps: dict[Block, list[Step]] = {}
        self._last_uses: dict[Block, dict[Operation, list[Value]]] = {}

    def function_of(self, op: Operation) -> Function:
        """Never fails: an op that cannot run is an error only when it is reached."""
        handler = HANDLERS.get(STRUCTURED if is_structured(op) else op.name)
        if op.name not in DEFINITIONS:
            return partial(_refuse_unknown_ops, op)
        try:
            if handler is None:
                raise unsupported("it does not know this op")
            return handler(self, op)
        except Fault as fault:
            return _raising(fault)

    def step_of(self, op: Operation) -> Step:
        function = self.function_of(op)
        return Step(op, function, inspect.isgeneratorfunction(function), self._dying(op))

    def _dying(self, op: Operation) -> Sequence[Value]:
        assert op.block is not None
        if op.block not in self._last_uses:
            self._last_uses[op.block] = last_uses(op.block)
        return self._last_uses[op.block].get(op, ())

    def owner_of(self, op: Operation, value: Value) -> Function:
        """Gives `op` an array of its tensor operand that it may overwrite: the same one if it can, or a copy."""
        if value in self._dying(op) and is_unshared(value, op):
            return lambda array: array
        return self.heap.copy

    def numbers(self, indices: Iterable[Index]) -> list[int]:
        return [index if isinstance(index, int) else int(self.values[index]) for index in indices]

    def run_steps(self, steps: Iterable[Step]) -> Task[None]:
        values = self.values
        for op, function, is_task, dying in steps:
            try:
                results = function(*[values[operand] for operand in op.operands])
                if is_task:
                    results = yield results
            except Fault as fault:
                raise located(fault, op) from None
            except MemoryError:
                raise located(Fault("needs more memory than this machine has"), op) from None
            if len(op.results) == 1 and not is_task:
                values[op.results[0]] = results
            elif op.results:
                values.update(zip(op.results, results, strict=True))
            for value in dying:
                values.pop(value, None)

    def run_block(self, block: Block, arguments: Iterable[Any] = ()) -> Task[list[Any]]:
        """Runs all but the terminator, and returns that op's operands."""
        steps = self._steps.get(block)
        if steps is None:
            steps = self._steps[block] = self.plan(block)
        self.values.update(zip(block.arguments, arguments, strict=False))
        yield from self.run_steps(steps)
        last = block.last
        return [self.values[value] for value in last.operands] if last and last.has(Trait.TERMINATOR) else []

    def plan(self, block: Block) -> list[Step]:
        return [self.step_of(op) for op in block if not op.has(Trait.TERMINATOR)]

    def run_region(self, region: Region, arguments: Iterable[Any] = ()) -> Task[list[Any]]:
        """Follows branches from the entry block to an op that leaves the region."""
        if not region.blocks:
            return []
        block = region.blocks[0]
        while True:
            operands = yield from self.run_block(block, arguments)
            branch = block.last
            if branch is None or not branch.successors:
                if branch is not None and branch.name == "ub.unreachable":
                    raise located(Fault("is reached"), branch)
                return operands
            taken = self.function_of(branch)(*operands)
            assert branch.definition.successor_operands is not None
            arguments = [operands[use.position] for use in branch.definition.successor_operands(branch, taken)]
            block = branch.successors[taken]

    def run_scope(self, op: Operation, arguments: Iterable[Any] = ()) -> Task[list[Any]]:
        """Runs an op's region, and then frees the stack buffers made inside."""
        outer, self.stack = self.stack, {}
        results = yield from self.run_region(op.regions[0], arguments)
        for allocation in self.stack.values():
            allocation.freed_by = op
            self.heap.release(allocation)
        self.stack = outer
        return results

    def call(self, function: Operation, arguments: Iterable[Any]) -> Task[list[Any]]:
        if self._depth >= MAX_CALL_DEPTH:
            raise Fault(f"nests calls more than {MAX_CALL_DEPTH:,} deep", "look for a recursion that does not end")
        caller, self.values = self.values, {}
        self._depth += 1
        results = yield from self.run_scope(function, arguments)
        self._depth -= 1
        self.values = caller
        return results


def runs(*names: str) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        HANDLERS.update(dict.fromkeys(names, handler))
        return handler

    return register


def runs_directly(*names: str) -> Callable[[Function], Function]:
    """For an op that has nothing to read ahead: the function takes the evaluator, the op and its operands."""

    def register(function: Function) -> Function:
        runs(*names)(lambda evaluator, op: partial(function, evaluator, op))
        return function

    return register


def _refuse_unknown_ops(reached: Operation, *_: Any) -> NoReturn:
    ops = [reached, *[reached, *reached.ancestors()][-1].walk()]
    raise cannot_run((op.name, op.location) for op in ops if op.name not in DEFINITIONS)


def _raising(fault: Fault) -> Function:
    def fail(*operands: Any) -> None:
        raise fault

    return fail
