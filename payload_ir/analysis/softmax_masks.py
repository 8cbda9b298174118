"""The terms of a softmax that its mask may let through, as far as index arithmetic shows."""

from __future__ import annotations

import math
from typing import NamedTuple

from payload_ir.analysis.bounds import PayloadProver
from payload_ir.analysis.formulas import (
    TERM,
    Extents,
    Formula,
    extremes,
    is_negation,
    negated,
    number,
    predicate_in,
    simplified,
)
from payload_ir.core.linear import Linear
from payload_ir.core.types import F32, F64, I1

_CASTS = ("arith.extf", "arith.truncf")
_HEADROOM = 8  # so many numbers of this size can be added without wrapping


class Softmax(NamedTuple):
    score: Formula
    most: Formula
    total: Formula
    is_empty: Formula | None
    """The test for a row that is all -inf, if that gives zeros and not NaN."""
    is_rounded: bool
    """Whether the weights go through fewer bits than they were computed in."""

    @property
    def reductions(self) -> list[Formula]:
        """Those to which a score of -inf adds nothing, as long as one term remains."""
        return [self.most, self.total, *(self.is_empty.leaves() if self.is_empty else ())]


def softmax_of(weight: Formula) -> Softmax | None:
    """If the weight is `exp(x - max(x)) / sum(exp(x - max(x)))`, perhaps with 0 for rows that are all -inf."""
    is_empty, is_rounded = None, False
    while weight.name in _CASTS or (weight.name == "arith.select" and weight.parts[1].number == 0 and not is_empty):
        is_rounded |= weight.name == "arith.truncf"
        is_empty = is_empty if weight.name in _CASTS else weight.parts[0]
        weight = weight.parts[-1]
    if weight.name != "arith.divf" or weight.type not in (F32, F64):
        return None
    power, total = weight.parts
    total = total.parts[0] if total.name == "arith.truncf" else total
    summed = _term(total, "arith.addf", 0)
    if summed is None or _unwidened(summed) != power or power.name != "math.exp" or power.parts[0].name != "arith.subf":
        return None
    score, most = power.parts[0].parts
    # A maximum may pass over NaN, whose power makes all the weights NaN anyway, unless it also finds empty rows.
    maxima = ["arith.maximumf", *([] if is_empty and _tested(is_empty) == most else ["arith.maxnumf"])]
    if score not in (_term(most, name, -math.inf) for name in maxima):
        return None
    if is_empty is not None and _tested(is_empty) != most:
        any_counts = _term(negated(is_empty), "arith.ori", 0)
        test = negated(any_counts) if any_counts else _term(is_empty, "arith.andi", 1)
        if test is None or _tested(test) != _unwidened(score):
            return None
    return Softmax(score, most, total, is_empty, is_rounded)


def _unwidened(formula: Formula) -> Formula:
    while formula.name == "arith.extf":
        formula = formula.parts[0]
    return formula


def _term(reduction: Formula, combiner: str, start: float) -> Formula | None:
    if reduction.name != "reduce" or reduction.parts[1].number != start or reduction.parts[0].name != combiner:
        return None
    first, second = reduction.parts[0].parts
    return second if first.name == "running" else first if second.name == "running" else None


def _tested(test: Formula) -> Formula | None:
    """What this compares with -inf."""
    return _unwidened(test.parts[0]) if predicate_in(test) == "oeq" and test.parts[1].number == -math.inf else None


class Limit(NamedTuple):
    """A score is masked out unless `comparison` is `truth`, which it is where `gap` is not negative."""

    comparison: Formula
    truth: bool
    gap: Linear


def limits_of(score: Formula, extents: Extents) -> list[Limit]:
    """Those that give the terms a start or an end."""
    found: list[Limit] = []
    pending = [score]
    for each in pending:
        if each.name in ("arith.addf", *_CASTS):
            pending += each.parts
        elif each.name == "arith.select" and -math.inf in (part.number for part in each.parts[1:]):
            keeps = each.parts[2].number == -math.inf
            found += _implied(each.parts[0], keeps, extents)
            pending.append(each.parts[1 if keeps else 2])
    return [limit for limit in found if limit.gap.terms.get(TERM) in (1, -1) and [*limit.gap.leaves()].count(TERM) == 1]


def _implied(condition: Formula, truth: bool, extents: Extents) -> list[Limit]:
    found: list[Limit] = []
    pending = [(condition, truth)]
    for each, holds in pending:
        if each.name == ("arith.andi" if holds else "arith.ori"):
            pending += [(part, holds) for part in each.parts]
        elif is_negation(each):
            pending.append((each.parts[0], not holds))
        elif each.name == "arith.cmpi":
            left, right = (_unwrapped(part, extents) for part in each.parts)
            if left is not None and right is not None:
                gaps = {"sle": right - left, "slt": right - left - 1, "sge": left - right, "sgt": left - right - 1}
                if (gap := gaps.get(predicate_in(each) or "")) is not None:
                    found.append(Limit(each, holds, gap if holds else -gap - 1))
    return found


def _unwrapped(formula: Formula, extents: Extents) -> Linear | None:
    """The sum, if it is proved to be the same number."""
    ends = None if formula.sum is None else extremes(formula.sum, extents)
    return formula.sum if ends and all(PayloadProver().fits(end * _HEADROOM) for end in ends) else None


def within(score: Formula, limits: list[Limit]) -> Formula:
    """The score where no gap is negative, but for the sign of a zero."""
    if score.name == "arith.select":
        condition = _decided(score.parts[0], {limit.comparison: limit.truth for limit in limits})
        if condition.number is not None:
            return within(score.parts[1 if condition.number else 2], limits)
        return score._replace(parts=(condition, *(within(part, limits) for part in score.parts[1:])))
    if score.name not in ("arith.addf", *_CASTS):
        return score
    parts = tuple(within(part, limits) for part in score.parts)
    terms = [part for part in parts if part.number != 0]
    return terms[0] if len(terms) == 1 < len(parts) else score._replace(parts=parts)


def _decided(condition: Formula, known: dict[Formula, bool]) -> Formula:
    if condition in known:
        return number(known[condition], I1)
    if condition.source or condition.type != I1:
        return condition
    return simplified(condition._replace(parts=tuple(_decided(part, known) for part in condition.parts)))
