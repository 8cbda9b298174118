"""Steps that restructure loops."""

from __future__ import annotations

from payload_ir.core.ir import Operation
from payload_ir.core.rewriter import Rewriter
from payload_ir.interfaces.loops import Loop, is_loop
from payload_ir.rewrites.loops import forall_to_for as serial
from payload_ir.rewrites.loops import hoist_subsets as hoisting
from payload_ir.rewrites.loops import lower_affine as affine
from payload_ir.rewrites.loops import peel as peeling
from payload_ir.rewrites.loops import unroll as unrolling
from payload_ir.rewrites.loops.spell_out import expand_index_arithmetic
from payload_ir.support.errors import Note, Refusal
from transform_script.steps.declaration import Flag, Loops, Positive, Scope, step


def innermost_first(loops: list[Operation]) -> list[Operation]:
    return sorted(loops, key=lambda loop: -len(list(loop.ancestors())))


def apart(ops: list[Operation], name: str) -> list[Operation]:
    """For a step that rebuilds what is inside a loop, and so cannot also be meant for a loop in there."""
    given = set(ops)
    for op in ops:
        if is_loop(op) and (outer := next(filter(given.__contains__, op.ancestors()), None)):
            notes = [Note(outer.location, "that one is here")]
            remedy = "call it for one after the other, or name just the outermost"
            raise Refusal(f"this loop is inside another that `{name}` is given too", op.location, notes, remedy)
    return ops


@step(example="rest = peel(loops[0])")
def peel(rewriter: Rewriter, target: Loops, front: Flag = False) -> list[Operation]:
    """Move a loop's short last trip into a loop of its own, and return that; with `front`, its first trip.

    The handle keeps the main loop. If the step divides the range there is nothing to peel, and the result is empty.

        for i in 0..10 step 4: f(i, min(4, 10 - i))   ->   for i in 0..8 step 4: f(i, 4)
                                                           for i in 8..10 step 4: f(i, 10 - i)
    """
    return [rest for loop in target if (rest := peeling.peel(rewriter, loop, front))]


@step(example="unroll(loops[-1], 4)")
def unroll(rewriter: Rewriter, target: Loops, factor: Positive) -> None:
    """Repeat a loop's body `factor` times per trip; a remainder loop runs what is left.

    A loop of at most `factor` trips goes altogether.

        for i in 0..7: f(i)   ->   for i in 0..6 step 2: f(i); f(i + 1)
                                   f(6)
    """
    for loop in innermost_first(target):
        unrolling.unroll(rewriter, loop, factor)


@step(example="loops = forall_to_for(blocks)")
def forall_to_for(rewriter: Rewriter, target: Loops) -> list[Operation]:
    """Turn a parallel loop into serial loops, and return them, outermost first.

    forall (i, j) in (4, 8): f(i, j)   ->   for i in 0..4: for j in 0..8: f(i, j)
    """
    return [loop for forall in target for loop in serial.forall_to_for(rewriter, forall)]


@step(example="promote_if_one_iteration(loops)")
def promote_if_one_iteration(rewriter: Rewriter, target: Loops) -> None:
    """Replace each loop that is known to run exactly once by its body. Others stay.

    for i in 3..4: f(i)   ->   f(3)
    """
    for op in target:
        if unrolling.runs_once(Loop(op)):
            for loop in serial.forall_to_for(rewriter, op) if Loop(op).is_parallel else [op]:
                unrolling.inline_single_trip(rewriter, loop)


@step(example="lower_affine()")
def lower_affine(rewriter: Rewriter, target: Scope, keep_arithmetic: Flag = False) -> None:
    """Spell the affine dialect with `scf`, `memref`, `vector` and `arith`. Handles follow their ops.

    With `keep_arithmetic`, `affine.apply` and its like stay. No other step needs this one first.

        affine.for i in 0..min(n, 8): affine.load a[2 * i]   ->   scf.for i in 0..minsi(n, 8): memref.load a[muli(i, 2)]
    """
    for root in target:
        outer = affine.lower_affine(rewriter, root)
        if not keep_arithmetic:
            expand_index_arithmetic(rewriter, outer)


@step(example="hoist_subsets()")
def hoist_subsets(rewriter: Rewriter, target: Scope, distinct_arguments: Flag = False) -> None:
    """Carry an element, a vector or a slice through a loop whose trips all use that same part of a tensor or buffer.

    Two buffer arguments may be the same memory, which is in the way. `distinct_arguments` takes them to be apart if
    every call in the payload keeps them so; running the function on arrays that overlap is then refused.

        for k: c[0:8] = c[0:8] + f(k)   ->   v = c[0:8]
                                             for k: v = v + f(k)
                                             c[0:8] = v
    """
    for root in target:
        hoisting.hoist_subsets(rewriter, root, distinct_arguments)
