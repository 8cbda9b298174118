"""Compiled programs that tell each nest's time."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from payload_ir.call_convention.arrays import Array
from payload_ir.core.ir import Operation
from payload_ir.native.runtime.timing import TimedKernel
from payload_ir.support.errors import Location
from transform_script.tuning.origins import NOWHERE
from transform_script.tuning.programs import Pieces
from transform_script.tuning.trials import Origin


class Lap(NamedTuple):
    """The seconds of one call, and of its nests."""

    total: float
    costs: Mapping[Origin, float]


def best_of(laps: Sequence[Lap]) -> Lap:
    return Lap(
        min(lap.total for lap in laps), {origin: min(lap.costs[origin] for lap in laps) for origin in laps[0].costs}
    )


class WholeRunner:
    def __init__(
        self, entry: Operation, origins: Mapping[Location, Origin], threads: int | None, cpu: str | None
    ) -> None:
        self._kernel, self._seconds = TimedKernel(entry, threads, cpu), 0.0
        self._origins = [origins.get(nest.location, NOWHERE) for nest in self._kernel.nests]
        self.reset = self._kernel.reset

    def __call__(self, *arguments: object) -> Any:
        started = time.perf_counter()
        results = self._kernel(*arguments)
        self._seconds = time.perf_counter() - started
        return results

    @property
    def lap(self) -> Lap:
        """Of the last call."""
        costs: dict[Origin, float] = defaultdict(float)
        for origin, seconds in zip(self._origins, self._kernel.seconds.tolist(), strict=True):
            costs[origin] += seconds
        return Lap(self._seconds, dict(costs))


class PieceRunner:
    """Runs the nests in turn, each on what the ones before it gave. Work on weights alone runs once, untimed."""

    def __init__(self, program: Pieces, kernel_of: Callable[[str], TimedKernel]) -> None:
        self._pieces = [(piece, kernel_of(piece.text)) for piece in program.pieces]
        self._values: dict[int, Array] = dict(program.weights)
        self._constant = set(program.weights)
        self.lap = Lap(0, {})

    def reset(self) -> None:
        """Pieces share no state."""

    def __call__(self, *arguments: Any) -> Any:
        values, costs, results = self._values, defaultdict[Origin, float](float), ()
        values.update(enumerate(arguments))
        for piece, kernel in self._pieces:
            has_run = bool(piece.outputs) and piece.outputs[0] in values
            is_constant = bool(piece.inputs and piece.outputs) and self._constant.issuperset(piece.inputs)
            if is_constant and has_run:
                continue
            out = [values[number] for number in piece.outputs] if has_run else None
            results = kernel(*(values[number] for number in piece.inputs), out=out)
            values.update(zip(piece.outputs, results, strict=False))
            if is_constant:
                self._constant.update(piece.outputs)
            elif piece.outputs:
                costs[piece.origin] += float(kernel.seconds.sum())
        self.lap = Lap(sum(costs.values()), dict(costs))
        return results
