"""Counted loops."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from attrs import define

from payload_ir.core.linear import Linear
from payload_ir.native.codegen.llvm.indices import Indices
from payload_ir.native.codegen.llvm.operands import WORD, LlvmType, Operand


@define
class Trip:
    """Inside the loop, `carried` holds this trip's values; set `onward` to the next's. After it, they are the last."""

    counter: Linear
    carried: Sequence[Operand]
    onward: Sequence[Operand] = ()


@contextmanager
def counted(
    indices: Indices,
    lower: Linear,
    upper: Linear,
    step: Linear,
    types: Sequence[LlvmType] = (),
    inits: Sequence[Operand] = (),
) -> Iterator[Trip]:
    """A loop around what is written in the `with`. The step is positive."""
    code, lanes = indices.code, indices.lanes
    end, stride = indices.register(upper), indices.register(step)
    header = code.block([WORD, *types])
    code.jump(header, [indices.register(lower), *inits])
    code.start(header)
    counter, *carried = header.arguments
    body, after = code.branch(lanes.compare("slt", counter, end))
    with code.scope(body):
        trip = Trip(Linear.atom(counter), carried)
        indices.multiples[counter] = math.gcd(indices.multiple(lower), indices.multiple(step))
        indices.assume(trip.counter - lower, _last(indices, lower, upper, step) - trip.counter)
        yield trip
        code.jump(header, [lanes.op("add nsw", counter, stride), *trip.onward])
    code.start(after)


def _last(indices: Indices, lower: Linear, upper: Linear, step: Linear) -> Linear:
    """A bound on the counter: its last value, where that takes no division."""
    if not step.terms and (whole := (upper - lower - 1) // step.constant).is_linear:
        return lower + whole * step.constant
    return upper - math.gcd(indices.multiple(step), indices.multiple(upper - lower))
