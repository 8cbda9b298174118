"""Loop-invariant code motion."""

from __future__ import annotations

from collections.abc import Hashable
from functools import cached_property

from payload_ir.analysis.aliasing import Aliasing
from payload_ir.analysis.control_flow import edges_of, has_loop
from payload_ir.analysis.effects import effects_of, is_pinned, is_speculatable
from payload_ir.analysis.footprints import always_runs
from payload_ir.core.definition import EffectKind, Resource
from payload_ir.core.ir import Operation, Region
from payload_ir.core.rewriter import Rewriter
from payload_ir.interfaces.loops import Loop, is_loop


def licm(rewriter: Rewriter, root: Operation) -> None:
    """Move what gives the same results on every trip out of each loop, `root` included, innermost first."""
    for op in root.walk_post_order():
        if op.regions and (is_loop(op) or has_loop(op)):
            _Hoister(rewriter, op).run()


class _Hoister:
    def __init__(self, rewriter: Rewriter, loop: Operation) -> None:
        self.rewriter, self.loop = rewriter, loop
        self.aliasing = Aliasing()
        self.blocks = {block for region in loop.regions for block in region.blocks}

    @cached_property
    def written(self) -> set[Hashable]:
        return self.aliasing.keys_written(effects_of(self.loop))

    def run(self) -> None:
        for region in self.loop.regions:
            is_reached = self._always_enters(region)
            for op in region.blocks[0] if region.blocks else ():
                if not is_pinned(op) and self._is_invariant(op) and self._can_run_early(op, is_reached):
                    with self.rewriter.before(self.loop):
                        self.rewriter.move(op)
                elif is_reached:
                    is_reached = not _may_be_a_guard(op)

    def _always_enters(self, region: Region) -> bool:
        if is_loop(self.loop):
            return always_runs(Loop(self.loop))
        return all(edge.target is region for edge in edges_of(self.loop) if edge.source is None)

    def _is_invariant(self, op: Operation) -> bool:
        return all(operand.block not in self.blocks for inner in op.walk() for operand in inner.operands)

    def _can_run_early(self, op: Operation, is_reached: bool) -> bool:
        """`is_reached` says that every run of the loop gets to `op`, so that a trap in it was going to happen."""
        if is_speculatable(op):
            return True
        effects = effects_of(op)
        if effects is None or any(effect.kind is not EffectKind.READ for effect in effects):
            return False
        return is_reached and all(self.written.isdisjoint(self.aliasing.keys_read(e.buffer)) for e in effects)


def _may_be_a_guard(op: Operation) -> bool:
    """Whether it may end the run, as an assertion or a call may."""
    effects = effects_of(op)
    return effects is None or any(effect.on is Resource.RUN for effect in effects)
