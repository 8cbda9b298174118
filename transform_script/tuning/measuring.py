"""Checking and measuring a scheduled payload. This runs in a worker process."""

from __future__ import annotations

import math
import time
from collections.abc import Sequence

import numpy as np
from attrs import frozen

import payload_ir
from payload_ir.call_convention import Signature, compare, find_entry
from payload_ir.call_convention.arrays import Array
from payload_ir.core.ir import Operation
from payload_ir.core.rewriter import Rewriter
from payload_ir.evaluate.work import totals_of
from payload_ir.native.lowering.pipeline import isolate
from payload_ir.native.runtime.kernel import Kernel
from payload_ir.rewrites.bufferize import bufferize
from payload_ir.support.errors import Error
from transform_script.tuning.trials import Objective, Outcome

_TURN_SECONDS = 0.03
_TURNS = 5
_RACE_TURNS = 9
_SLOWER = 1.5  # times the best: no further turn would make it a finalist
_HOPELESS, _COLD_SECONDS = 10, 0.1  # times the best, and what a first call may spend on page faults and threads


@frozen(eq=False)
class Bench:
    """All that is the same for every candidate. `expected` is what the unscheduled payload does with `arguments`."""

    objective: Objective
    entry: str
    threads: int | None
    cpu: str | None
    arguments: Sequence[Array]
    expected: Sequence[Array]
    tolerance: float

    def measure(self, text: str, best: float) -> Outcome:
        try:
            module = payload_ir.parse(text)
            kernel = self._compile(module)
            started = time.perf_counter()
            actual = kernel.signature.observe(kernel, self.arguments)[: len(self.expected)]
            cold = time.perf_counter() - started
            if difference := compare(actual, self.expected, self.tolerance):
                return Outcome("wrong", reason=difference)
            return Outcome("valid", self._time(kernel, cold, best) if self.objective == "time" else self._count(module))
        except Error as error:
            return Outcome("failed", reason=error.message)

    def race(self, texts: Sequence[str]) -> list[float]:
        """Each one's shortest call. They take turns, so that a change in the machine's speed touches them all."""
        kernels = [self._compile(payload_ir.parse(text)) for text in texts]
        deadline = time.perf_counter() + len(texts)
        turns = [[self._turn(kernel) for kernel in kernels] for _ in range(2)]
        while len(turns) < _RACE_TURNS and time.perf_counter() < deadline:
            turns.append([self._turn(kernel) for kernel in kernels])
        return [min(times) for times in zip(*turns, strict=True)]

    def _compile(self, module: Operation) -> Kernel:
        return payload_ir.compile(module, self.threads, entry=self.entry, cpu=self.cpu).flat

    def _time(self, kernel: Kernel, cold: float, best: float) -> float:
        if cold > _HOPELESS * best + _COLD_SECONDS:
            return cold
        shortest, deadline = math.inf, time.perf_counter() + 1
        for _ in range(_TURNS):
            shortest = min(shortest, self._turn(kernel))
            if shortest > _SLOWER * best or time.perf_counter() > deadline:
                break
        return shortest

    def _turn(self, kernel: Kernel) -> float:
        shortest, deadline = math.inf, time.perf_counter() + _TURN_SECONDS
        while shortest == math.inf or time.perf_counter() < deadline:
            passed = [np.copy(a) if i in kernel.signature.buffers else a for i, a in enumerate(self.arguments)]
            kernel.reset()
            started = time.perf_counter()
            kernel(*passed)
            shortest = min(shortest, time.perf_counter() - started)
        return shortest

    def _count(self, module: Operation) -> int:
        entry = find_entry(module, self.entry)
        if self.objective == "ops":
            return totals_of(Signature(entry), self.arguments).ops
        entry = isolate(entry)
        assert entry.parent is not None
        bufferize(Rewriter(), entry.parent, entry=entry)
        return totals_of(Signature(entry), self.arguments).peak
