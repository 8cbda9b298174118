"""Where a call's time goes, and how far each nest is from what the machine can do."""

from __future__ import annotations

import math
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from attrs import asdict, frozen

from payload_ir.call_convention.arrays import Array, dtype_of
from payload_ir.core.ir import Operation, Value
from payload_ir.core.linear import Linear
from payload_ir.core.types import MemRefType, TensorType, byte_size
from payload_ir.evaluate.work import Work, predict_work
from payload_ir.interfaces.boxes import extent_of
from payload_ir.native import targets
from payload_ir.native.runtime.imports import Links
from payload_ir.native.runtime.timing import TimedKernel
from payload_ir.support.cgroups import usable_cores
from payload_ir.support.errors import Location
from transform_script.report.peaks import PAST_THE_CACHES, Peaks
from transform_script.report.places import place
from transform_script.report.stages import Stages, names_in
from transform_script.steps.filters import work_of

_MOST_CALLS = 10_000
_PRODUCTS = ("contraction", "convolution")


@frozen
class Nest:
    """`flops` and `bytes` are None if only running would count them. `bytes` counts each array that it uses once."""

    name: str
    sources: list[str]
    """The layers or values that it computes, those with the most work first."""
    location: str
    seconds: float
    share: float
    flops: int | None
    bytes: int | None
    bound: str | None
    """Which of "compute" and "memory" would take longer at the machine's peak."""
    of_peak: float | None
    """That time, over `seconds`."""


@frozen
class Profile:
    seconds: float
    calls: int
    cpu: str
    threads: int
    peak_flops: float
    """In a second, as is `peak_bytes`, which is of memory beyond the caches."""
    peak_bytes: float
    nests: list[Nest]

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


def profile_of(
    function: Operation,
    unscheduled: Operation,
    stages: Stages,
    arguments: Sequence[Array],
    seconds: float,
    threads: int | None,
    cpu: str | None,
    links: Links = (),
) -> Profile:
    """Each nest's shortest time in about that many seconds of calls, in program order."""
    threads = threads or usable_cores()
    kernel, calls = TimedKernel(function, threads, cpu, links), list[Array]()
    passed, deadline = [array.copy() for array in arguments], time.perf_counter() + seconds
    while len(calls) < 2 or (time.perf_counter() < deadline and len(calls) < _MOST_CALLS):
        kernel.reset()
        started = time.perf_counter()
        kernel(*passed)
        elapsed, own = time.perf_counter() - started, kernel.seconds
        calls.append(np.append(own, elapsed - own.sum()))
    least = np.min(calls, axis=0)  # in a long call, something always disturbs some nest
    total, times = float(least.sum()), least[:-1]
    work, peaks = predict_work(kernel.entry, arguments), Peaks(threads, cpu)
    given = dict(zip(kernel.entry.body.arguments, arguments, strict=True))
    nests = []
    useful = _useful_flops(kernel.nests, work, _flops_of_products(unscheduled, predict_work(unscheduled, arguments)))
    for op, taken, flops in zip(kernel.nests, times.tolist(), useful, strict=True):
        size, sources = _bytes(op, given), _sources(op, work, stages)
        ideal = {"compute": (flops or 0) / peaks.flops, "memory": size / peaks.bandwidth(size) if size else 0}
        bound = max(ideal, key=ideal.__getitem__) if any(ideal.values()) and flops is not None else None
        of_peak = ideal[bound] / taken if bound and taken else None
        name = next(iter(sources), op.name)
        nests.append(Nest(name, sources, place(op.location), taken, taken / total, flops, size, bound, of_peak))
    return Profile(
        total, len(calls), targets.named(cpu).cpu, threads, peaks.flops, peaks.bandwidth(PAST_THE_CACHES), nests
    )


def _flops(root: Operation, work: Work) -> float:
    """NaN if only running would count them."""
    return sum(math.nan if count is None else count for count in map(work.flops_of, root.walk()))


def _flops_of_products(root: Operation, work: Work) -> dict[Location, float]:
    """By their place in the payload. Only products keep theirs: other ops are merged."""
    found = defaultdict[Location, float](float)
    for op in root.walk():
        if op.name == "vector.contract" or work_of(op) in _PRODUCTS:
            found[op.location] += _flops(op, work)
    return found


def _useful_flops(nests: Sequence[Operation], work: Work, asked: Mapping[Location, float]) -> Iterator[int | None]:
    """A product counts for no more than the payload asks: the lanes past a tile's edge are no work done."""
    products, totals = [_flops_of_products(nest, work) for nest in nests], defaultdict[Location, float](float)
    for location, count in (item for own in products for item in own.items()):
        totals[location] += count
    idle = {at: 1 - asked[at] / total for at, total in totals.items() if asked.get(at, total) < total}
    for nest, own in zip(nests, products, strict=True):
        total = _flops(nest, work) - sum(count * idle.get(location, 0) for location, count in own.items())
        yield None if math.isnan(total) else round(total)


def _sources(nest: Operation, work: Work, stages: Stages) -> list[str]:
    """Only the ops that compute count, if there are any: a slice or a constant may have come from anywhere."""
    flops: Counter[str] = Counter()
    for op in nest.walk():
        if (count := work.flops_of(op)) and op.location in stages:
            flops[stages[op.location]] += count
    computing = [name for name, _ in flops.most_common()]
    return list(dict.fromkeys([*computing, *names_in([nest], stages)])) or names_in(nest.walk(), stages)


def _bytes(nest: Operation, arguments: dict[Value, Array]) -> int | None:
    """A destination is counted as the result that it becomes."""
    read = {value for value in (*nest.operands, *nest.captured()) if not _is_blank(value)}
    read -= set(nest.operands[-len(nest.results) :]) if nest.results and nest.regions else set()
    sizes = [_size(value, arguments) for value in (*read, *nest.results)]
    return None if None in sizes else sum(filter(None, sizes))


def _is_blank(value: Value) -> bool:
    return isinstance(value.type, TensorType) and value.op is not None and value.op.definition.allocation is not None


def _size(value: Value, arguments: dict[Value, Array]) -> int | None:
    if not isinstance(value.type, TensorType | MemRefType) or dtype_of(value.type) is None:
        return 0

    def number(leaf: Any) -> Any:
        return (
            arguments[leaf[0]].shape[leaf[1]] if isinstance(leaf, tuple) and leaf[0] in arguments else Linear.atom(leaf)
        )

    sizes = [extent_of(value, axis).substitute(number).as_constant for axis in range(value.type.rank)]
    return None if None in sizes else math.prod(size or 0 for size in sizes) * byte_size(value.type.element)
