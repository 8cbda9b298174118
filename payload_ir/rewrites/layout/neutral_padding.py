"""Keeps the iterations that padding adds to a structured op from changing its results or trapping.

The best way is to pad with values that make those iterations do nothing. Failing that, the body skips them.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import islice, product
from typing import NamedTuple

from payload_ir.analysis.combiners import KINDS, accumulation_of, combining_op, neutral
from payload_ir.analysis.effects import is_speculatable
from payload_ir.builders.loops import build_if, compare
from payload_ir.core.attributes import Attribute, FloatAttr, IntegerAttr, scalar
from payload_ir.core.ir import Block, Operation, Value
from payload_ir.core.linear import Linear
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import I1, INDEX, FloatType, IndexType, IntegerType, Type, element_of
from payload_ir.interfaces.flags import allows
from payload_ir.interfaces.structured import Structured
from payload_ir.support.errors import Refusal
from payload_ir.symbolic.constants import constant, constant_of, splat_of
from payload_ir.symbolic.indices import Index

Number = IntegerAttr | FloatAttr
_TRIES = 256  # combinations of padding values, which grow exponentially with the number of inputs


class PaddingPlan(NamedTuple):
    """A value for each operand (None is poison), and whether the body must also skip the added iterations."""

    values: Sequence[Number | None]
    needs_guard: bool


class _Outcome(NamedTuple):
    is_neutral: bool
    is_safe: bool


def plan_padding(view: Structured, loops: Collection[int], given: Sequence[Number | None] | None = None) -> PaddingPlan:
    """For an op whose `loops` get more iterations. Values that are `given` must be neutral."""
    if given is not None:
        for values in islice(product(*map(_with_either_sign, given)), _TRIES):
            if (outcome := _outcome(view, loops, values)).is_neutral:
                return PaddingPlan(values, not outcome.is_safe)
        # Zeros suit a sum of products, but an input that is not padded there may hold an infinity: that takes a guard.
        if not _outcome(view, loops, given, loosely=True).is_neutral:
            raise Refusal(
                f"the padding would take part in the reduction of `{view.op.name}`, and is not neutral for it",
                view.op.location,
                help="leave the padding values out, and harmless ones are chosen",
            )
        return PaddingPlan(given, True)
    choices = [_candidates(view, position, loops) for position in range(len(view.op.operands))]
    for values in islice(product(*choices), _TRIES):
        if all(_outcome(view, loops, values)):
            return PaddingPlan(values, False)
    return PaddingPlan([each[0] for each in choices], True)


def _with_either_sign(number: Number | None) -> list[Number | None]:
    """Whoever pads a sum with 0.0 means the zero that leaves a sum of -0.0 as it is."""
    is_zero = isinstance(number, FloatAttr) and number.bits == 0
    return [number, scalar(-0.0, number.type)] if number is not None and is_zero else [number]


def is_number(type: Type) -> bool:
    return isinstance(type, IntegerType | IndexType | FloatType)


def padding_value(rewriter: Rewriter, number: Number | None, type: Type) -> Value:
    return rewriter.value("ub.poison", (), type) if number is None else constant(rewriter, number, type)


def _candidates(view: Structured, position: int, loops: Collection[int]) -> list[Number | None]:
    type = element_of(view.op.operands[position].type)
    if not is_number(type):
        return [None]
    found = [scalar(0, type)]
    if (
        position < len(view.inputs)
        and view.reads(position)
        and not set(loops).isdisjoint(view.maps[position].positions)
    ):
        combining = (op for op in view.op.body if op.name in KINDS)
        is_float = isinstance(type, FloatType)
        found += [neutral(KINDS[op.name], type) for op in combining if combining_op(KINDS[op.name], type) == op.name]
        found += [scalar(number, type) for number in ((1, -math.inf) if is_float else (1,))]
    return [*dict.fromkeys(found)]


def _outcome(
    view: Structured, loops: Collection[int], values: Sequence[Number | None], loosely: bool = False
) -> _Outcome:
    outcomes = [_past_the_end(view, loop, values, loosely) for loop in loops]
    return _Outcome(all(each.is_neutral for each in outcomes), all(each.is_safe for each in outcomes))


def _past_the_end(view: Structured, loop: int, values: Sequence[Number | None], loosely: bool) -> _Outcome:
    """Fold a copy of the body, in which just the inputs that this loop runs off are known.

    `loosely`, every input is known, and either zero counts as neutral for a sum.
    """
    rewriter, scratch = Rewriter(), Block(argument.type for argument in view.op.body.arguments)
    known = dict(zip(view.op.body.arguments, scratch.arguments, strict=True))
    with rewriter.at_end(scratch):
        for argument, map, number in zip(view.op.body.arguments, view.input_maps, values, strict=False):
            if (loosely or loop in map.positions) and number is not None:
                known[argument] = constant(rewriter, number, argument.type)
        is_safe = all(list(_fold_copies(rewriter, view.op.body.without_terminator(), known)))
    revisited = [number for number, map in enumerate(view.init_maps) if loop not in map.positions]
    is_neutral = all(_keeps_running_value(view, number, known, loosely) for number in revisited)
    for op in reversed(scratch):  # the copies use values of the payload
        rewriter.erase(op)
    return _Outcome(is_neutral, is_safe)


def _fold_copies(rewriter: Rewriter, ops: Sequence[Operation], known: dict[Value, Value]) -> Iterator[bool]:
    """Yields whether each op can run on anything that it may be given."""
    for op in ops:
        copy = rewriter.clone(op, known)
        yield is_speculatable(copy)
        folded = copy.definition.fold(copy) if copy.definition.fold else None
        for result, found in zip(op.results, folded or (), strict=False):
            if isinstance(found, Attribute):
                found = rewriter.value("arith.constant", (), result.type, value=found)
            known[result] = found


def _keeps_running_value(view: Structured, init: int, known: Mapping[Value, Value], loosely: bool) -> bool:
    yielded = view.yielded[init]
    if known.get(yielded) is known[view.op.body.arguments[len(view.inputs) + init]]:
        return True
    combiner = accumulation_of(view, init)
    if combiner is None:
        return False
    term = constant_of(known.get(combiner.operand, combiner.operand))
    is_zero = combiner.kind == "add" and isinstance(term, FloatAttr) and term.value == 0
    if is_zero and (loosely or allows(combiner.op, "nsz") or _is_never_minus_zero(view, init, combiner.operand)):
        return True
    return term == combiner.neutral


def _is_never_minus_zero(view: Structured, init: int, term: Value) -> bool:
    """Of a sum, where that is all that adding 0.0 would change. It takes a start and terms that are all -0.0."""
    fill, square = view.inits[init].defined_by("linalg.fill"), term.defined_by("arith.mulf")
    start = splat_of(fill.group("inputs")[0] if fill else view.inits[init])
    is_unsigned = term.defined_by("math.exp", "math.absf") or (square and len(set(square.operands)) == 1)
    return (isinstance(start, FloatAttr) and start.bits == 0) or bool(is_unsigned and all(view.static_extents))


def loop_counter(rewriter: Rewriter, loop: int) -> Linear:
    return Linear.atom(rewriter.value("linalg.index", (), INDEX, dim=IntegerAttr(loop)))


def guard_body(rewriter: Rewriter, generic: Operation, limits: Sequence[tuple[Linear, Index]]) -> None:
    """Make the body do nothing unless each position, computed at its start, is below its limit."""
    view, terminator = Structured(generic), generic.body.terminator
    work = [op for op in generic.body.without_terminator() if op.name != "linalg.index"]
    running = generic.body.arguments[len(view.inputs) :]
    combiners = [accumulation_of(view, number) for number in range(len(running))]
    with rewriter.before(terminator):
        inside, *others = (compare(rewriter, "slt", position, limit) for position, limit in limits)
        for other in others:
            inside = rewriter.value("arith.andi", [inside, other], I1)

        def select(chosen: Value, otherwise: Value) -> Value:
            return rewriter.value("arith.select", [inside, chosen, otherwise], chosen.type)

        def original_body() -> Sequence[Value]:
            for op in work:
                rewriter.move(op)
            return view.yielded

        if not all(map(is_speculatable, work)):
            rewriter.set_operands(terminator, build_if(rewriter, inside, original_body, lambda: running))
            return
        for number, combiner in enumerate(combiners):
            if combiner is None:
                updated = select(view.yielded[number], running[number])
            else:  # masking the term leaves a combiner that later steps can still recognise
                term = select(combiner.operand, constant(rewriter, combiner.neutral, combiner.operand.type))
                updated = combiner.combine(rewriter, running[number], term)
            rewriter.set_operand(terminator, number, updated)
            if combiner is not None:
                rewriter.erase(combiner.op)
