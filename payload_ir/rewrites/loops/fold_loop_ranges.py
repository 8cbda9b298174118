"""Moves an addition or a multiplication of a loop's counter into its bounds and step."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable
from functools import partial

from payload_ir.analysis.bounds import PayloadProver, lower_bound
from payload_ir.core.ir import Operation, Use, Value
from payload_ir.core.linear import Linear
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import INDEX, IntegerType, Type
from payload_ir.dialects.affine.operands import is_affine
from payload_ir.interfaces.accesses import access_of
from payload_ir.interfaces.extensions import INTEGER_EXTENSIONS
from payload_ir.interfaces.loops import Bound, Loop, Range, is_loop, loop_counted_by
from payload_ir.rewrites.driver import Patterns, Replacement, apply_patterns
from payload_ir.symbolic.constants import constant, integer_of
from payload_ir.symbolic.indices import Index, arithmetic_of, emit, exact, promises_no_wrap
from payload_ir.symbolic.prover import WORD

Interval = tuple[int, int]
_ARITHMETIC: dict[str, Callable[[int, int], int]] = {"arith.addi": operator.add, "arith.muli": operator.mul}
_USUAL = 1 << 24  # stands for an index that is taken not to wrap, so that huge constants still show that it would
_NEUTRAL = {"arith.addi": 0, "arith.muli": 1}


def fold_loop_ranges(rewriter: Rewriter, root: Operation) -> None:
    """Fold the ranges of `root` and the loops in it, until no more can be."""
    patterns = Patterns()
    # The pattern starts from the arithmetic, which the driver revisits when a fold gives it a counter as an operand.
    patterns.on(*_ARITHMETIC)(partial(_fold_into_range, set(filter(is_loop, root.walk()))))
    apply_patterns(rewriter, root, patterns, fold=False)


def _fold_into_range(loops: set[Operation], rewriter: Rewriter, op: Operation) -> Replacement:
    for counter, other in (op.operands, op.operands[::-1]):
        loop = loop_counted_by(counter)
        if loop is None or (owner := loop.op) not in loops or "mapping" in owner.attributes:
            continue
        if any(use.op is not op for use in counter.uses):
            continue
        name, amount = ("arith.muli", 2) if other is counter else (op.name, other)
        if (op.name != "arith.addi") if other is counter else owner.contains(other):
            continue
        if name == "arith.muli" and integer_of(amount) is None and is_affine(owner):  # its step is a constant
            continue
        spans = loop.ranges
        span = spans[counter.position]
        if _keeps_the_trips(span, name, amount, counter.type, loop.is_unsigned, _cannot_wrap(op)):
            with rewriter.before(owner):
                lower, upper = (_apply(rewriter, name, emit(rewriter, end), amount, counter.type) for end in span[:2])
                step = _apply(rewriter, name, span.step, amount, counter.type) if name == "arith.muli" else span.step
                spans[counter.position] = Range(lower, upper, step)
                loop.set_ranges(rewriter, spans)
            return counter
    return None


def _apply(rewriter: Rewriter, name: str, left: Index, right: Index, type: Type) -> Index:
    a, b = integer_of(left), integer_of(right)
    if a is not None and b is not None:
        return _ARITHMETIC[name](a, b)
    if _NEUTRAL[name] in (a, b):
        return right if a == _NEUTRAL[name] else left
    if name == "arith.muli" and a == 0:
        return 0
    operands = [index if isinstance(index, Value) else constant(rewriter, index, type) for index in (left, right)]
    return rewriter.value(name, operands, type)


def _cannot_wrap(op: Operation) -> bool:
    """Whether `index` arithmetic promises so, or ends only in subscripts and bounds, which are taken not to."""
    pending = [] if promises_no_wrap(op) else [op]
    for each in pending:
        for use in each.result.uses:
            user = use.op
            if arithmetic_of(user, Linear.atom) is not None or user.name == "affine.apply":
                pending += [user] if user not in pending else []
            elif not _is_subscript_or_bound(use):
                return False
    return op.result.type == INDEX


def _is_subscript_or_bound(use: Use) -> bool:
    op = use.op
    if (access := access_of(op)) is not None:
        return use != access.stored
    return use not in Loop(op).init_uses if is_loop(op) else bool(op.definition.subset or op.definition.view)


def _keeps_the_trips(span: Range, name: str, amount: Index, type: Type, is_unsigned: bool, is_small: bool) -> bool:
    """Whether the new range is the image of the old one: the order of values is kept, and none wraps."""
    width = type.width if isinstance(type, IntegerType) else 64
    if width == 1 or (name == "arith.muli" and (lower_bound(amount) or 0) < 1):
        return False
    if is_unsigned and any(lower_bound(index) is None for index in (span.lower, span.upper, span.step, amount)):
        return False
    least, most = 0 if is_unsigned else -(1 << width - 1), (1 << width - 1) - 1

    prover = PayloadProver()
    amounts, lower, upper, step = (_interval(prover, index, type, is_small) for index in (amount, *span))

    def image(interval: Interval) -> Interval:
        corners = [_ARITHMETIC[name](*pair) for pair in itertools.product(interval, amounts)]
        return min(corners), max(corners)

    trips = span.trips.as_constant
    # The counter is compared once more, after its last step.
    past = lower[1] + max(trips, 0) * step[1] if trips is not None else upper[1] + step[1] - 1
    intervals = [lower, upper, step, (past, past)]
    intervals += [image(lower), image(upper), image((past, past)), image(step) if name == "arith.muli" else step]
    return all(least <= low and high <= most for low, high in intervals)


def _interval(prover: PayloadProver, index: Bound, type: Type, is_small: bool) -> Interval:
    """The values that an integer may have."""
    form = exact(index)
    low, high = prover.lowest(form), prover.highest(form)
    if type == INDEX:
        least, most = (-_USUAL, _USUAL) if is_small else (WORD[0], WORD[-1])
        return min(least, high or 0) if low is None else low, max(most, low or 0) if high is None else high
    widened = index.defined_by(*INTEGER_EXTENSIONS) if isinstance(index, Value) else None
    narrow = widened.operand("in").type if widened else type
    assert isinstance(narrow, IntegerType)
    if widened is not None and widened.name == "arith.extui":
        return 0, (1 << narrow.width) - 1
    return -(1 << narrow.width - 1) if low is None else low, (1 << narrow.width - 1) - 1 if high is None else high
