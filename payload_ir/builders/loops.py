"""Building loops, branches and their conditions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import cache, partial
from typing import NamedTuple

from payload_ir.core.attributes import ArrayAttr, IntegerAttr
from payload_ir.core.ir import SEGMENT_SIZES, Operation, Value
from payload_ir.core.linear import Linear
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import I1, INDEX
from payload_ir.interfaces.comparisons import PREDICATES
from payload_ir.interfaces.loops import Loop, Range
from payload_ir.symbolic.constants import constant
from payload_ir.symbolic.indices import Index, as_value

Body = Callable[[Sequence[Value], Sequence[Value]], Sequence[Value]]
"""Builds a trip from its counters and carried values, and returns the next trip's."""


class Nest(NamedTuple):
    loops: list[Loop]
    """Outermost first."""
    results: Sequence[Value]


def build_for(rewriter: Rewriter, span: Range, inits: Sequence[Value] = ()) -> Loop:
    """An `scf.for` that yields what it carries. Build before its terminator, then call `set_yielded`."""
    bounds = [as_value(rewriter, bound) for bound in span]
    types = [init.type for init in inits]
    op = rewriter.create("scf.for", [*bounds, *inits], types, regions=1)
    block = rewriter.add_block(op.regions[0], [bounds[0].type, *types])
    with rewriter.at_end(block):
        rewriter.create("scf.yield", block.arguments[1:])
    return Loop(op)


def build_nest(
    rewriter: Rewriter, spans: Sequence[Range], inits: Sequence[Value] = (), body: Body = lambda _, carried: carried
) -> Nest:
    """An `scf.for` for each range, each in the last, with `inits` carried through them all. There may be none."""
    value_of = cache(partial(as_value, rewriter))
    spans = [Range(value_of(lower), value_of(upper), value_of(step)) for lower, upper, step in spans]
    loops: list[Loop] = []
    with ExitStack() as inside:
        for span in spans:
            loops.append(build_for(rewriter, span, inits))
            inits = loops[-1].carried
            inside.enter_context(rewriter.before(loops[-1].body.terminator))
        results = body([loop.counter for loop in loops], inits)
    for loop in reversed(loops):
        loop.set_yielded(rewriter, results)
        results = loop.results
    return Nest(loops, results)


def build_like(rewriter: Rewriter, like: Loop, span: Range, inits: Sequence[Value] = ()) -> Loop:
    """As `build_for`, but of the same kind as another serial loop that counts in `index`.

    It may share that loop's constants, which must be defined before the insertion point.
    """
    types = [init.type for init in inits]
    own = {name: item for name, item in like.op.attributes.items() if name in _own_attributes(like.op)}
    loop = Loop(rewriter.create(like.op.name, like.op.operands, types, own, regions=1))
    with rewriter.at_end(block := rewriter.add_block(loop.op.regions[0], [INDEX, *types])):
        rewriter.create(like.body.terminator.name, block.arguments[1:])
    loop.set_inits(rewriter, inits)
    with rewriter.before(loop.op):
        loop.set_ranges(rewriter, [span])
    return loop


def build_affine_parallel(rewriter: Rewriter, spans: Sequence[Range]) -> Loop:
    op = rewriter.create("affine.parallel", attributes={"reductions": ArrayAttr(())}, regions=1)
    with rewriter.at_end(rewriter.add_block(op.regions[0], [INDEX] * len(spans))):
        rewriter.create("affine.yield")
    with rewriter.before(op):
        Loop(op).set_ranges(rewriter, spans)
    return Loop(op)


def build_forall(rewriter: Rewriter, spans: Sequence[Range], inits: Sequence[Value] = ()) -> Loop:
    """An `scf.forall` with an empty `in_parallel`."""
    types = [init.type for init in inits]
    op = rewriter.create("scf.forall", {"outputs": inits}, types, regions=1)
    with rewriter.at_end(rewriter.add_block(op.regions[0], [*[INDEX] * len(spans), *types])):
        rewriter.add_block(rewriter.create("scf.forall.in_parallel", regions=1).regions[0])
    with rewriter.before(op):
        Loop(op).set_ranges(rewriter, spans)
    return Loop(op)


