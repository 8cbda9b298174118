"""Timing compiled candidates on a machine whose speed drifts."""

from __future__ import annotations

import time
from collections.abc import Sequence

from transform_script.tuning.runners import Lap, Runner

_TURN_SECONDS = 0.02
_LEAST_TURNS, _TURNS, _RACE_TURNS = 3, 5, 15
_SLOWER = 1.5  # times the best: no further turn would make it a finalist
_HOPELESS, _COLD_SECONDS = 10, 0.1  # times the best, and what a first call may spend on page faults and threads


class Stopwatch:
    """Each candidate takes turns with an earlier one, the yardstick, and its times are scaled by how that has changed.

    The yardstick is the first that was timed, until one is much faster and so cheaper to run.
    """

    def __init__(self) -> None:
        self._yardstick: tuple[Runner, float] | None = None

    def time(self, runner: Runner, best: float) -> Lap:
        """It has been called once."""
        if runner.lap.total > _HOPELESS * best + _COLD_SECONDS:
            return runner.lap
        laps, drifts, deadline = list[Lap](), list[float](), time.perf_counter() + 1
        for _ in range(_TURNS):
            laps.append(_turn(runner))
            if self._yardstick is not None:
                drifts.append(_turn(self._yardstick[0]).total / self._yardstick[1])
            lap = _best_of(laps, 1 / min(drifts, default=1))
            if lap.total > _SLOWER * best or time.perf_counter() > deadline:
                break
        if lap.total and (self._yardstick is None or _SLOWER * lap.total < self._yardstick[1]):
            self._yardstick = runner, lap.total
        return lap


def race(runners: Sequence[Runner]) -> list[list[Lap]]:
    """Each one's best in each turn. They take turns, so that a change in the machine's speed touches them all."""
    deadline, turns = time.perf_counter() + len(runners), list[list[Lap]]()
    while len(turns) < _LEAST_TURNS or (len(turns) < _RACE_TURNS and time.perf_counter() < deadline):
        turns.append(list(map(_turn, runners)))
    return list(map(list, zip(*turns, strict=True)))


def _turn(runner: Runner) -> Lap:
    laps, deadline = list[Lap](), time.perf_counter() + _TURN_SECONDS
    while not laps or time.perf_counter() < deadline:
        runner.run()
        laps.append(runner.lap)
    return _best_of(laps)


def _best_of(laps: Sequence[Lap], scale: float = 1) -> Lap:
    costs = {origin: scale * min(lap.costs[origin] for lap in laps) for origin in laps[0].costs}
    return Lap(scale * min(lap.total for lap in laps), costs)
