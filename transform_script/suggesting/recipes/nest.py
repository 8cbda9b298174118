"""A nest of scalar loops over buffers. `suggesting/nests/` has the plans."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Self

from attrs import frozen

from payload_ir.core.ir import Operation
from payload_ir.core.memory import Access
from payload_ir.core.types import ShapedType, is_memref
from payload_ir.interfaces.loops import Loop, is_loop
from payload_ir.interfaces.structured import is_structured
from payload_ir.target import Target
from transform_script.suggesting.nests import traffic
from transform_script.suggesting.recipe import Free, Recipe
from transform_script.suggesting.section import Section

_MAX_LOOPS = 32
_MAX_PAIRS = 300  # of a write and an access to its buffer: each step that is tried asks isl about every one
_WORTH_PLANNING = 64  # iterations


def _pairs(accesses: Sequence[Access]) -> int:
    counts = Counter(access.array.value for access in accesses)
    return sum(counts[access.array.value] for access in accesses if access.is_write)


@frozen
class LoopNest(Recipe):
    rank = 10

    root: Operation

    @classmethod
    def find(cls, last: Operation, free: Free, target: Target) -> Self | None:
        if not is_loop(last) or any(map(is_structured, last.walk())):
            return None
        loops, accesses = traffic.loops_in(last), traffic.accesses_in(last)
        is_scalar = all(is_memref(a.array.value.type) and not isinstance(a.value.type, ShapedType) for a in accesses)
        is_simple = len(loops) <= _MAX_LOOPS and all(Loop(loop).counters for loop in loops)
        is_simple &= _pairs(accesses) <= _MAX_PAIRS
        return (
            cls(last) if accesses and is_scalar and is_simple and traffic.iterations(last) >= _WORTH_PLANNING else None
        )

    @property
    def ops(self) -> Sequence[Operation]:
        return [self.root]

    @property
    def noun(self) -> str:
        return "nest"

    def write(self, section: Section) -> None:
        from transform_script.suggesting.nests.draft import Draft
        from transform_script.suggesting.nests.planner import plan_nest

        written = (access.array.value.name for access in traffic.accesses_in(self.root) if access.is_write)
        names = ", ".join(f"%{name}" for name in dict.fromkeys(written) if name)
        section.comment = f"loops, {traffic.depth(self.root)} deep" + f", that write {names}" * bool(names)
        draft = Draft(section, self.root)
        with draft.writing():
            plan_nest(draft, self.root)
