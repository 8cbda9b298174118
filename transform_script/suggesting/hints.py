"""For data too large to cache: fetch the next tile during the longest pass, and write past the caches."""

from __future__ import annotations

from collections.abc import Sequence

from payload_ir.core.memory import Shows
from payload_ir.core.types import byte_size, element_of
from payload_ir.interfaces.views import base_of
from transform_script.suggesting.section import Section
from transform_script.suggesting.work import Work, size_in_bytes

_PAST_THE_CACHES = 8 << 20  # bytes
_LEAST_AHEAD, _MOST_AHEAD = 2048, 16384  # bytes


def add_cache_hints(section: Section, works: Sequence[Work], tile_elements: int) -> None:
    """The ops are computed together, and the last gives the result."""
    inside, sink = {work.op for work in works}, works[-1]
    if not sink.op.results:
        return
    reads = [
        (work, position, base_of(value, Shows.SLICE))
        for work in works
        for position, value in enumerate(work.structured.inputs)
        if base_of(value, Shows.SLICE).op not in inside and size_in_bytes(value.type) >= _PAST_THE_CACHES
        if work.structured.maps[position].is_identity
    ]
    for value in dict.fromkeys(value for _, _, value in reads if len(inside) > 1):
        work, position, _ = max((read for read in reads if read[2] is value), key=lambda read: _effort(read[0]))
        ahead = min(max(_LEAST_AHEAD, tile_elements * byte_size(element_of(value.type))), _MOST_AHEAD)
        section.step("prefetch", section.handle(work.op), operand=position, ahead=ahead)
    is_in_order = all(map.is_identity or not map.is_permutation for map in sink.structured.maps)
    if size_in_bytes(sink.op.results[0].type) >= _PAST_THE_CACHES and is_in_order:
        section.step("stream", section.handle(sink.op))


def _effort(work: Work) -> int:
    """Instructions in its body, roughly."""
    return sum(10 if op.name.startswith("math.") else 1 for op in work.op.body) * byte_size(work.element)
