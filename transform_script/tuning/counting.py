"""How many operations a payload executes, and how many bytes it holds at once, mostly without running it.

An op counts 1, on scalars or vectors, and so does entering a block, as on each trip of a loop. Constants are free.
A structured op counts its body once per iteration; another op on whole tensors or buffers counts its elements.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from payload_ir.call_convention import Signature
from payload_ir.call_convention.arrays import Array
from payload_ir.core.definition import Trait
from payload_ir.core.ir import Block, Operation, Value
from payload_ir.core.types import FloatType, IndexType, IntegerType, MemRefType, TensorType, byte_size
from payload_ir.evaluate.control import counter_maker, ranges_of
from payload_ir.evaluate.evaluator import Evaluator, Step, located
from payload_ir.evaluate.function import run_entry
from payload_ir.evaluate.handlers import Fault
from payload_ir.evaluate.memory import Buffer
from payload_ir.interfaces.boxes import extent_of
from payload_ir.interfaces.loops import Loop, is_loop
from payload_ir.interfaces.structured import Structured, is_structured
from payload_ir.support import trampoline
from payload_ir.support.trampoline import Task

_PER_ELEMENT = ("tensor.pad", "tensor.concat", "tensor.generate", "tensor.splat", "memref.copy")
_ALLOCATIONS = ("memref.alloc", "memref.alloca")
_UNPREDICTABLE = ("func.call", "func.call_indirect", "memref.realloc", "bufferization.clone", "bufferization.dealloc")


class Cost(NamedTuple):
    """`peak` and `kept` are bytes beyond those held at the start: the most at once, and at the end."""

    ops: int = 0
    peak: int = 0
    kept: int = 0

    def then(self, other: Cost) -> Cost:
        return Cost(self.ops + other.ops, max(self.peak, self.kept + other.peak), self.kept + other.kept)

    def times(self, count: int) -> Cost:
        return (
            Cost(self.ops * count, self.peak + max(self.kept, 0) * (count - 1), self.kept * count) if count else Cost()
        )


def cost_of(signature: Signature, arguments: Sequence[object]) -> Cost:
    """Trip counts are multiplied out. Only a payload whose control flow depends on data is really run."""
    arrays = [np.copy(array) for array in signature.check_arguments(arguments)]
    try:
        return trampoline.run(_Predictor(signature, arrays).block(signature.function.body))
    except _NeedsData:
        evaluator = _CountingEvaluator()
        run_entry(evaluator, signature, arrays)
        return Cost(evaluator.ops, evaluator.heap.peak_bytes)


def _is_leaf(op: Operation) -> bool:
    """Whether its weight already stands for the ops inside it."""
    return is_structured(op) or op.name.startswith(("linalg.", "tensor.", "vector.", "memref.generic"))


def _weight(op: Operation, size_of: Callable[[Value, int], int]) -> int:
    if op.has(Trait.CONSTANT):
        return 0
    if is_structured(op):
        view = Structured(op)
        iterations = math.prod(size_of(*view.extent_sources(loop)[0]) for loop in range(view.rank))
        return iterations * max(1, len(op.body.without_terminator()))
    arrays = [value for value in (*op.results, *op.operands) if isinstance(value.type, TensorType | MemRefType)]
    if arrays and (op.name in _PER_ELEMENT or op.name.startswith("linalg.") or op.has(Trait.ELEMENTWISE)):
        return math.prod(size_of(arrays[0], dimension) for dimension in range(arrays[0].shaped.rank))
    return 1


class _NeedsData(Exception):
    pass


class _Predictor:
    """Evaluates just the scalars that decide trip counts, branches and sizes, and only when it needs them."""

    def __init__(self, signature: Signature, arrays: Sequence[Array]) -> None:
        self.arguments = dict(zip(signature.function.body.arguments, arrays, strict=True))
        self.evaluator = Evaluator()
        self.known: dict[Block, dict[Value, Any]] = {}  # in the current run of each block
        self.open_loops: list[tuple[Operation, dict[Value, None]]] = []  # with the values from outside that each needs
        self.costs: dict[Operation, dict[tuple[Value, ...], dict[Hashable, Cost]]] = {}
        self.counted: set[Value] = set()  # counters that were needed

    def block(self, block: Block, counters: Iterable[Any] = ()) -> Task[Cost]:
        self.known[block] = dict(zip(block.arguments, counters, strict=False))
        total, stack = Cost(1), 0
        for op in block:
            if op.successors or op.name in _UNPREDICTABLE:
                raise _NeedsData
            if op.has(Trait.TERMINATOR):
                continue
            cost = Cost(_weight(op, self.size))
            if op.name in (*_ALLOCATIONS, "memref.dealloc"):
                size = self.bytes(op.results[0] if op.results else op.operands[0])
                cost = Cost(1, size, size) if op.results else Cost(1, 0, -size)
                stack += size * (op.name == "memref.alloca")
            elif op.regions and not _is_leaf(op):
                cost = cost.then((yield self.regions(op)))
            total = total.then(cost)
        return total.then(Cost(kept=-stack))

    def regions(self, op: Operation) -> Task[Cost]:
        if op.name == "scf.if":
            blocks = op.regions[0 if self.value(op.operands[0]) else 1].blocks
            return (yield self.block(blocks[0])) if blocks else Cost()
        if not is_loop(op):
            raise _NeedsData
        for needed, costs in self.costs.setdefault(op, {}).items():
            if (key := tuple(self.value(value).item() for value in needed)) in costs:
                return costs[key]
        self.open_loops.append((op, {}))
        cost: Cost = yield self.loop(op)
        needed = tuple(self.open_loops.pop()[1])
        self.costs[op].setdefault(needed, {})[tuple(self.value(value).item() for value in needed)] = cost
        return cost

    def loop(self, op: Operation) -> Task[Cost]:
        bounds = op.operands[: len(op.operands) - len(op.results)]
        self.evaluator.values.update({bound: self.value(bound) for bound in bounds})
        try:
            ranges = ranges_of(self.evaluator, op)
        except Fault as fault:
            raise located(fault, op) from None
        cost: Cost = yield self.trips(op, ranges, [])
        return cost

    def trips(self, op: Operation, ranges: Sequence[range], outer: list[Any]) -> Task[Cost]:
        """Of the counters after those in `outer`. If a trip never looks at its counter, the rest cost the same."""
        if len(outer) == len(ranges):
            cost: Cost = yield self.block(op.body, outer)
            return cost
        counter, numbers, total = Loop(op).counters[len(outer)], ranges[len(outer)], Cost()
        for done, number in enumerate(numbers):
            self.counted.discard(counter)
            cost = yield self.trips(op, ranges, [*outer, counter_maker(op)(number)])
            if counter not in self.counted:
                return total.then(cost.times(len(numbers) - done))
            total = total.then(cost)
        return total

    def bytes(self, buffer: Value) -> int:
        if not isinstance(buffer.type, MemRefType):
            raise _NeedsData
        return math.prod(self.size(buffer, axis) for axis in range(buffer.type.rank)) * byte_size(buffer.type.element)

    def size(self, value: Value, dimension: int) -> int:
        def number(leaf: Hashable) -> int:
            if isinstance(leaf, Value):
                return int(self.value(leaf))
            assert isinstance(leaf, tuple)
            if leaf[0] not in self.arguments:
                raise _NeedsData
            return int(self.arguments[leaf[0]].shape[leaf[1]])

        return extent_of(value, dimension).substitute(number).constant

    def value(self, wanted: Value) -> Any:
        pending = [wanted]
        while pending:
            value = pending[-1]
            known, op = self.known[value.block], value.op
            if not isinstance(value.type, IndexType | IntegerType | FloatType):
                raise _NeedsData
            if value in self.arguments:
                known[value] = self.arguments[value][()]
            elif value not in known:
                if op is None or op.regions or len(op.results) != 1 or op.definition.effects(op) != ():
                    raise _NeedsData
                needed = op.operands[1:] if op.name.endswith(".dim") else op.operands
                if missing := [operand for operand in needed if operand not in self.known[operand.block]]:
                    pending += missing
                    continue
                known[value] = self._compute(op, [self._use(operand) for operand in needed])
            pending.pop()
        return self._use(wanted)

    def _compute(self, op: Operation, operands: Sequence[Any]) -> Any:
        if op.name.endswith(".dim"):
            if not isinstance(op.operands[0].type, TensorType | MemRefType):
                raise _NeedsData
            return np.int64(self.size(op.operands[0], int(operands[0])))
        try:
            with np.errstate(all="ignore"):
                return np.asarray(self.evaluator.function_of(op)(*operands))[()]
        except Fault as fault:
            raise located(fault, op) from None

    def _use(self, value: Value) -> Any:
        """Note that the innermost open loop depends on a value from outside it."""
        self.counted.add(value)
        if self.open_loops and not self.open_loops[-1][0].contains(value):
            self.open_loops[-1][1][value] = None
        return self.known[value.block][value]


class _CountingEvaluator(Evaluator):
    def __init__(self) -> None:
        super().__init__()
        self.ops = 0

    def run_block(self, block: Block, arguments: Iterable[Any] = ()) -> Task[list[Any]]:
        self.ops += block.first is not None and not any(map(_is_leaf, block.first.ancestors()))
        return super().run_block(block, arguments)

    def step_of(self, op: Operation) -> Step:
        step = super().step_of(op)
        if any(map(_is_leaf, op.ancestors())):
            return step

        def counted(*operands: Any) -> Any:
            arrays = dict(zip(op.operands, operands, strict=True))
            self.ops += _weight(op, lambda value, dimension: self._size(arrays, value, dimension))
            return step.function(*operands)

        return step._replace(function=counted)

    def _size(self, arrays: dict[Value, Any], value: Value, dimension: int) -> int:
        """A result that is not made yet counts as its static size, or else as large as the first operand with one."""
        static = value.shaped.shape[dimension]
        shaped = (
            arrays[each] for each in (value, *arrays) if each in arrays and getattr(each.type, "rank", 0) > dimension
        )
        array = next(shaped, None)
        if static is not None or array is None:
            return 1 if static is None else static
        return int(array.sizes[dimension] if isinstance(array, Buffer) else array.shape[dimension])
