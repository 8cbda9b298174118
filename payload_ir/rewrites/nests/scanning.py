"""New loops that visit the points of a perfect nest in another order.

The nest's bounds are inequalities between its counters. Each new loop gets those that are left once the variables of
the loops inside it are eliminated (Fourier-Motzkin), so triangles and skewed nests come out exact.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import NamedTuple

from payload_ir.analysis.bounds import known_multiple
from payload_ir.builders.loops import build_like, carry_over_marks
from payload_ir.core.ir import Operation, Value
from payload_ir.core.linear import Linear, Nonlinear
from payload_ir.core.rewriter import Rewriter
from payload_ir.interfaces.loops import Loop, Range
from payload_ir.rewrites.loops.ranges import guarded, move_all, opened, renamed, rounded_up, tightest, varies_in
from payload_ir.rewrites.loops.settle import settle
from payload_ir.rewrites.nests.perfect import beside_loops, name_of
from payload_ir.support.errors import Refusal
from payload_ir.symbolic.indices import as_value, emit, linear

MAX_INEQUALITIES = 500


class Axis(NamedTuple):
    """A loop to be, whose variable is `base` plus a multiple of `step`."""

    variable: Hashable
    like: Loop
    name: str | None
    base: Linear
    step: Linear
    starts: tuple[Linear, ...] = ()
    """Other sums that are known to be such values."""


def axis_of(nest: Sequence[Loop], loop: Loop) -> Axis:
    lower, step = opened(loop.span.lower), linear(loop.span.step)
    base = lower
    if varies_in(nest[0].op, lower) and (stride := step.as_constant):
        residues = {each.constant % stride for each in lower.choices("max")}
        if len(residues) == 1 and all(
            known_multiple(each - each.constant) % stride == 0 for each in lower.choices("max")
        ):
            base = Linear(residues.pop())
    return Axis(loop.counter, loop, loop.counter.name, base, step, () if base == lower else tuple(lower.choices("max")))


def inequalities_of(nest: Sequence[Loop]) -> list[Linear]:
    """Sums, linear in the counters, that are not negative just at the nest's points, steps aside."""
    root, counters, facts = nest[0].op, {loop.counter for loop in nest}, []
    for loop in nest:
        counter, step = Linear.atom(loop.counter), linear(loop.span.step)
        own = [_undivided(root, counter - each, step.as_constant) for each in opened(loop.span.lower).choices("max")]
        own += [_undivided(root, each - 1 - counter) for each in opened(loop.span.upper).choices("min")]
        unknown = (atom for form in own for atom in form.terms if atom not in counters)
        if varies_in(root, step) or any(varies_in(root, Linear.atom(atom)) for atom in unknown):
            raise Refusal(
                f"the range of `%{name_of(loop)}` changes within the nest, and not as a sum of the outer counters",
                loop.op.location,
                help="`licm` moves out a bound that never changes; otherwise name fewer loops",
            )
        facts += own
    return facts


def _undivided(root: Operation, fact: Linear, unit: int | None = 1) -> Linear:
    """The same inequality without a quotient of counters. `unit` divides the whole sum."""
    quotients = [atom for atom in fact.terms if isinstance(atom, Nonlinear) and varies_in(root, Linear.atom(atom))]
    if len(quotients) != 1:
        return fact
    (atom,) = quotients
    weight, divisor = fact.terms[atom], atom.right.as_constant or 0
    if atom.kind not in ("floordiv", "ceildiv") or divisor <= 0 or abs(weight) not in (1, unit):
        return fact
    floored = atom.left + (divisor - 1) * (atom.kind == "ceildiv")
    rest = fact - Linear.atom(atom) * weight
    return rest * divisor + (floored if weight > 0 else floored - (divisor - 1)) * weight


