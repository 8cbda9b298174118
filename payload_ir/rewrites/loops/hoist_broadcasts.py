"""A loop that carries a vector only to take one part out and broadcast a new one carries just that part."""

from __future__ import annotations

from payload_ir.analysis.footprints import always_runs
from payload_ir.builders.loops import skip_if_empty
from payload_ir.core.dominance import dominates
from payload_ir.core.ir import Operation, Value
from payload_ir.core.rewriter import Rewriter
from payload_ir.interfaces.loops import Loop, is_serial_loop
from payload_ir.rewrites.fusion.motion import erase_unused


def hoist_broadcasts(rewriter: Rewriter, root: Operation) -> None:
    for op in [op for op in root.walk_post_order() if is_serial_loop(op)]:
        loop = Loop(op)
        pairs = zip(loop.carried, loop.yielded, strict=True)
        positions = [position for position, pair in enumerate(pairs) if _carries_one_part(op, *pair)]
        if positions and not always_runs(loop):  # with no trip, the result is the whole first vector
            skip_if_empty(rewriter, loop)
        for position in positions:
            _carry_part(rewriter, Loop(op), position)


def _carries_one_part(loop: Operation, carried: Value, yielded: Value) -> bool:
    broadcast, users = yielded.defined_by("vector.broadcast"), [use.op for use in carried.uses]
    if broadcast is None or [user.name for user in users] != ["vector.extract"] or users[0].parent is not loop:
        return False
    is_fixed = all(operand is carried or dominates(operand, loop) for operand in users[0].operands)
    return is_fixed and users[0].result.type == broadcast.operand("source").type


def _carry_part(rewriter: Rewriter, loop: Loop, position: int) -> None:
    carried, result, broadcast = loop.carried[position], loop.results[position], loop.yielded[position].op
    (extract,), whole = carried.users, result.type
    assert broadcast is not None
    with rewriter.before(loop.op):
        first = rewriter.clone(extract, {carried: loop.inits[position]}).result
    rewriter.set_operand(*loop.init_uses[position], first)
    for value in (carried, result):
        rewriter.set_type(value, first.type)
    rewriter.replace(extract, [carried])
    rewriter.set_operand(loop.body.terminator, position, broadcast.operand("source"))
    erase_unused(rewriter, [broadcast])
    with rewriter.after(loop.op):
        spread = rewriter.value("vector.broadcast", [result], whole)
    rewriter.replace_uses(result, spread, lambda use: use.op is not spread.op)
