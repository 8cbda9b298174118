"""What `bench` measures."""

from __future__ import annotations

import math
import statistics
import time
from collections.abc import Sequence
from typing import NamedTuple

from payload_ir.call_convention.arrays import Array
from payload_ir.call_convention.prototype import Runnable
from payload_ir.core.ir import Operation
from payload_ir.evaluate.work import predict_work
from payload_ir.native.lowering.pipeline import isolate

_MOST_CALLS = 10_000


class Timing(NamedTuple):
    best_ms: float
    median_ms: float
    calls: int


def time_calls(kernel: Runnable, arguments: Sequence[Array], seconds: float) -> Timing:
    """Call for about that long, and at least once."""
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while not times or (time.perf_counter() < deadline and len(times) < _MOST_CALLS):
        kernel.reset()
        started = time.perf_counter_ns()
        kernel(*arguments)
        times.append((time.perf_counter_ns() - started) / 1e6)
    return Timing(min(times), statistics.median(times), len(times))


def count_flops(function: Operation, arguments: Sequence[Array]) -> int | None:
    """In one call. None if the count depends on the data."""
    entry = isolate(function)
    counts = map(predict_work(entry, arguments).flops_of, entry.walk())
    total = sum(math.nan if count is None else count for count in counts)
    return None if math.isnan(total) else int(total)
