"""Checking and measuring a scheduled payload. This runs in a worker process."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache

from attrs import frozen

import payload_ir
from payload_ir.call_convention import Signature, compare, find_entry
from payload_ir.call_convention.arrays import Array
from payload_ir.core.rewriter import Rewriter
from payload_ir.evaluate.work import predict_work, totals_of
from payload_ir.native.lowering.pipeline import isolate
from payload_ir.native.runtime.timing import TimedKernel
from payload_ir.rewrites.bufferize import bufferize
from payload_ir.support.errors import Error
from transform_script.tuning.origins import top_level_ops
from transform_script.tuning.programs import Pieces, Program, Whole
from transform_script.tuning.runners import Lap, PieceRunner, Runner, WholeRunner
from transform_script.tuning.stopwatch import Stopwatch, race
from transform_script.tuning.trials import Objective, Origin, Outcome

_KEPT_PIECES = 1024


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
    weights: Sequence[Array] = ()
    """Those that pieces know by their place."""
    links: Sequence[str] = ()

    def load(self, piece: str) -> None:
        """Compile it ahead of `measure`, which reports any error."""
        with suppress(Error):
            self._piece(piece)

    def measure(self, program: Program, best: float) -> Outcome:
        try:
            runner = self._compile(program)
            if difference := self._difference(runner):
                return Outcome("wrong", reason=difference)
            lap = self._stopwatch.time(runner, best) if self.objective == "time" else self._count(program)
            return Outcome("valid", lap.total, costs=lap.costs)
        except Error as error:
            return Outcome("failed", reason=error.message)

    def race(self, programs: Sequence[Program]) -> list[list[Lap]]:
        """One whose results are wrong has no laps."""
        runners = list(map(self._compile, programs))
        is_right = [not self._difference(runner) for runner in runners]
        return [laps if right else [] for laps, right in zip(race(runners), is_right, strict=True)]

    def _difference(self, runner: Runner) -> str | None:
        return compare(runner.observe()[: len(self.expected)], self.expected, self.tolerance)

    @cached_property
    def _stopwatch(self) -> Stopwatch:
        return Stopwatch()

    @cached_property
    def _piece(self) -> Callable[[str], TimedKernel]:
        """So that only the nests that a candidate changes are compiled, and equal layers once."""
        return lru_cache(_KEPT_PIECES)(
            lambda text: TimedKernel(find_entry(payload_ir.parse(text), None), self.threads, self.cpu)
        )

    def _compile(self, program: Program) -> Runner:
        if isinstance(program, Pieces):
            return PieceRunner(program, self._piece, self.weights, self.arguments)
        module = payload_ir.parse(program.text)
        origins = {op.location: origin for op, origin in zip(top_level_ops(module), program.origins, strict=False)}
        entry = find_entry(module, self.entry)
        kernel = TimedKernel(entry, self.threads, self.cpu, self.links)
        return WholeRunner(kernel, origins, Signature(entry), self.arguments)

    def _count(self, program: Program) -> Lap:
        assert isinstance(program, Whole)
        module = payload_ir.parse(program.text)
        entry = find_entry(module, self.entry)
        if self.objective == "memory":
            entry = isolate(entry)
            assert entry.parent is not None
            bufferize(Rewriter(), entry.parent, entry=entry)
            return Lap(totals_of(Signature(entry), self.arguments).peak, {})
        work, costs = predict_work(entry, self.arguments), Counter[Origin]()
        if work.left_open:
            return Lap(totals_of(Signature(entry), self.arguments).ops, {})
        for op, origin in zip(top_level_ops(module), program.origins, strict=False):
            costs[origin] += work.ops_in(op)
        return Lap(work.totals.ops, dict(costs))
