"""Running the trips of a serial loop on threads."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from payload_ir.analysis.combiners import KINDS, neutral
from payload_ir.analysis.reductions import carried_reduction
from payload_ir.builders.loops import build_affine_parallel, build_forall, build_parallel, carry_over_marks, combined
from payload_ir.core.ir import Operation
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import FloatType, element_of, is_tensor
from payload_ir.dialects.affine.operands import is_affine
from payload_ir.interfaces.flags import drop_promises
from payload_ir.interfaces.loops import Loop
from payload_ir.rewrites.loops.count_in_index import count_in_index
from payload_ir.rewrites.loops.lower_affine import lowered
from payload_ir.rewrites.nests.perfect import dependences_of, hoist_invariants, name_of
from payload_ir.support.errors import Refusal
from payload_ir.symbolic.constants import constant


def parallelize(rewriter: Rewriter, op: Operation) -> Loop:
    """A carried sum, minimum or the like becomes a reduction. The new loop has the handles."""
    loop = Loop(op)
    if loop.is_parallel:
        raise Refusal(f"the loop over `%{name_of(loop)}` is parallel already", op.location, help="leave this step out")
    loop = count_in_index(rewriter, loop)
    combiners = [_combiner(rewriter, loop, position) for position in range(len(loop.carried))]
    _check_independent(rewriter, loop)
    with rewriter.before(loop.op):
        if combiners:
            new = build_parallel(rewriter, loop.ranges, loop.inits, [partial(combined, rewriter, n) for n in combiners])
        else:
            new = (build_affine_parallel if is_affine(loop.op) else build_forall)(rewriter, loop.ranges)
    new.counter.name = loop.counter.name
    with rewriter.before(new.body.terminator):
        types = [init.type for init in loop.inits]
        starts = [constant(rewriter, neutral(KINDS[name], t), t) for name, t in zip(combiners, types, strict=True)]
        new.set_yielded(rewriter, rewriter.inline_block(loop.body, [new.counter, *starts]))
    carry_over_marks(rewriter, loop.op, new.op)
    rewriter.replace(loop.op, new.op)
    return new


def as_scf_parallel(rewriter: Rewriter, op: Operation) -> None:
    """Of any loop on buffers that is parallel, or can be."""
    loop = Loop(lowered(rewriter, op if Loop(op).is_parallel else parallelize(rewriter, op).op))
    if loop.op.name == "scf.parallel":
        return
    if loop.results:
        raise Refusal("an `scf.parallel` cannot carry tensors", op.location, help="`bufferize` first")
    with rewriter.before(loop.op):
        new = build_parallel(rewriter, loop.ranges)
    for counter, old in zip(new.counters, loop.counters, strict=True):
        counter.name = old.name
    with rewriter.before(new.body.terminator):
        rewriter.inline_block(loop.body, new.counters)
    carry_over_marks(rewriter, loop.op, new.op)
    rewriter.set_attribute(new.op, "mapping", loop.op.attributes.get("mapping"))
    rewriter.replace(loop.op, new.op)


def _combiner(rewriter: Rewriter, loop: Loop, position: int) -> str:
    """The op that combines what the trips add to a carried value."""
    carried, reduction = loop.carried[position], carried_reduction(loop, position)
    if is_tensor(carried.type) or reduction is None or not reduction.may_regroup:
        remedy = "only sums, products, minima, maxima and bitwise reductions of 32 bits or more can be shared out"
        raise Refusal(
            f"the loop over `%{name_of(loop)}` cannot be parallel: it carries `%{carried.name or '?'}` along",
            loop.op.location,
            help="on tensors, `tile` with `parallel=true` makes such a loop" if is_tensor(carried.type) else remedy,
        )
    for op in reduction.ops:
        drop_promises(rewriter, op)
    is_float = isinstance(element_of(carried.type), FloatType)
    return next(name for name, kind in KINDS.items() if kind == reduction.kind and name.endswith("f") == is_float)


def _check_independent(rewriter: Rewriter, loop: Loop) -> None:
    dependences = dependences_of(loop.op)
    own = set(loop.carried)
    for found in dependences.all():
        if found.first.array not in own and found.distance[:1] != [(0, 0)]:
            remedy = "`interchange` or `skew` may give another loop that carries nothing; `explain` shows which do"
            if found.is_reduction:
                remedy = "the trips add into one element: `hoist_subsets` makes that a carried sum, which can be shared"
            carried = dependences.carried_by(loop.op) if not own else None
            raise (carried or found).refusal(f"the loop over `%{name_of(loop)}` cannot be parallel", remedy)
    dependences.rely(rewriter, lambda found: found.distance[:1] == [(0, 0)])


def parallelize_all(rewriter: Rewriter, nest: Sequence[Loop]) -> list[Loop]:
    """The loops of a perfect nest, as few parallel loops as their bounds allow."""
    loops = [parallelize(rewriter, loop.op) for loop in reversed(nest)][::-1]
    for depth in reversed(range(len(loops) - 1)):
        hoist_invariants(rewriter, loops[0].op, loops[depth])
        if absorb_inner_loop(rewriter, loops[depth]):
            del loops[depth + 1]
    return loops


def absorb_inner_loop(rewriter: Rewriter, loop: Loop) -> bool:
    """Give a parallel loop the counters of the one that is all of its body, unless their ranges depend on its own."""
    ops = loop.body.without_terminator()
    if len(ops) != 1 or ops[0].name != loop.op.name or loop.op.results or ops[0].results:
        return False
    inner = Loop(ops[0])
    if any(map(loop.op.contains, inner.op.operands)):
        return False
    with rewriter.before(loop.op):
        loop.set_ranges(rewriter, [*loop.ranges, *inner.ranges])
    counters = [rewriter.add_argument(loop.body, counter.type) for counter in inner.counters]
    for new, old in zip(counters, inner.counters, strict=True):
        new.name = old.name
    with rewriter.before(inner.op):
        rewriter.inline_block(inner.body, counters)
    rewriter.replace(inner.op, loop.op)
    return True
