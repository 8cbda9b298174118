"""Steps that reorder the trips of loop nests, where their dependences allow."""

from __future__ import annotations

from typing import Annotated

from payload_ir.core.ir import Operation
from payload_ir.core.rewriter import Rewriter
from payload_ir.interfaces.loops import Loop as LoopView
from payload_ir.interfaces.loops import is_loop
from payload_ir.interfaces.structured import is_structured
from payload_ir.rewrites.algebra.set_apart import set_apart
from payload_ir.rewrites.nests import coalesce as coalescing
from payload_ir.rewrites.nests import distribute as distribution
from payload_ir.rewrites.nests import fuse as fusion
from payload_ir.rewrites.nests import jam as jamming
from payload_ir.rewrites.nests import parallelize as threading
from payload_ir.rewrites.nests import pipeline as pipelining
from payload_ir.rewrites.nests import sink as sinking
from payload_ir.rewrites.nests import skew as skewing
from payload_ir.rewrites.nests import unswitch as unswitching
from payload_ir.support.errors import Error, Refusal
from transform_script.steps.declaration import Flag, Integer, Loop, Loops, Name, Ops, Positive, Scope, one_of, step
from transform_script.steps.loops import apart, innermost_first
from transform_script.steps.navigation import near

_MOST_LISTED = 12


@step(example='i = match_loop("i")')
def match_loop(name: Name, within: Scope) -> list[Operation]:
    """The loops whose counter has this name in the payload, in program order. `within` searches inside other ops."""
    loops = dict.fromkeys(op for root in within for op in root.walk() if op is not root and is_loop(op))
    names = {op: [counter.name for counter in LoopView(op).counters if counter.name] for op in loops}
    if found := [op for op in loops if name.removeprefix("%") in names[op]]:
        return found
    known = list(dict.fromkeys(each for listed in names.values() for each in listed))
    listed = ", ".join([f"`{each}`" for each in known[:_MOST_LISTED]] + ["..."] * (len(known) > _MOST_LISTED))
    unnamed = 'their counters have no names: use `match(kind="loop")`' if loops else "there is no loop at all"
    remedy = near(name, known) or (f"there are loops over {listed}" if known else unnamed)
    raise Error(f"there is no loop over `{name}` here", help=remedy)


@step(example="skew(j, by=i, factor=1)")
def skew(rewriter: Rewriter, target: Loops, by: Loops, factor: Integer = 1) -> None:
    """Run a loop over `j + factor * i`, where `i` counts the loop of `by` around it.

    This changes no order by itself. It makes an `interchange`, a `tile` or an `unroll_and_jam` legal that was not.

        for i: for j in 0..n: f(i, j)   ->   for i: for j in i..n + i: f(i, j - i)
    """
    outers = list(by)
    for op in innermost_first(target):
        around = [outer for outer in op.ancestors() if outer in outers] or outers
        if not around:
            raise Error("`by` holds no loop", help="give a loop around the one to skew")
        outers[outers.index(around[0])] = skewing.skew(rewriter, op, LoopView(around[0]), factor)


@step(example="fuse_loops(i, j, shift=1)")
def fuse_loops(rewriter: Rewriter, target: Loop, other: Loop | None = None, shift: Integer = 0) -> Operation:
    """Make one loop of two in the same block, with the second `shift` trips behind. Both handles then hold it.

    Where their ranges differ, each body gets a guard, which `unswitch` takes away. What stands between the loops moves
    before or after them. Parallel loops must have the same ranges. Without `other`, it joins the loop before it.

        for i in 0..n: f(i)   ->   for i in 0..n + 1:
        for j in 0..n: g(j)          if i < n: f(i)
                                     if i >= 1: g(i - 1)
    """
    if other is not None:
        return fusion.fuse_loops(rewriter, target, other, shift)
    earlier = target.previous
    while earlier is not None and not is_loop(earlier):
        earlier = earlier.previous
    if earlier is None:
        raise Refusal("there is no loop before this one in its block", target.location, help="name the `other` loop")
    return fusion.fuse_loops(rewriter, earlier, target, shift)


