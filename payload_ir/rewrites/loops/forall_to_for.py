"""Running a parallel loop's iterations one after another."""

from __future__ import annotations

from collections.abc import Sequence

from payload_ir.builders.loops import build_for
from payload_ir.builders.slices import insert_slice
from payload_ir.core.ir import Operation, Value
from payload_ir.core.rewriter import Rewriter
from payload_ir.interfaces.loops import Loop
from payload_ir.interfaces.slices import Slice
from payload_ir.support.errors import Refusal


def forall_to_for(rewriter: Rewriter, op: Operation) -> list[Operation]:
    """Returns one `scf.for` for each counter, outermost first."""
    if op.name != "scf.forall":
        raise Refusal(f"`{op.name}` is not a parallel loop", op.location, help="name an `scf.forall`")
    forall = Loop(op)
    inserts = list(forall.parallel_inserts)
    nest: list[Loop] = []
    for span in forall.ranges:
        with rewriter.before(nest[-1].body.terminator if nest else op):
            loop = build_for(rewriter, span, nest[-1].carried if nest else forall.inits)
        if nest:
            rewriter.set_operands(nest[-1].body.terminator, loop.op.results)
        nest.append(loop)
    updated = list(nest[-1].carried if nest else forall.inits)
    targets = [insert.operands[1].position - len(nest) for insert in inserts]
    for position, shared in enumerate(forall.carried):
        # An iteration sees the initial tensor. In the part that it alone writes, the carried one is the same.
        own = [Slice.of(insert) for insert, target in zip(inserts, targets, strict=True) if target == position]
        for use in list(shared.uses):
            seen = updated if _reads_part(use.op, own) else forall.inits
            rewriter.set_operand(use.op, use.position, seen[position])
    for counter, loop in zip(forall.counters, nest, strict=True):
        rewriter.replace_uses(counter, loop.counters[0])
    with rewriter.before(nest[-1].body.terminator if nest else op):
        for inner in op.body.without_terminator():
            rewriter.move(inner)
        for insert, target in zip(inserts, targets, strict=True):
            updated[target] = insert_slice(rewriter, insert.operands[0], updated[target], Slice.of(insert))
    results: Sequence[Value] = updated
    if nest:
        rewriter.set_operands(nest[-1].body.terminator, updated)
        results = nest[0].op.results
    rewriter.succeed(op, [loop.op for loop in nest[:1]])
    rewriter.replace(op, results)
    return [loop.op for loop in nest]


def _reads_part(op: Operation, parts: Sequence[Slice]) -> bool:
    return op.name == "tensor.extract_slice" and any(map(Slice.of(op).same_as, parts))
