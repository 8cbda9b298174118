"""The terms of a softmax that its mask may let through, as far as index arithmetic shows."""

from __future__ import annotations

import math
from typing import NamedTuple

from payload_ir.analysis.formulas import RUNNING, Formula, as_sum, number
from payload_ir.core.linear import Linear

_MASKED = number(-math.inf)
_ORDERED_EQUAL = 1  # the predicate of `arith.cmpf`


class Softmax(NamedTuple):
    score: Formula
    reductions: list[Formula]
    """Those to which a score of -inf adds nothing, as long as one term remains."""


def softmax_of(weight: Formula) -> Softmax | None:
    """If the weight is `exp(x - max(x)) / sum(exp(x - max(x)))`, perhaps with 0 for rows that are all -inf."""
    empty = None
    if weight.name == "arith.select" and weight.parts[1] == number(0):
        empty, _, weight = weight.parts
    if weight.name != "arith.divf":
        return None
    power, total = weight.parts
    if power.name != "math.exp" or power.parts[0].name != "arith.subf" or _term(total, "arith.addf", 0) != power:
        return None
    score, most = power.parts[0].parts
    if _term(most, "arith.maximumf", -math.inf) != score:
        return None
    if empty is None or _tested(empty) == most:
        return Softmax(score, [most, total])
    test = _term(empty, "arith.andi", 1) or _term(empty, "arith.andi", -1)
    return Softmax(score, [most, total, empty]) if test and _tested(test) == score else None


def _term(reduction: Formula, combiner: str, start: float) -> Formula | None:
    if reduction.name != "reduce" or reduction.parts[1] != number(start) or reduction.parts[0].name != combiner:
        return None
    first, second = reduction.parts[0].parts
    return second if first == RUNNING else first if second == RUNNING else None


def _tested(test: Formula) -> Formula | None:
    """What this compares with -inf."""
    if test.name != "arith.cmpf" or test.detail != _ORDERED_EQUAL or test.parts[1] != _MASKED:
        return None
    return test.parts[0].parts[0] if test.parts[0].name == "arith.extf" else test.parts[0]


def unmasked(score: Formula) -> list[Linear]:
    """Sums of which none is negative, unless the score is masked out."""
    found: list[Linear] = []
    pending = [score]
    for each in pending:
        if each.name == "arith.addf":
            pending += each.parts
        elif each.name == "arith.select" and _MASKED in each.parts[1:]:
            keeps = each.parts[2] == _MASKED
            found += _implied(each.parts[0], keeps)
            pending.append(each.parts[1 if keeps else 2])
    return found


def _implied(condition: Formula, truth: bool) -> list[Linear]:
    found: list[Linear] = []
    pending = [(condition, truth)]
    for each, holds in pending:
        if each.name == ("arith.andi" if holds else "arith.ori"):
            pending += [(part, holds) for part in each.parts]
        elif each.name == "arith.xori" and each.parts[1] in (number(1), number(-1)):
            pending.append((each.parts[0], not holds))
        elif each.name == "arith.cmpi":
            left, right = map(as_sum, each.parts)
            if left is not None and right is not None:
                gaps = {"sle": right - left, "slt": right - left - 1, "sge": left - right, "sgt": left - right - 1}
                if (gap := gaps.get(str(each.detail))) is not None:
                    found.append(gap if holds else -gap - 1)
    return found
