"""Moving a loop's short last trip, or its first, into a loop of its own."""

from __future__ import annotations

from payload_ir.core.attributes import AffineMapAttr
from payload_ir.core.ir import Operation
from payload_ir.core.linear import Linear
from payload_ir.core.rewriter import Rewriter
from payload_ir.interfaces.loops import Loop
from payload_ir.rewrites.loops.count_in_index import count_in_index, has_room, whole_steps
from payload_ir.rewrites.loops.settle import tighten_bounds
from payload_ir.rewrites.loops.split_loop import divisor_of, serial_loop, split_off, split_off_first, with_plain_start
from payload_ir.symbolic.indices import as_value, linear, minimum


def peel(rewriter: Rewriter, op: Operation, front: bool = False) -> Operation | None:
    """Returns the peeled loop; None if the step divides the range, so that there is nothing to peel."""
    loop = serial_loop(op, "peel")
    if (known := loop.known_values) is not None and (not known or (not front and known[-1] + known.step == known.stop)):
        return None
    if not front and loop.span.step == 1:
        return None
    if not front and not has_room(loop):
        with rewriter.before(op):
            whole = whole_steps(rewriter, loop)
        loop = count_in_index(rewriter, loop)
        return split_off(rewriter, loop, linear(whole))[loop.op]
    loop = count_in_index(rewriter, loop)
    lower, upper, step = map(linear, loop.span)
    length = upper - lower
    if front:
        return None if length == 0 else split_off_first(rewriter, loop)
    if length % step == 0:
        return None
    (start, end), divisor = with_plain_start(rewriter, loop), divisor_of(loop)
    rest = split_off(rewriter, loop, start + (end - start) // divisor * divisor)[loop.op]
    # At least a step is left on each trip of the main loop, and less than one on the other's.
    _settle_sizes(rewriter, loop.op, upper - linear(loop.counter) - step)
    _settle_sizes(rewriter, rest, step - (upper - linear(Loop(rest).counter)))
    for part in (loop.op, rest):
        for inner in list(part.walk())[1:]:
            tighten_bounds(rewriter, inner)
    return rest


def _settle_sizes(rewriter: Rewriter, loop: Operation, slack: Linear) -> None:
    """Knowing that `slack >= 0`, drop the terms of each `affine.min` that cannot be the least."""
    for op in [op for op in loop.walk() if op.name == "affine.min"]:
        terms = op.attribute("map", AffineMapAttr).value.apply([linear(operand) for operand in op.operands])
        kept = [
            term
            for term in terms
            if not any(
                not (gap := term - other - slack).terms and gap.constant >= 0 for other in terms if other != term
            )
        ]
        if len(kept) < len(terms):
            with rewriter.before(op):
                size = as_value(rewriter, minimum(rewriter, *kept))
            rewriter.replace(op, [size])
