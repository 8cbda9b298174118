"""A sum of many terms, and the elementwise op that finishes each of its tiles."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Self

from attrs import frozen

from payload_ir.analysis.kinds import Kind
from payload_ir.core.ir import Operation
from transform_script.language import tree as t
from transform_script.suggesting.nodes import call
from transform_script.suggesting.recipe import Free, Recipe
from transform_script.suggesting.section import Section, Sizes
from transform_script.suggesting.work import Work, classify


def start_of(work: Work) -> Operation | None:
    """The fill or broadcast that gives the sums their first value."""
    init = work.structured.inits[0]
    start = classify(init.op) if init.op else None
    is_cheap = start is not None and (start.kind is Kind.FILL or (start.kind is Kind.COPY and len(init.uses) == 1))
    return init.op if is_cheap else None


def producer(section: Section, work: Work, operand: int) -> t.Expression:
    return call("producer", section.handle(work.op), operand=operand)


def start_handles(section: Section, work: Work) -> list[t.Expression]:
    return [producer(section, work, len(work.structured.inputs))] if start_of(work) else []


@frozen
class WithEpilogue(Recipe):
    """What the recipes for such ops share. The group has no `epilogue` if no elementwise op is the only reader."""

    anchor: Work
    epilogue: Work | None

    @classmethod
    def ending_in(cls, last: Operation, free: Free, is_wanted: Callable[[Work], bool]) -> Self | None:
        """The anchor is the last op, or else its last private operand that is a product or a window."""
        if (sink := free.get(last)) is None:
            return None
        if sink.product or sink.slides:
            return cls(sink, None) if is_wanted(sink) else None
        structured = sink.structured
        if any(structured.reductions) or not all(map.is_permutation for map in structured.init_maps):
            return None
        for value, map in reversed(list(zip(structured.inputs, structured.input_maps, strict=True))):
            work = free.get(value.op) if value.op else None
            is_private = all(use.op is last and structured.maps[use.position] == map for use in value.uses)
            if (
                work
                and (work.product or work.slides)
                and is_private
                and map.is_permutation
                and len(work.op.results) == 1
            ):
                return cls(work, sink) if is_wanted(work) else None
        return None

    @property
    def ops(self) -> Sequence[Operation]:
        return [work.op for work in (self.anchor, self.epilogue) if work]

    @property
    def claimed(self) -> Sequence[Operation]:
        return [*self.ops, *filter(None, [start_of(self.anchor)])]

    @property
    def noun(self) -> str:
        return self.anchor.noun

    def describe(self, section: Section) -> None:
        loops = zip(self.anchor.structured.static_extents, self.anchor.structured.reductions, strict=True)
        terms = "?" if any(extent is None and reduces for extent, reduces in loops) else self.anchor.depth
        section.comment = f"{self.anchor.shape_text} results of {terms} terms each"
        if self.epilogue:
            section.comment += f"; {section.handle(self.epilogue.op).name} finishes each tile"

    def fused(self, section: Section) -> list[t.Expression]:
        """The producers that go into the loops of the last op."""
        return [*([section.handle(self.anchor.op)] if self.epilogue else []), *start_handles(section, self.anchor)]

    def renumbered(self, sizes: Sizes) -> Sizes:
        """From the anchor's loops to those of the last op."""
        if self.epilogue is None:
            return sizes
        epilogue = self.epilogue.structured
        read = epilogue.maps[epilogue.op.operands.index(self.anchor.op.result)].positions
        loops = dict(zip(self.anchor.structured.init_maps[0].positions, read, strict=True))
        return {loops[loop] or 0: size for loop, size in sizes.items()}
