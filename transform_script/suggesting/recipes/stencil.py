"""A pipeline of stencils: each stage slides down a few stored rows, so that it is computed once and stays in cache."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

from attrs import frozen

from payload_ir.core.ir import Operation, Value
from payload_ir.core.types import byte_size, is_tensor
from payload_ir.interfaces.boxes import Subarray
from payload_ir.interfaces.views import base_of
from payload_ir.rewrites.algebra.flatten_rows import has_flat_rows
from payload_ir.target import Target
from transform_script.language import tree as t
from transform_script.suggesting.epilogues import start_handles
from transform_script.suggesting.hints import add_cache_hints
from transform_script.suggesting.nodes import call
from transform_script.suggesting.recipe import Free, Recipe
from transform_script.suggesting.rows import PAD, RowGroup, fills_of, is_planar_window, row_group
from transform_script.suggesting.section import Section, Sizes
from transform_script.suggesting.tiles import WORTH_THREADS, spread
from transform_script.suggesting.work import Work, size_in_bytes

_VECTORS = 4  # that pass from stage to stage in registers
_FEW_TAPS = 9  # an op that reads no more is bound by memory, and gains nothing from rows that share their loads
_SHARING_ROWS = 4
_STRIP_ROWS = 32


@frozen
class Stencil(Recipe):
    rank = 29

    group: RowGroup

    @classmethod
    def find(cls, last: Operation, free: Free, target: Target) -> Self | None:
        if last not in free or not last.results:
            return None
        sink = free[last]
        plane = math.prod(sink.extents[loop] for loop in sink.wide_results[-2:]) * byte_size(sink.element)
        is_large = plane > target.l2_bytes // 2  # layers of a network are better taken a plane at a time
        group = row_group(sink, free, target, windows=is_large)
        loops, works = group.members[sink], list(group.members)
        if not loops or sink.wide_results[-1] in loops or any(work.depth > 1 and not work.slides for work in works):
            return None
        if sink.slides:
            return cls(group) if is_large and is_planar_window(sink) and (works[1:] or _pads_of(works)) else None
        return cls(group) if group.has_halo or any(work.slides for work in works) or _pads_of(works) else None

    @property
    def ops(self) -> Sequence[Operation]:
        return [work.op for work in self.group.members]

    @property
    def noun(self) -> str:
        return "stencil"

    def write(self, section: Section) -> None:
        works, sink, target = list(self.group.members), self.group.sink, section.target
        section.handle(sink.op, "result")
        stages: list[t.Expression] = [section.handle_of_all("before", self.ops[:-1])] if works[1:] else []
        stages += [*fills_of(works), *([call("match", PAD)] if _pads_of(works) else [])]
        loops, column = self.group.members[sink], sink.wide_results[-1]
        if is_interleaved := _is_interleaved(sink, loops, target):
            flat = [work.op for work in works if _is_interleaved(work, self.group.members[work], target)]
            section.step("flatten", section.handle_of_all("interleaved", flat), last=2)
            loops, column = loops[:-1], loops[-1]
        has_threads = sum(work.iterations for work in works) >= WORTH_THREADS

        if any(base_of(pad.operand("source")).op in self.ops for pad in _pads_of(works)):
            section.comment = f"{sink.shape_text}, and what leads to it, in strips that overlap"  # pads stop the slide
            strip = section.param("strip", _STRIP_ROWS, (8, 16, 64, 128))
            section.tile(sink.op, {**dict.fromkeys(loops, 1), loops[-1]: strip}, stages, parallel=has_threads)
            return _sum_in_registers(section, works)

        section.comment = f"{sink.shape_text}, and what leads to it, sliding down a few rows"
        is_plain = not is_interleaved and not any(work.slides for work in works)
        is_heavy = is_plain and max(len(work.structured.inputs) for work in works) > _FEW_TAPS
        height = _SHARING_ROWS if is_heavy else 1
        if has_threads:
            section.tile(sink.op, spread(sink, loops, height), stages, parallel=True)
        rows = section.param("rows", height, (1, 2, 3, 4, 6))
        section.tile(sink.op, {**dict.fromkeys(loops, 1), loops[-1]: rows}, stages, slide=True)
        lanes = target.lanes(sink.element)
        if is_heavy:
            _fetch_next_rows(section, self.group, height)
            for work, own in self.group.members.items():
                block: Sizes = {own[-1]: rows, work.wide_results[-1]: lanes}
                sizes = [block.get(loop, 1) for loop in range(len(work.extents))]
                section.step("vectorize", section.handle(work.op), sizes=sizes)
            return None
        if together := _in_step(works, -2 if is_interleaved else -1):
            columns = section.param("columns", _VECTORS * lanes, (lanes, 2 * lanes, 8 * lanes))
            section.tile(sink.op, {column: columns}, [section.handle_of_all("in_step", together), *fills_of(works)])
        _sum_in_registers(section, [work for work in works if work.op not in together])
        return add_cache_hints(section, works, math.prod(sink.extents[column:]))


def _is_interleaved(work: Work, rows: Sequence[int], target: Target) -> bool:
    """Whether its last loop runs over the few channels of a pixel, which would leave most lanes empty."""
    is_short = work.extents[-1] < target.lanes(work.element) and work.wide_results[-1] == len(work.extents) - 1
    return is_short and len(rows) > 1 and rows[-1] == len(work.extents) - 2 and has_flat_rows(work.structured, 2)


def _sum_in_registers(section: Section, works: Sequence[Work]) -> None:
    for work in works:
        if work.slides and (start := start_handles(section, work)):
            *rows, column = work.wide_results
            sizes = {**dict.fromkeys(rows, 1), column: _VECTORS * section.target.lanes(work.element)}
            section.tile(work.op, sizes, start)


def _fetch_next_rows(section: Section, group: RowGroup, rows: int) -> None:
    """Of each large image, and of the result: blocks write parts of several cache lines, which stream badly."""
    inside, sink = {work.op for work in group.members}, group.sink
    lowest: dict[Value, tuple[Work, int]] = {sink.op.results[0]: (sink, len(sink.structured.inputs))}
    for root, taps in _taps(list(group.members)).items():
        if root.op not in inside and root.shaped.rank > 1:
            work, position, _ = max(taps, key=lambda tap: tap.part.box[-2].offset.constant)
            lowest[root] = work, position
    for image, (work, position) in lowest.items():
        if size_in_bytes(image.type) > section.target.l2_bytes and (width := image.shaped.shape[-1]):
            ahead = rows * width * byte_size(image.shaped.element)
            section.step("prefetch", section.handle(work.op), operand=position, ahead=ahead)


class _Tap(NamedTuple):
    reader: Work
    position: int
    part: Subarray


def _taps(works: Sequence[Work]) -> dict[Value, list[_Tap]]:
    """For each tensor that these ops read, who reads which part of it."""
    found: dict[Value, list[_Tap]] = {}
    for work in works:
        for position, value in enumerate(work.structured.inputs):
            if is_tensor(value.type):
                part = Subarray.behind(value)
                found.setdefault(part.root, []).append(_Tap(work, position, part))
    return found


def _pads_of(works: Sequence[Work]) -> list[Operation]:
    """The pads that are read at several shifts, or through a window."""
    shifted = (
        root
        for root, taps in _taps(works).items()
        if len({tap.part for tap in taps}) > 1 or any(tap.reader.slides for tap in taps)
    )
    return [pad for root in shifted if (pad := root.defined_by(PAD))]


def _in_step(works: Sequence[Work], first: int) -> list[Operation]:
    """The stages of which a few columns of the last need just the same columns. Others would compute some twice.

    The columns are the dimensions from `first` on.
    """
    taps, found = _taps(works), [works[-1]]
    for work in reversed(works[:-1]):
        reads = [tap for result in work.op.results for tap in taps.get(result, ())]
        is_whole = all(tap.reader in found and not tap.reader.slides for tap in reads)
        if is_whole and len({tap.part.box[first:] for tap in reads}) == 1:
            found.append(work)
    return [work.op for work in found[1:]]
