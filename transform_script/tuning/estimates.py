"""A rough cost for a nest, from its counted work and its footprints in registers and caches. It only ranks."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from payload_ir.core.definition import Trait
from payload_ir.core.ir import Block, Operation, Value
from payload_ir.core.linear import Linear
from payload_ir.core.memory import Access
from payload_ir.core.types import FloatType, ShapedType, Type, VectorType, byte_size, element_of
from payload_ir.evaluate.work import Work
from payload_ir.interfaces.accesses import access_of
from payload_ir.interfaces.costs import cost_of
from payload_ir.interfaces.loops import Loop, is_loop
from payload_ir.interfaces.structured import is_structured
from payload_ir.interfaces.views import locate
from payload_ir.symbolic.indices import linear
from payload_ir.target import Target

_LINE_BYTES = 64
_WAY_BYTES = 4096  # addresses that are a multiple of this apart compete for one set of a cache
_ISSUED_PER_CYCLE = 2  # of arithmetic, and of loads and stores
_LATENCY = 4  # cycles from one step of a running sum to the next
_SPARE_REGISTERS = 2
_L2_BYTES_PER_CYCLE, _FAR_BYTES_PER_CYCLE = 32, 16


class Estimate(NamedTuple):
    """In cycles."""

    issuing: float
    from_l2: float
    from_beyond: float


def estimate_of(nest: Operation, work: Work, target: Target, threads: int) -> Estimate:
    blocks = (block for op in nest.walk() if not is_structured(op) for region in op.regions for block in region.blocks)
    issuing = sum(work.counts[block] * _cycles(block, target) for block in blocks)
    issuing += sum(work.counts[op] * (len(op.operands) + cost_of(op).ops) for op in nest.walk() if cost_of(op).extents)
    footprints = _Footprints(nest, work)
    trips = footprints.trips(nest) if is_loop(nest) and Loop(nest).is_parallel else 1
    busiest = math.ceil(trips / threads) / trips  # thread's share
    return Estimate(
        busiest * issuing,
        busiest * footprints.traffic(target.l1_bytes) / _L2_BYTES_PER_CYCLE,
        busiest * footprints.traffic(target.l2_bytes) / _FAR_BYTES_PER_CYCLE,
    )


def _registers(type: Type, target: Target) -> int:
    if not isinstance(type, VectorType) or not type.rank:
        return 1
    *rows, length = type.static_shape
    return math.prod(rows) * math.ceil(length / target.lanes(type.element))


def _cycles(block: Block, target: Target) -> float:
    """Of one run of its own ops."""
    moves = sum(_registers(access.value.type, target) for access in map(access_of, block) if access)
    arithmetic = 0.0
    for op in block:
        cost = cost_of(op)
        if op.results and not cost.extents and (cost.flops or op.has(Trait.ELEMENTWISE)):
            type = op.results[0].type
            terms = (cost.flops or 0) / (2 * type.count if isinstance(type, VectorType) else 2)
            arithmetic += _registers(type, target) * max(1, terms)
    carried = Loop(block.op).carried if block.op and is_loop(block.op) else ()
    sums = [v.type for v in carried if isinstance(v.type, VectorType | FloatType)]
    spilled = max(0, sum(_registers(type, target) for type in sums) + _SPARE_REGISTERS - target.vector_registers)
    return max(max(arithmetic, moves) / _ISSUED_PER_CYCLE + 2 * spilled, _LATENCY * bool(sums)) + 0.5


def _element(access: Access) -> tuple[Value, Sequence[Linear]]:
    """Where it lies in the first array of which its own is a view or a later state."""
    array, subscripts = access.array.value, access.subscripts
    while True:
        array, subscripts = locate(array, subscripts)
        owner = array.op or array.block.op
        if owner is not None and is_loop(owner):
            loop = Loop(owner)
            earlier = dict(zip((*loop.carried, *loop.results), 2 * loop.inits, strict=False)).get(array)
        else:
            write = access_of(owner) if owner is not None and array.op else None
            earlier = write.array.value if write and write.is_write else None
        if earlier is None:
            return array, subscripts
        array = earlier


class _Footprint(NamedTuple):
    fetched: int
    room: int
    """What it takes of a cache. Short rows whose distance is a large power of two leave most sets unused."""


class _Footprints:
    """The bytes of each array that one run of each loop fetches, and the room that one of its trips takes."""

    def __init__(self, nest: Operation, work: Work) -> None:
        self._work = work
        self._runs: dict[Operation, dict[Value, int]] = defaultdict(dict)
        self._trips: dict[Operation, dict[Value, int]] = defaultdict(dict)
        for access in filter(None, map(access_of, nest.walk())):
            array, subscripts = _element(access)
            loops = [op for op in access.op.ancestors() if is_loop(op)]
            sizes = [self._bytes(access, array, subscripts, loops[:swept]) for swept in range(len(loops) + 1)]
            for loop, trip, run in zip(loops, sizes, sizes[1:], strict=False):
                self._trips[loop][array] = max(trip.room, self._trips[loop].get(array, 0))
                self._runs[loop][array] = max(run.fetched, self._runs[loop].get(array, 0))

    def trips(self, loop: Operation) -> float:
        """On average."""
        assert loop.block is not None
        return max(1, self._work.counts[Loop(loop).body] / max(1, self._work.counts[loop.block]))

    def _last_values(self, loops: Sequence[Operation]) -> Iterator[tuple[Value, Linear, int]]:
        """Each counter, outermost first, with its first value and how far it goes from there."""
        for op in reversed(loops):
            loop = Loop(op)
            for counter, span in zip(loop.counters, loop.ranges, strict=True):
                trips = span.trips.as_constant or self.trips(op)
                yield counter, linear(span.lower), round((trips - 1) * (linear(span.step).as_constant or 1))

    def _bytes(
        self, access: Access, array: Value, subscripts: Sequence[Linear], loops: Sequence[Operation]
    ) -> _Footprint:
        moved: dict[Hashable, int] = {}

        def distance(form: Linear) -> int:
            return abs((form.substitute(lambda leaf: moved.get(leaf, 0)) - form.substitute(lambda _: 0)).constant)

        for counter, first, length in self._last_values(loops):
            moved[counter] = distance(first) + length
        reach = [*[1] * len(subscripts), *access.sizes][len(access.sizes) :]
        shape = array.type.shape if isinstance(array.type, ShapedType) else ()
        *rows, row = [
            min(distance(s) + n, size or 1 << 40) for s, n, size in zip(subscripts, reach, shape, strict=False)
        ] or [1]
        element = byte_size(element_of(array.type))
        line = min(_LINE_BYTES, element * (shape[-1] or _LINE_BYTES)) if shape else element
        length = math.ceil(row * element / line) * line
        spacing = math.gcd(element * (shape[-1] or 1), _WAY_BYTES) if shape else 0
        return _Footprint(math.prod(rows) * length, math.prod(rows) * max(length, spacing))

    def traffic(self, cache_bytes: int) -> float:
        """The outermost loops whose trips fit the cache fetch what they touch once in each run."""
        fitting = {loop for loop, sizes in self._trips.items() if sum(sizes.values()) <= cache_bytes}
        outermost = (loop for loop in fitting if fitting.isdisjoint(loop.ancestors()))
        return sum(self._work.counts[loop.block] * sum(self._runs[loop].values()) for loop in outermost if loop.block)
