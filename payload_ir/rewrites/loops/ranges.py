"""Loop ranges as sums to compute with, and the guards that keep a statement to a part of one."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence

from payload_ir.analysis.bounds import PayloadProver, is_nonnegative
from payload_ir.core.attributes import AffineMapAttr, IntegerSetAttr
from payload_ir.core.ir import Operation, Value
from payload_ir.core.linear import Linear
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import INDEX
from payload_ir.dialects.affine.operands import is_affine, spelled
from payload_ir.interfaces.loops import Bound, Loop
from payload_ir.rewrites.loops.lower_affine import lowered
from payload_ir.symbolic.indices import EXTREMES, as_value, linear, without_extremes

_MOST_OPENED = 8  # minima and maxima in one bound


def opened(bound: Bound) -> Linear:
    """The bound as a sum, seen through the ops that take minima and maxima too, unless it divides their results."""
    budget = _MOST_OPENED

    def open_sum(form: Linear) -> Linear:
        nonlocal budget
        for atom, weight in list(form.terms.items()):
            op = atom.defined_by(*EXTREMES) if isinstance(atom, Value) and atom.type == INDEX and budget else None
            if op is not None:
                budget -= 1
                choices = [linear(operand) for operand in op.operands]
                if (map := op.find("map", AffineMapAttr)) is not None:
                    choices = map.value.apply(choices)
                extreme = Linear.extreme(EXTREMES[op.name], [open_sum(choice) for choice in choices])
                return form + (extreme - Linear.atom(atom)) * weight  # a sum of several would have too many choices
        return form

    return open_sum(linear(bound))


def tightest(kind: str, forms: Iterable[Linear]) -> Linear:
    """The `min` or `max` of these sums, less those that are proved never to decide it."""
    choices, sign, prover = Linear.extreme(kind, forms).choices(kind), 1 if kind == "min" else -1, PayloadProver()
    for choice in choices[::-1]:
        if any(other is not choice and prover.proves((choice - other) * sign) for other in choices):
            choices.remove(choice)
    return Linear.extreme(kind, choices)


def renamed(form: Linear, names: Mapping[Hashable, Linear]) -> Linear:
    return form.substitute(lambda leaf: names[leaf] if leaf in names else Linear.atom(leaf))


def varies_in(root: Operation, form: Linear) -> bool:
    return any(not isinstance(leaf, Value) or root.contains(leaf) for leaf in form.leaves())


def rounded_up(form: Linear, base: Linear, step: Linear) -> Linear:
    """The first of `base + n * step`, for any integer n, that is not below `form`."""
    return base + (form - base).ceildiv(step) * step


def facts_of_range(counter: Linear, lower: Linear, upper: Linear) -> list[Linear]:
    """The sums that are not negative just where `lower <= counter < upper`."""
    return [*(counter - each for each in lower.choices("max")), *(each - 1 - counter for each in upper.choices("min"))]


def redefine_counter(rewriter: Rewriter, loop: Loop, meaning: Linear) -> None:
    """What the loop's body took for its counter is now this sum, in which the counter has its new values."""
    if meaning.as_atom is not loop.counter:
        uses = list(loop.counter.uses)
        with rewriter.at_start(loop.body):
            value = as_value(rewriter, meaning)
        for use in uses:
            rewriter.set_operand(*use, value)


def guarded(
    rewriter: Rewriter,
    loop: Loop,
    facts: Iterable[Linear],
    build: Callable[[], Sequence[Value]],
    otherwise: Sequence[Value] = (),
) -> Sequence[Value]:
    """Build something that runs only where no fact is negative, under a branch of the loop's dialect if that needs one.

    Returns what `build` does, or else `otherwise`.
    """
    open_facts = [without_extremes(rewriter, fact) for fact in dict.fromkeys(facts) if not is_nonnegative(fact)]
    if not open_facts:
        return build()
    map, operands = spelled(open_facts)
    condition = {"condition": IntegerSetAttr(map.value, (False,) * len(open_facts))}
    op = rewriter.create("affine.if", operands, [value.type for value in otherwise], condition, regions=2)
    then, other = op.regions
    with rewriter.at_end(rewriter.add_block(then)):
        rewriter.create("affine.yield", build())
    if otherwise:
        with rewriter.at_end(rewriter.add_block(other)):
            rewriter.create("affine.yield", otherwise)
    return (op if is_affine(loop.op) else lowered(rewriter, op)).results


def move_all(rewriter: Rewriter, ops: Iterable[Operation], results: Sequence[Value] = ()) -> Sequence[Value]:
    """For `guarded`: move these ops to the insertion point, and give these results."""
    for op in ops:
        rewriter.move(op)
    return results