def limits_of(variables: Sequence[Hashable], facts: Sequence[Linear]) -> list[tuple[list[Linear], list[Linear]]]:
    """For each variable, what it is at least and what it is below, in terms of those before it."""
    limits = []
    for variable in reversed(variables):
        itself = Linear.atom(variable)
        parts = [(fact.terms.get(variable, 0), fact - itself * fact.terms.get(variable, 0)) for fact in facts]
        floors = [(weight, rest) for weight, rest in parts if weight > 0]
        ceilings = [(-weight, rest) for weight, rest in parts if weight < 0]
        limits.append(([(-rest).ceildiv(n) for n, rest in floors], [rest // n + 1 for n, rest in ceilings]))
        if len(floors) * len(ceilings) > MAX_INEQUALITIES:
            raise Refusal(f"a new bound would take more than {MAX_INEQUALITIES} inequalities", help="name fewer loops")
        combined = [low * m + high * n for n, low in floors for m, high in ceilings]
        kept = [_in_lowest_terms(fact) for fact in (*(rest for weight, rest in parts if not weight), *combined)]
        facts = Linear.extreme("min", kept).choices("min") if kept else []
    return limits[::-1]


def _in_lowest_terms(fact: Linear) -> Linear:
    return fact // (math.gcd(*fact.terms.values()) or 1)


def scan(rewriter: Rewriter, nest: Sequence[Loop], axes: Sequence[Axis], facts: Sequence[Linear]) -> list[Loop]:
    """Replace a nest by a loop for each axis. Every counter is a variable, and its loop's handles follow it."""
    root, loops, guards = nest[0].op, list[Loop](), list[Linear]()
    names: dict[Hashable, Linear] = {}
    variables = [axis.variable for axis in axes]
    with ExitStack() as inside:
        inside.enter_context(rewriter.before(root))
        for axis, (lowers, uppers) in zip(axes, limits_of(variables, facts), strict=True):
            if any(leaf in variables and leaf not in names for leaf in axis.base.leaves()):
                # Which values it takes is decided further in, so it takes all, and the others are passed over.
                guards.append(-((Linear.atom(axis.variable) - axis.base) % axis.step))
                axis = axis._replace(step=Linear(1))
            upper = tightest("min", [renamed(each, names) for each in uppers])
            span = Range(_first_value(axis, lowers, names), upper, emit(rewriter, axis.step))
            rewriter.location = axis.like.op.location
            loops.append(build_like(rewriter, axis.like, span, loops[-1].carried if loops else nest[0].inits))
            loops[-1].counter.name, names[axis.variable] = axis.name, Linear.atom(loops[-1].counter)
            inside.enter_context(rewriter.before(loops[-1].body.terminator))
        meanings = [names[loop.counter] for loop in nest]
        results = move_body(rewriter, nest, loops[-1], meanings, [renamed(guard, names) for guard in guards])
    for loop in reversed(loops):
        loop.set_yielded(rewriter, results)
        results = loop.results
    for old in nest:
        new = loops[variables.index(old.counter)]
        carry_over_marks(rewriter, old.op, new.op)
        rewriter.succeed(old.op, [new.op])
    rewriter.replace(root, results)
    settle(rewriter, loops[0].op)
    return loops


def _first_value(axis: Axis, lowers: Sequence[Linear], names: dict[Hashable, Linear]) -> Linear:
    base = renamed(axis.base, names)
    starts = [base, *(renamed(start, names) for start in axis.starts)]

    def on_step(form: Linear) -> Linear:
        stride = axis.step.as_constant
        is_on_step = form in starts or (stride and known_multiple(form - base) % stride == 0)
        return form if is_on_step else rounded_up(form, base, axis.step)

    return tightest("max", map(on_step, tightest("max", [renamed(each, names) for each in lowers]).choices("max")))


def move_body(
    rewriter: Rewriter, nest: Sequence[Loop], into: Loop, counters: Sequence[Linear], guards: Sequence[Linear]
) -> Sequence[Value]:
    """Move what a nest does at one point to the insertion point in a new loop. Returns what that is to yield."""
    values = [as_value(rewriter, form) for form in counters]
    for old, new in zip([*(loop.counter for loop in nest), *nest[-1].carried], [*values, *into.carried], strict=True):
        rewriter.replace_uses(old, new)
    ops = [*beside_loops(nest), *nest[-1].body.without_terminator()]
    return guarded(rewriter, into, guards, partial(move_all, rewriter, ops, nest[-1].yielded), into.carried)
