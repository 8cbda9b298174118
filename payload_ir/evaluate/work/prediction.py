"""Multiplying trip counts out."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from functools import cache
from typing import Any

import numpy as np

from payload_ir.call_convention.arrays import Array, dtype_of
from payload_ir.core.definition import EffectKind, Trait
from payload_ir.core.ir import Block, Operation, Value
from payload_ir.core.memory import Lifetime
from payload_ir.core.types import FloatType, IndexType, IntegerType, MemRefType, ShapedType, byte_size, is_memref
from payload_ir.evaluate.control import counter_maker, ranges_of
from payload_ir.evaluate.evaluator import Evaluator
from payload_ir.evaluate.faults import Fault
from payload_ir.evaluate.work.tally import Totals, Work
from payload_ir.interfaces.boxes import extent_of
from payload_ir.interfaces.costs import cost_of
from payload_ir.interfaces.guards import constraints_of
from payload_ir.interfaces.loops import Loop, is_loop
from payload_ir.support import trampoline
from payload_ir.support.trampoline import Task

_MOST_STEPS = 100_000  # ops that are looked at in one nest, if its count may be left open


class NeedsData(Exception):
    """Only running the payload would tell."""


class Predictor:
    """Evaluates just the scalars that decide trip counts, branches and sizes, and only when it needs them."""

    def __init__(self, root: Operation, arguments: Sequence[Array], leaves_open: bool) -> None:
        """Without `leaves_open`, the first op that cannot be counted raises `NeedsData`."""
        self.root, self.leaves_open = root, leaves_open
        self.arguments = dict(zip(root.body.arguments, arguments, strict=True)) if arguments else {}
        self.evaluator = Evaluator()
        self.cost_of, self.extent_of = cache(cost_of), cache(extent_of)
        self.steps = 0
        self.known: dict[Block, dict[Value, Any]] = {}  # in the current run of each block
        self.open_loops: list[tuple[Operation, dict[Value, None]]] = []  # with the values from outside that each needs
        self.loops: dict[Operation, dict[tuple[Value, ...], dict[Hashable, Work]]] = {}
        self.counted: set[Value] = set()  # counters that were needed

    def predict(self) -> Work:
        work = Work(counts=Counter([self.root.block] if self.root.block else []))
        trampoline.run(self.add([self.root], work))
        return work

    def block(self, block: Block, counters: Iterable[Any] = ()) -> Task[Work]:
        if block.last is not None and block.last.successors:
            raise NeedsData
        self.known[block] = dict(zip(block.arguments, counters, strict=False))
        work = Work(Totals(1), Counter([block]))
        yield from self.add((op for op in block if not op.has(Trait.TERMINATOR)), work)
        return work

    def add(self, ops: Iterable[Operation], work: Work) -> Task[None]:
        """Count one run of each op, and then free what they have put on the stack."""
        stack = 0
        for op in ops:
            self.steps = self.steps + 1 if self.open_loops else 0
            try:
                held, allocation = self.add_own(op, work), op.definition.allocation
                stack += held if allocation and allocation.lifetime is Lifetime.STACK else 0
                if op.regions and not self.cost_of(op).covers_regions:
                    work.add((yield self.regions(op)))
            except (NeedsData, Fault):  # a run reports the fault
                if not self.leaves_open:
                    raise NeedsData from None
                work.left_open.add(op)
        work.totals = work.totals.then(Totals(kept=-stack))

    def add_own(self, op: Operation, work: Work) -> int:
        """Count one run of the op, but for what it leaves to its regions. Returns the bytes that it comes to hold."""
        cost, held = self.cost_of(op), 0
        if not cost.is_predictable:
            raise NeedsData
        points = math.prod(max(0, self.size(*extent)) for extent in cost.extents)
        if cost.extents:
            work.counts[op] += points
        if cost.runs_body:
            work.counts[op.body] += points
        for effect in op.definition.effects(op) or ():
            if (
                effect.kind in (EffectKind.ALLOCATE, EffectKind.FREE)
                and effect.buffer
                and is_memref(effect.buffer.type)
            ):
                held += self.bytes(effect.buffer) * (1 if effect.kind is EffectKind.ALLOCATE else -1)
        work.totals = work.totals.then(Totals(cost.ops * points, max(held, 0), held))
        return held

    def regions(self, op: Operation) -> Task[Work]:
        if is_loop(op):
            return (yield from self.loop(op))
        if op.name == "scf.if":
            region = op.regions[0 if self.value(op.operand("condition")) else 1]
        elif (constraints := constraints_of(op)) is not None:
            holds = all(each._replace(form=each.form.substitute(self.number)).verdict for each in constraints)
            region = op.regions[0 if holds else 1]
        elif op.has(Trait.ISOLATED) or _runs_region_once(op):
            region = op.regions[0]
        else:
            raise NeedsData
        return (yield from self.block(region.blocks[0])) if region.blocks else Work()

    def loop(self, op: Operation) -> Task[Work]:
        """A loop that needs the same numbers from outside as before does the same work."""
        for needed, known in self.loops.setdefault(op, {}).items():
            if (key := tuple(self.value(value).item() for value in needed)) in known:
                return known[key]
        self.open_loops.append((op, {}))
        try:
            self.evaluator.values.update(
                {value: self.value(value) for span in Loop(op).ranges for value in span.values}
            )
            work: Work = yield self.trips(op, ranges_of(self.evaluator, op), [])
        finally:
            needed = tuple(self.open_loops.pop()[1])
        self.loops[op].setdefault(needed, {})[tuple(self.value(value).item() for value in needed)] = work
        return work

    def trips(self, op: Operation, ranges: Sequence[range], outer: list[Any]) -> Task[Work]:
        """Of the counters after those in `outer`. If a trip never looks at its counter, the rest cost the same."""
        if len(outer) == len(ranges):
            trip: Work = yield self.block(op.body, outer)
            return trip
        counter, numbers, work = Loop(op).counters[len(outer)], ranges[len(outer)], Work()
        for done, number in enumerate(numbers):
            if self.leaves_open and self.steps > _MOST_STEPS:
                raise NeedsData
            self.counted.discard(counter)
            trip = yield self.trips(op, ranges, [*outer, counter_maker(op)(number)])
            if counter not in self.counted:
                work.add(trip, -((numbers.start - numbers.stop) // numbers.step) - done)
                break
            work.add(trip)
        return work

    def bytes(self, buffer: Value) -> int:
        if not isinstance(buffer.type, MemRefType) or dtype_of(buffer.type) is None:
            raise NeedsData
        return math.prod(self.size(buffer, axis) for axis in range(buffer.type.rank)) * byte_size(buffer.type.element)

    def number(self, leaf: Hashable) -> int:
        if isinstance(leaf, Value):
            return int(self.value(leaf))
        assert isinstance(leaf, tuple)
        if leaf[0] not in self.arguments:
            raise NeedsData
        return int(self.arguments[leaf[0]].shape[leaf[1]])

    def size(self, value: Value, dimension: int) -> int:
        size = self.extent_of(value, dimension).substitute(self.number).as_constant
        if size is None:  # it divides by zero
            raise NeedsData
        return size

    def value(self, wanted: Value) -> Any:
        pending = [wanted]
        while pending:
            value = pending[-1]
            known, op = self.known.setdefault(value.block, {}), value.op
            if not isinstance(value.type, IndexType | IntegerType | FloatType):
                raise NeedsData
            if value in self.arguments:
                known[value] = self.arguments[value][()]
            elif value not in known:
                if op is None or op.regions or len(op.results) != 1 or op.definition.effects(op) != ():
                    raise NeedsData
                needed = op.group("index") if op.has(Trait.SIZE_QUERY) else op.operands
                if missing := [operand for operand in needed if operand not in self.known.get(operand.block, ())]:
                    pending += missing
                    continue
                known[value] = self._compute(op, [self._use(operand) for operand in needed])
            pending.pop()
        return self._use(wanted)

    def _compute(self, op: Operation, operands: Sequence[Any]) -> Any:
        if op.has(Trait.SIZE_QUERY):
            source, dimension = op.operand("source"), int(operands[0])
            if not isinstance(source.type, ShapedType) or not 0 <= dimension < source.type.rank:
                raise NeedsData
            return np.int64(self.size(source, dimension))
        with np.errstate(all="ignore"):
            return np.asarray(self.evaluator.function_of(op)(*operands))[()]

    def _use(self, value: Value) -> Any:
        """Note that the innermost open loop depends on a value from outside it."""
        self.counted.add(value)
        if self.open_loops and not self.open_loops[-1][0].contains(value):
            self.open_loops[-1][1][value] = None
        return self.known[value.block][value]


def _runs_region_once(op: Operation) -> bool:
    """Whether control passes into its first region, and from there out of the op."""
    edges = op.definition.flow(op) if op.definition.flow else ()
    return {(edge.source, edge.target) for edge in edges} == {(None, op.regions[0]), (op.regions[0], None)}
