"""One loop in place of a perfect nest, with the same order."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from contextlib import suppress
from itertools import pairwise

from payload_ir.analysis.footprints import is_fixed_before
from payload_ir.builders.loops import bound_value, build_like, carry_over_marks, compare
from payload_ir.core.ir import Operation
from payload_ir.core.linear import Linear
from payload_ir.core.rewriter import Rewriter
from payload_ir.interfaces.loops import Loop, Range, is_serial_loop
from payload_ir.rewrites.loops.count_in_index import assert_advances
from payload_ir.rewrites.loops.ranges import facts_of_range, opened, renamed, tightest, varies_in
from payload_ir.rewrites.loops.settle import settle
from payload_ir.rewrites.loops.split_loop import divisor_of
from payload_ir.rewrites.nests.perfect import next_in_nest, perfect_nest
from payload_ir.rewrites.nests.scanning import inequalities_of, limits_of, move_body
from payload_ir.support.errors import Refusal
from payload_ir.symbolic.indices import as_value, linear, without_extremes


def coalesce(rewriter: Rewriter, op: Operation, depth: int | None = None) -> Operation:
    """Of that many loops, or of as many as can be. The new loop has the handles of them all.

    It counts through the box around the nest's points, and passes over the corners that a triangle leaves.
    """
    nest = perfect_nest(rewriter, op, depth or 2, "coalesce")
    facts = inequalities_of(nest)
    while depth is None:
        try:
            with rewriter.transaction():
                deeper = [*nest, next_in_nest(rewriter, nest, "coalesce")]
                nest, facts = deeper, inequalities_of(deeper)
        except Refusal:
            break
    root = nest[0].op
    with rewriter.before(root):
        box = [_side(rewriter, nest, loop, facts) for loop in nest]
        for level, loop in enumerate(nest, 1):
            assert_advances(rewriter, loop, Linear.extreme("min", [count for _, _, count in box[:level]]))
        new = build_like(rewriter, nest[0], Range(0, math.prod(count for _, _, count in box)), nest[0].inits)
    names: dict[Hashable, Linear] = {}
    rest = Linear.atom(new.counter)
    for loop, (first, step, count) in reversed(list(zip(nest, box, strict=True))):
        divisor = count if count != 0 else Linear(1)
        names[loop.counter], rest = first + (rest if loop is nest[0] else rest % divisor) * step, rest // divisor
    guards = [renamed(fact, names) for loop in nest for fact in _membership(root, loop)]
    with rewriter.before(new.body.terminator):
        new.set_yielded(rewriter, move_body(rewriter, nest, new, [names[loop.counter] for loop in nest], guards))
    new.counter.name = "_".join(filter(None, (loop.counter.name for loop in nest))) or None
    carry_over_marks(rewriter, root, new.op)
    for loop in nest:
        rewriter.succeed(loop.op, [new.op])
    rewriter.replace(root, new.results)
    settle(rewriter, new.op)
    return new.op


def coalesce_bands(rewriter: Rewriter, op: Operation) -> list[Operation]:
    """Coalesce each run of loops in a nest whose ranges do not depend on each other. Returns the new loops."""
    made, nest = [], _only_loops_from(op)
    while len(nest) > 1:
        root, depth = nest[0], 1
        while depth < len(nest) and is_fixed_before(map(linear, Loop(nest[depth]).span), root):
            depth += 1
        for size in range(depth, 1, -1):
            with suppress(Refusal), rewriter.transaction():
                _carry_starting_values(rewriter, list(map(Loop, nest[:size])))
                made.append(root := coalesce(rewriter, root, size))
                break
        nest = _only_loops_from(root)[1:]
    return made or [coalesce(rewriter, op)]


def _carry_starting_values(rewriter: Rewriter, nest: Sequence[Loop]) -> None:
    """Where the innermost body reads what an outer loop carried into its trip, the whole nest carries that too."""
    last = nest[-1]
    for depth, outer in enumerate(nest[:-1]):
        inner = nest[depth + 1 :]
        for position, carried in enumerate(outer.carried):
            if not any(map(last.op.contains, carried.users)) or any(position >= len(loop.carried) for loop in nest):
                continue
            if any(loop.inits[position] is not around.carried[position] for around, loop in pairwise(nest)):
                continue
            kept, results = nest[0].inits[position], []
            for loop in nest:
                kept, result = loop.carry(rewriter, kept)
                results.append(result)
            with rewriter.at_start(last.body):
                start = last.carried[position]
                for loop in inner:
                    is_first = compare(rewriter, "eq", loop.counter, bound_value(rewriter, loop, loop.span.lower))
                    start = rewriter.value("arith.select", [is_first, start, kept], kept.type)
            rewriter.replace_uses(carried, start, lambda use: last.op.contains(use.op))
            for loop, yielded in zip(nest, [*results[1:], start], strict=True):
                loop.set_yielded(rewriter, [*loop.yielded[:-1], yielded])


def _only_loops_from(op: Operation) -> list[Operation]:
    nest = [op]
    while is_serial_loop(nest[-1]) and len(inside := list(filter(is_serial_loop, nest[-1].body))) == 1:
        nest += inside
    return nest


def _side(
    rewriter: Rewriter, nest: Sequence[Loop], loop: Loop, facts: Sequence[Linear]
) -> tuple[Linear, Linear, Linear]:
    """The first value, the step and the number of values that a counter has in the box."""
    root, span = nest[0].op, loop.span
    first, end, step = opened(span.lower), opened(span.upper), divisor_of(loop)
    if varies_in(root, first) or varies_in(root, end):
        lowers, uppers = limits_of([loop.counter, *(other.counter for other in nest if other != loop)], facts)[0]
        first, step = (tightest("max", lowers), Linear(1)) if varies_in(root, first) else (first, step)
        end = tightest("min", uppers)
    count = tightest("max", [(end - first).ceildiv(step), Linear(0)])
    first, step = without_extremes(rewriter, first), without_extremes(rewriter, step)
    return first, step, Linear.atom(as_value(rewriter, count)) if count.terms else count


def _membership(root: Operation, loop: Loop) -> list[Linear]:
    """What the box does not see to, of a counter's being in its range."""
    counter, lower, upper = Linear.atom(loop.counter), opened(loop.span.lower), opened(loop.span.upper)
    if not varies_in(root, lower) and not varies_in(root, upper):
        return []
    on_step = [-((counter - lower) % linear(loop.span.step))] if varies_in(root, lower) else []
    return [*facts_of_range(counter, lower, upper), *on_step]
