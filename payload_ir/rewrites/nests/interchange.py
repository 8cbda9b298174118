"""Reordering the loops of a perfect nest."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from payload_ir.core.ir import Operation
from payload_ir.core.linear import Linear
from payload_ir.core.rewriter import Rewriter
from payload_ir.interfaces.loops import Loop
from payload_ir.rewrites.nests.perfect import dependences_of, perfect_nest
from payload_ir.rewrites.nests.scanning import axis_of, inequalities_of, scan
from payload_ir.support.errors import Refusal


def interchange(rewriter: Rewriter, op: Operation, order: Sequence[int]) -> None:
    """Loop `order[i]` of the nest at `op` becomes loop `i`."""
    check_order(op, order, len(order))
    nest = perfect_nest(rewriter, op, len(order), "interchange")
    if list(order) == sorted(order):
        return
    fixed = next(depth for depth, loop in enumerate(order) if loop != depth)
    moved, nest = [nest[position] for position in order[fixed:]], nest[fixed:]
    facts = inequalities_of(nest)
    times = [[Linear.atom(loop.counter) for loop in moved]]
    check_times(rewriter, nest, times, "these loops cannot be interchanged")
    scan(rewriter, nest, [axis_of(nest, loop) for loop in moved], facts)


def check_order(op: Operation, order: Sequence[int], count: int) -> None:
    if sorted(order) != list(range(count)):
        remedy = f"list the loops from 0 to {count - 1}, each once"
        raise Refusal(f"{list(order)} is no order of {count} loops", op.location, help=remedy)


def check_times(rewriter: Rewriter, nest: Sequence[Loop], times: Sequence[Sequence[Linear]], action: str) -> None:
    """Refuse unless the nest's points may run in the order of each of these times."""
    dependences, innermost = dependences_of(nest[0].op), nest[-1].op

    def within(time: Sequence[Linear], op: Operation) -> Sequence[Linear]:
        return time if innermost.contains(op) else ()

    orders = [partial(within, time) for time in times]
    for order in orders:
        if found := dependences.violated_by(order):
            raise found.refusal(action, found.skew_advice())
    dependences.rely(rewriter, dependences.kept_by(*orders))
