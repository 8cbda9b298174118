"""Reads at clamped, mirrored or guarded subscripts, which away from the edges are plain vector loads.

image[i, min(max(j - 1, 0), n - 1)]   ->   if j - 1 >= 0 and j + 6 <= n - 1: image[i, j - 1 : j + 7]
                                           else: lane by lane
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from payload_ir.core.ir import Operation, Value
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import VectorType
from payload_ir.interfaces.structured import is_counter, loop_of
from payload_ir.rewrites.vectorize.block import Block
from payload_ir.rewrites.vectorize.ramps import Lanes, Ramp, all_of, is_wide_integer, leading_to
from payload_ir.symbolic.indices import as_value


class Interior(NamedTuple):
    condition: Value | None
    """Whether the block lies away from the edges. None if it always does."""
    starts: Mapping[Value, Value]
    """The subscripts whose lanes are then consecutive, each with its first lane."""
    outcomes: Mapping[Value, Value]
    """The comparisons whose lanes then agree, each with its result."""


ANYWHERE = Interior(None, {}, {})


def is_plain_branch(op: Operation) -> bool:
    """Whether it can run for all lanes at once, if they agree on its condition."""
    return op.name == "scf.if" and bool(op.results) and not any(inner.regions for inner in op.walk() if inner is not op)


def find_interior(
    rewriter: Rewriter, ops: Sequence[Operation], elements: Mapping[Value, Value], block: Block
) -> Interior:
    """Among a body's ops, given what stands for its arguments. Builds the test."""
    inside = [inner for op in ops for inner in (op.walk() if is_plain_branch(op) else [op])]
    subscripts = [value for op in inside if op.name == "tensor.extract" for value in op.group("indices")]
    if len(block.axes) != 1 or not block.is_full or not subscripts:
        return ANYWHERE
    own, lanes = set(inside), Lanes(rewriter, block.shape[0])
    choices = (
        op for op in inside if is_plain_branch(op) or (op.name == "arith.select" and not is_wide_integer(op.result))
    )
    guards = leading_to([op.operand("condition") for op in choices], lambda value: value.op not in own)
    lanes.shared |= {value: given for value, given in elements.items() if not isinstance(given.type, VectorType)}
    for op in dict.fromkeys([*guards, *leading_to(subscripts, lambda value: value.op not in own)]):
        if not is_counter(op):
            outside = (value for value in op.operands if value.op not in own and value.block is not ops[0].block)
            lanes.shared.update((value, value) for value in outside)
            lanes.follow(op)
        elif loop_of(op) in block.axes:
            lanes.ramps[op.result] = Ramp(as_value(rewriter, block.spans[loop_of(op)].start), 1)
        else:
            lanes.shared[op.result] = as_value(rewriter, block.spans[loop_of(op)].start)
    ramps = {value: ramp for value in subscripts if (ramp := lanes.ramps.get(value)) and ramp.slope == 1}
    agreed = {op.result: found for op in guards if op.name == "arith.cmpi" and (found := lanes.outcome(op))}
    tests = [*(ramp.conditions for ramp in ramps.values()), *(conditions for _, conditions in agreed.values())]
    return Interior(
        all_of(rewriter, (test for conditions in tests for test in conditions)),
        {value: ramp.first for value, ramp in ramps.items()},
        {value: result for value, (result, _) in agreed.items()},
    )
