"""Finding the loops that are perfectly nested from a given one."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from payload_ir.analysis.effects import effects_of, is_pinned, is_pure, is_speculatable
from payload_ir.analysis.failures import can_fail
from payload_ir.analysis.footprints import always_runs
from payload_ir.core.definition import EffectKind
from payload_ir.core.ir import Operation
from payload_ir.core.rewriter import Rewriter
from payload_ir.interfaces.loops import Loop, is_serial_loop
from payload_ir.rewrites.loops.count_in_index import count_in_index
from payload_ir.rewrites.loops.split_loop import serial_loop
from payload_ir.support.errors import Refusal

if TYPE_CHECKING:
    from payload_ir.analysis.loop_dependences import Dependences


def dependences_of(roots: Operation | Sequence[Operation]) -> Dependences:
    """Only a schedule that asks this pays for loading isl."""
    from payload_ir.analysis.loop_dependences import Dependences

    return Dependences(roots)


def name_of(loop: Loop) -> str:
    """For messages, and as the handle in a remedy."""
    return next((counter.name for counter in loop.counters if counter.name), "loop")


def hoist_invariants(rewriter: Rewriter, root: Operation, loop: Loop) -> None:
    """Move before `root` the harmless ops of a loop's body that need nothing from inside it."""
    for op in loop.body.without_terminator():
        if not op.regions and not is_pinned(op) and is_speculatable(op) and not any(map(root.contains, op.operands)):
            with rewriter.before(root):
                rewriter.move(op)


def hands_down(outer: Loop, position: int, inner: Loop) -> int | None:
    """If a carried value only goes through an inner loop and straight on to the next trip, its number there."""
    carried, yielded = outer.carried[position], outer.yielded[position]
    is_private = yielded.op is inner.op and len(carried.uses) == len(yielded.uses) == 1
    return yielded.position if is_private and inner.inits[yielded.position] is carried else None


def perfect_nest(rewriter: Rewriter, op: Operation, depth: int, verb: str) -> list[Loop]:
    """That many loops, each counting in `index`. Whatever lies between them can go into the innermost."""
    nest = [count_in_index(rewriter, serial_loop(op, verb))]
    while len(nest) < depth:
        nest.append(next_in_nest(rewriter, nest, verb))
    return nest


def next_in_nest(rewriter: Rewriter, nest: Sequence[Loop], verb: str) -> Loop:
    root, outer = nest[0].op, nest[-1]
    inside = [op for op in outer.body if is_serial_loop(op)]
    name, problem = name_of(outer), f"cannot {verb} more than {len(nest)} loop{'s' * (len(nest) > 1)} here"
    if len(inside) != 1:
        remedy = f"`distribute({name})` gives each its own" if inside else "name a loop further out, or fewer loops"
        found = f"{len(inside)} loops side by side" if inside else "no serial loop directly inside it"
        raise Refusal(f"{problem}: the loop over `%{name}` has {found}", outer.op.location, help=remedy)
    inner = count_in_index(rewriter, Loop(inside[0]))
    hoist_invariants(rewriter, root, outer)
    if (obstacle := _obstacle(rewriter, [*nest, inner])) is not None:
        raise Refusal(
            f"{problem}: this `{obstacle.name}` stands beside the loop over `%{name_of(inner)}`",
            obstacle.location,
            help=f"`distribute({name})` gives it a loop of its own, and `sink({name})` moves it into the inner one",
        )
    handed = [hands_down(outer, position, inner) for position in range(len(outer.carried))]
    if handed != list(range(len(inner.carried))):
        raise Refusal(
            f"{problem}: the loops over `%{name}` and `%{name_of(inner)}` do not carry just the same values",
            inner.op.location,
            help="each value must go straight into the inner loop and back; keep any other in a buffer",
        )
    return inner


def beside_loops(nest: Sequence[Loop]) -> list[Operation]:
    """The ops between the loops of a nest, outermost first."""
    loops = {loop.op for loop in nest}
    return [op for loop in nest[:-1] for op in loop.body.without_terminator() if op not in loops]


def only_reads(op: Operation) -> bool:
    effects = effects_of(op)
    return not op.regions and effects is not None and all(effect.kind is EffectKind.READ for effect in effects)


def _obstacle(rewriter: Rewriter, nest: Sequence[Loop]) -> Operation | None:
    """An op between the loops that could not be run in the innermost instead, any number of times."""
    between = beside_loops(nest)
    for op in between:
        is_reached = all(always_runs(loop) for loop in nest if not loop.op.contains(op))
        if not only_reads(op) or (not is_reached and can_fail(op)):
            return op
    if loads := {op for op in between if not is_pure(op)}:
        dependences = dependences_of(nest[0].op)
        for found in dependences.all():
            if found.source in loads or found.sink in loads:
                return found.source if found.source in loads else found.sink
        dependences.rely(rewriter)
    return None