def build_parallel(
    rewriter: Rewriter,
    spans: Sequence[Range],
    inits: Sequence[Value] = (),
    combiners: Sequence[Callable[[Value, Value], Value]] = (),
) -> Loop:
    """An `scf.parallel`. Each combiner builds one reduction's step; `set_yielded` then gives a trip's terms."""
    types = [init.type for init in inits]
    op = rewriter.create("scf.parallel", {"initVals": inits}, types, regions=1)
    with rewriter.at_end(rewriter.add_block(op.regions[0], [INDEX] * len(spans))):
        end = rewriter.create("scf.reduce", inits, regions=len(inits))
    for region, type, combine in zip(end.regions, types, combiners, strict=True):
        with rewriter.at_end(block := rewriter.add_block(region, [type, type])):
            rewriter.create("scf.reduce.return", [combine(*block.arguments)])
    with rewriter.before(op):
        Loop(op).set_ranges(rewriter, spans)
    return Loop(op)


def combined(rewriter: Rewriter, name: str, total: Value, term: Value) -> Value:
    """Given the first two arguments, a combiner for `build_parallel`."""
    return rewriter.value(name, [total, term], term.type)


def carry_over_marks(rewriter: Rewriter, old: Operation, new: Operation) -> None:
    """Copy the attributes that a user put on an op, by which a schedule may look for it."""
    for name, attribute in old.attributes.items():
        if name not in _own_attributes(old):
            rewriter.set_attribute(new, name, attribute)


def _own_attributes(op: Operation) -> set[str]:
    return {SEGMENT_SIZES, *(each.name for each in op.definition.properties)}


def build_if(
    rewriter: Rewriter,
    condition: Value,
    then: Callable[[], Sequence[Value]],
    otherwise: Callable[[], Sequence[Value]],
) -> tuple[Value, ...]:
    """An `scf.if`. Each function builds its branch and returns what that yields."""
    op = rewriter.create("scf.if", [condition], regions=2)
    for region, build in zip(op.regions, (then, otherwise), strict=True):
        with rewriter.at_end(rewriter.add_block(region)):
            yielded = rewriter.create("scf.yield", build()).operands
    return tuple(rewriter.add_result(op, value.type) for value in yielded)


def compare(rewriter: Rewriter, predicate: str, left: Linear | Index, right: Linear | Index) -> Value:
    """An `arith.cmpi`."""
    operands = [as_value(rewriter, left), as_value(rewriter, right)]
    return rewriter.value("arith.cmpi", operands, I1, predicate=IntegerAttr(PREDICATES.index(predicate)))


def bound_value(rewriter: Rewriter, loop: Loop, bound: Linear | Index) -> Value:
    """A bound or the step of a serial loop, as a value of its counter's type."""
    return constant(rewriter, bound, loop.counter.type) if isinstance(bound, int) else as_value(rewriter, bound)


def has_trips(rewriter: Rewriter, loop: Loop) -> Value:
    """Whether a serial loop runs at all."""
    lower, upper = (bound_value(rewriter, loop, bound) for bound in loop.span[:2])
    return compare(rewriter, "ult" if loop.is_unsigned else "slt", lower, upper)


def skip_if_empty(rewriter: Rewriter, loop: Loop) -> None:
    """Put a serial loop under an `scf.if` that it runs at all."""
    uses = [list(result.uses) for result in loop.results]

    def run() -> Sequence[Value]:
        rewriter.move(loop.op)
        return loop.results

    with rewriter.after(loop.op):
        results = build_if(rewriter, has_trips(rewriter, loop), run, lambda: loop.inits)
    for result, old in zip(results, uses, strict=True):
        for use in old:
            rewriter.set_operand(use.op, use.position, result)