@step(example="fill, product = distribute(i)")
def distribute(rewriter: Rewriter, target: Ops) -> list[Operation]:
    """Make one loop for each group of statements that must stay together, and return them. The handle holds them too.

    From a `linalg.generic` it takes the work that is repeated on one input alone, as on `a` in `c += 1.5 * a * b`. New
    ops do that first, once for each element. It returns them and then the op, which the handle still holds.

        for i: f(i); g(i)   ->   for i: f(i)
                                 for i: g(i)
    """
    made = {
        op: (set_apart if is_structured(op) else distribution.distribute)(rewriter, op)
        for op in apart(target, "distribute")
    }
    return [loop for op in target for loop in made[op]]


@step(example="unroll_and_jam(i, 4)")
def unroll_and_jam(rewriter: Rewriter, target: Loops, factor: Positive) -> None:
    """Unroll a loop, and run the copies of each loop inside it as one.

    Trips that are left over, and the ends of inner ranges that only some copies have, get loops of their own. A handle
    to an inner loop holds the jammed one first, and then those.

        for i: for j: f(i, j)   ->   for i step 2: for j: f(i, j); f(i + 1, j)
    """
    for op in apart(target, "unroll_and_jam"):
        jamming.unroll_and_jam(rewriter, op, factor)


@step(example="flat = coalesce(i)")
def coalesce(rewriter: Rewriter, target: Loops, depth: Positive | None = None, bands: Flag = False) -> list[Operation]:
    """Make one loop of a perfect nest, or of its first `depth` loops, and return it. Their handles then hold it.

    With `bands`, each run of loops in the nest whose ranges do not depend on each other becomes one.

        for i in 0..4: for j in 0..8: f(i, j)   ->   for n in 0..32: f(n / 8, n % 8)
    """
    if bands and depth is None:
        return [loop for op in apart(target, "coalesce") for loop in coalescing.coalesce_bands(rewriter, op)]
    return [coalescing.coalesce(rewriter, op, depth) for op in apart(target, "coalesce")]


@step(example="parallelize(i)")
def parallelize(rewriter: Rewriter, target: Loops, op: Annotated[str, one_of("any", "scf.parallel")] = "any") -> None:
    """Run a loop's trips on threads. No trip may depend on another, except through a carried sum or the like.

    With `op`, the loop is spelt so, even if it is parallel already.

        for i: f(i)   ->   parallel for i: f(i)
    """
    for loop in innermost_first(target):
        (threading.parallelize if op == "any" else threading.as_scf_parallel)(rewriter, loop)


@step(example="pipeline(k, distance=2)")
def pipeline(rewriter: Rewriter, target: Loops, distance: Positive = 1) -> None:
    """Run a loop's loads `distance` trips ahead of their uses. A load that a store is in the way of stays.

    for i in 0..n: f(a[i])   ->   x = a[0]
                                  for i in 0..n - 1: next = a[i + 1]; f(x); x = next
                                  f(x)
    """
    for op in apart(target, "pipeline"):
        pipelining.pipeline(rewriter, op, distance)


@step(example="sink(j)")
def sink(rewriter: Rewriter, target: Loops) -> None:
    """Make a nest perfect where `distribute` cannot: the statements beside the inner loop run in extra trips of it.

    for j:                    ->   for j:
      for k in 0..j: f(j, k)         for k in 0..j + 1:
      g(j)                             if k < j: f(j, k)
                                       if k >= j: g(j)
    """
    for op in apart(target, "sink"):
        sinking.sink(rewriter, op)


@step(example="unswitch(i)")
def unswitch(rewriter: Rewriter, target: Loops) -> None:
    """Cut a loop's range where a guard or a bound inside it changes, so that no piece tests for it.

    That sets apart the ends of fused loops, the borders of a stencil, and full tiles from edge tiles. The handles hold
    the pieces in order, and a piece of one trip gives way to its body. It also sets apart the one trip that writes an
    element which all trips read, as in `a[j] = min(a[j], a[k] + b[j])`, so that the others can be vectorized.

        for i in 0..n:      ->   g(0)
          if i >= 1: f(i)        for i in 1..n: f(i); g(i)
          g(i)
    """
    for op in apart(target, "unswitch"):
        unswitching.unswitch(rewriter, op)
