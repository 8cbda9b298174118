"""Steps that simplify. Each takes the whole module unless it is given a target."""

from __future__ import annotations

import inspect
from typing import Annotated

from payload_ir.core.ir import Operation, Value
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import INDEX
from payload_ir.rewrites import patterns
from payload_ir.rewrites.cleanup import canonicalize as simplifying
from payload_ir.rewrites.cleanup import cse as merging
from payload_ir.rewrites.cleanup import dce as pruning
from payload_ir.rewrites.cleanup import inline as inlining
from payload_ir.rewrites.cleanup.dead_stores import erase_dead_stores
from payload_ir.rewrites.cleanup.dead_symbols import erase_dead_symbols
from payload_ir.rewrites.cleanup.extremes import simplify_extreme
from payload_ir.rewrites.loops import fold_loop_ranges as range_folding
from payload_ir.rewrites.loops import licm as hoisting
from payload_ir.rewrites.marks.declare_effects import declare_effects
from payload_ir.support.errors import Refusal
from transform_script.steps.declaration import Flag, Kind, Name, Ops, Scope, one_of, step
from transform_script.steps.inspection import are_values
from transform_script.steps.navigation import match


def _outermost(target: list[Operation]) -> list[Operation]:
    """Cleaning an op covers those inside it, and may erase them."""
    chosen = dict.fromkeys(target)
    return [op for op in chosen if not any(outer in chosen for outer in op.ancestors())]


@step(example="canonicalize()")
def canonicalize(rewriter: Rewriter, target: Scope) -> None:
    """Fold constants, simplify ops and control flow, and erase dead ops, until nothing changes. Results stay exact.

    for i in 0..1: y = x + 0   ->   y = x
    """
    for root in _outermost(target):
        simplifying.canonicalize(rewriter, root)


def _are_sets(value: object) -> bool:
    names = value if isinstance(value, list) else [value]
    return all(isinstance(name, str) and name in patterns.SETS for name in names)


_SET_NAMES = one_of(*patterns.SETS).description
PatternSets = Annotated[str | list[str], Kind(f"{_SET_NAMES}, or a list of those", _are_sets, is_text=True)]


@step(example='apply_patterns(["unit_dimensions", "slices"])')
def apply_patterns(rewriter: Rewriter, sets: PatternSets, *, target: Scope) -> None:
    """Apply sets of local rewrites until none matches, folding constants and erasing dead ops on the way.

    Unlike those of `canonicalize`, they choose one form over another, so a set may undo what another did. The sets are:
    """
    for root in _outermost(target):
        patterns.apply_sets(rewriter, root, [sets] if isinstance(sets, str) else sets)


apply_patterns.__doc__ = "\n".join(
    [inspect.getdoc(apply_patterns) or "", "", *(f"- `{name}`: {each.summary}" for name, each in patterns.SETS.items())]
)


@step(example="cse()")
def cse(rewriter: Rewriter, target: Scope) -> None:
    """Replace each op by an equal one that has run before it, and erase dead ops. Handles hold the survivor.

    Reads merge unless something between them may write the same memory.

        a = x * y; b = y * x; f(a, b)   ->   a = x * y; f(a, a)
    """
    for root in _outermost(target):
        merging.cse(rewriter, root)


@step(example="dce()")
def dce(rewriter: Rewriter, target: Scope, stores: Flag = False, symbols: Flag = False) -> None:
    """Erase ops whose results are unused and that change nothing. A check of a subscript or a divisor stays.

    `stores` also erases writes that nothing can read, and `symbols` private functions and globals that nothing uses.

        a = exp(x); return x   ->   return x
    """
    for root in _outermost(target):
        pruning.dce(rewriter, root)
        if stores:
            erase_dead_stores(rewriter, root)
            pruning.dce(rewriter, root)
        if symbols:
            erase_dead_symbols(rewriter, root)


def _are_ranges(value: object) -> bool:
    def is_range(item: object) -> bool:
        match item:
            case [list(values), int(), int()]:
                return are_values(values) and all(value.type == INDEX for value in values)
        return False

    return isinstance(value, list) and all(map(is_range, value))


Ranges = Annotated[list[tuple[list[Value], int, int]], Kind("a list of [index values, start, stop]", _are_ranges)]


@step(example='simplify_extremes(match("affine.min"), ranges=[[results(size), 0, 64]])')
def simplify_extremes(rewriter: Rewriter, target: Ops, ranges: Ranges | None = None) -> None:
    """Drop the choices of an `affine.min` or `affine.max` that can never win, as `canonicalize` does.

    `ranges` says that some values lie from a start up to a stop. Where that is relied on, it is checked at run time.

        min(64, n)   ->   assert 0 <= n < 64; n
    """
    given = {value: range(start, stop) for values, start, stop in ranges or () for value in values}
    for op in target:
        simplify_extreme(rewriter, op, given)


@step(example="licm()")
def licm(rewriter: Rewriter, target: Scope) -> None:
    """Move what is the same on every trip out of each loop. What may trap stays, unless it is certain to run.

    for i: f(i, n * 4)   ->   m = n * 4
                              for i: f(i, m)
    """
    for root in _outermost(target):
        hoisting.licm(rewriter, root)


@step(example="fold_loop_ranges()")
def fold_loop_ranges(rewriter: Rewriter, target: Scope) -> None:
    """Where a counter's only user adds to it or multiplies it by a value from outside, do that to the range instead.

    A factor must be known to be positive, and nothing may wrap. Other loops stay as they are.

        for i in 0..8: for j in 0..4: f(j + i * 4)   ->   for i in 0..32 step 4: for j in i..i + 4: f(j)
    """
    for root in _outermost(target):
        range_folding.fold_loop_ranges(rewriter, root)


@step(example="inline()")
def inline(rewriter: Rewriter, target: Scope) -> None:
    """Replace calls by the bodies of their functions. Calls to recursive and external functions stay.

    y = double(x)   ->   y = x + x
    """
    if not inlining.inline(rewriter, *target):
        message = f"this would copy more than the limit of {inlining.MAX_INLINED_OPS:,} ops"
        raise Refusal(message, target[0].location, help="inline chosen calls")


@step(example='declare_op("test.any_cond", effects="none")')
def declare_op(
    rewriter: Rewriter, name: Name, effects: Annotated[str, one_of("none", "read")], *, within: Scope
) -> None:
    """Promise that an op of an unknown dialect leaves memory alone, or only reads it.

    `cse`, `dce` and `licm` may then merge, erase and move it.

        a = "test.any_cond"(); b = "test.any_cond"()   ->   after `cse`, only a
    """
    if not [op for root in within for op in declare_effects(rewriter, root, name, effects)]:
        match(name, within=within)  # refuses, with near names
