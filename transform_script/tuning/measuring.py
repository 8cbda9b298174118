"""Checking and measuring a scheduled payload. This runs in a worker process."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache

import numpy as np
from attrs import frozen

import payload_ir
from payload_ir.call_convention import Signature, compare, find_entry
from payload_ir.call_convention.arrays import Array
from payload_ir.core.ir import Operation
from payload_ir.core.rewriter import Rewriter
from payload_ir.evaluate.work import predict_work, totals_of
from payload_ir.native.lowering.pipeline import isolate
from payload_ir.native.runtime.timing import TimedKernel
from payload_ir.rewrites.bufferize import bufferize
from payload_ir.support.errors import Error
from transform_script.tuning.origins import top_level_ops
from transform_script.tuning.programs import Pieces, Program, Whole
from transform_script.tuning.runners import Lap, PieceRunner, WholeRunner, best_of
from transform_script.tuning.trials import Objective, Origin, Outcome

_TURN_SECONDS = 0.03
_TURNS = 5
_LEAST_RACE_TURNS, _RACE_TURNS = 3, 9
_SLOWER = 1.5  # times the best: no further turn would make it a finalist
_HOPELESS, _COLD_SECONDS = 10, 0.1  # times the best, and what a first call may spend on page faults and threads
_KEPT_PIECES = 256

Runner = WholeRunner | PieceRunner


@frozen(eq=False, slots=False)
class Bench:
    """All that is the same for every candidate. `expected` is what the unscheduled payload does with `arguments`."""

    objective: Objective
    entry: str
    threads: int | None
    cpu: str | None
    arguments: Sequence[Array]
    expected: Sequence[Array]
    tolerance: float

    def measure(self, program: Program, best: float) -> Outcome:
        try:
            runner, entry = self._compile(program)
            if difference := self._difference(runner, entry):
                return Outcome("wrong", reason=difference)
            if self.objective == "time":
                lap = self._time(runner, entry, best)
            else:
                assert entry is not None and isinstance(program, Whole)
                lap = self._count(entry, program.origins)
            return Outcome("valid", lap.total, costs=lap.costs)
        except Error as error:
            return Outcome("failed", reason=error.message)

    def race(self, programs: Sequence[Program]) -> list[list[Lap]]:
        """Each one's best in each turn. They take turns, so that a change in the machine's speed touches them all."""
        compiled = [self._compile(program) for program in programs]
        is_right = [not self._difference(*each) for each in compiled]
        deadline, turns = time.perf_counter() + len(programs), list[list[Lap]]()
        while len(turns) < _LEAST_RACE_TURNS or (len(turns) < _RACE_TURNS and time.perf_counter() < deadline):
            turns.append([self._turn(*each) for each in compiled])
        return [laps * right for right, *laps in zip(is_right, *turns, strict=True)]

    def _difference(self, runner: Runner, entry: Operation | None) -> str | None:
        actual = runner(*self.arguments) if entry is None else Signature(entry).observe(runner, self.arguments)
        return compare(actual[: len(self.expected)], self.expected, self.tolerance)

    @cached_property
    def _piece(self) -> Callable[[str], TimedKernel]:
        """So that only the nests that a candidate changes are compiled, and equal layers once."""
        return lru_cache(_KEPT_PIECES)(
            lambda text: TimedKernel(find_entry(payload_ir.parse(text), None), self.threads, self.cpu)
        )

    def _compile(self, program: Program) -> tuple[Runner, Operation | None]:
        """With the entry, if the program is whole."""
        if isinstance(program, Pieces):
            return PieceRunner(program, self._piece), None
        module = payload_ir.parse(program.text)
        origins = {op.location: origin for op, origin in zip(top_level_ops(module), program.origins, strict=False)}
        entry = find_entry(module, self.entry)
        return WholeRunner(entry, origins, self.threads, self.cpu), entry

    def _time(self, runner: Runner, entry: Operation | None, best: float) -> Lap:
        if runner.lap.total > _HOPELESS * best + _COLD_SECONDS:
            return runner.lap
        laps, deadline = list[Lap](), time.perf_counter() + 1
        for _ in range(_TURNS):
            laps.append(self._turn(runner, entry))
            if best_of(laps).total > _SLOWER * best or time.perf_counter() > deadline:
                break
        return best_of(laps)

    def _turn(self, runner: Runner, entry: Operation | None) -> Lap:
        buffers = Signature(entry).buffers if entry else ()
        laps, deadline = list[Lap](), time.perf_counter() + _TURN_SECONDS
        while not laps or time.perf_counter() < deadline:
            runner.reset()
            runner(*(np.copy(array) if i in buffers else array for i, array in enumerate(self.arguments)))
            laps.append(runner.lap)
        return best_of(laps)

    def _count(self, entry: Operation, origins: Sequence[Origin]) -> Lap:
        module = entry.parent
        assert module is not None
        if self.objective == "memory":
            entry = isolate(entry)
            assert entry.parent is not None
            bufferize(Rewriter(), entry.parent, entry=entry)
            return Lap(totals_of(Signature(entry), self.arguments).peak, {})
        work, costs = predict_work(entry, self.arguments), Counter[Origin]()
        if work.left_open:
            return Lap(totals_of(Signature(entry), self.arguments).ops, {})
        for op, origin in zip(top_level_ops(module), origins, strict=False):
            costs[origin] += work.ops_in(op)
        return Lap(work.totals.ops, dict(costs))
