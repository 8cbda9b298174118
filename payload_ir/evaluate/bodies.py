"""Running a scalar body for many points at once."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property

import numpy as np

from payload_ir.core.ir import Block, Operation
from payload_ir.core.types import ShapedType, element_of
from payload_ir.evaluate.elementwise import LANEWISE
from payload_ir.evaluate.evaluator import Evaluator, Step
from payload_ir.evaluate.numbers import Lanes
from payload_ir.support.trampoline import Task
from payload_ir.symbolic.indices import MAP_OPS

Box = Sequence[range]
"""A rectangular set of points."""

BOX_POINTS = 1 << 16  # the temporaries of a body then stay in the cache
_ALSO_LANEWISE = {
    "arith.constant", "ub.poison", "linalg.index", "cf.assert", "tensor.extract", "tensor.dim", "memref.load",
    "memref.dim", *MAP_OPS, "affine.linearize_index", "affine.delinearize_index",
}  # fmt: skip


def is_lanewise(op: Operation) -> bool:
    """Whether the op's function takes arrays in place of its scalars, and writes nothing."""
    are_scalars = all(element_of(result.type) is result.type for result in op.results)
    return (op.name in LANEWISE or op.name in _ALSO_LANEWISE) and are_scalars


class Body:
    def __init__(self, evaluator: Evaluator, block: Block) -> None:
        self.evaluator = evaluator
        self.block = block
        self.ops = block.without_terminator()
        elements = (*block.arguments, *block.terminator.operands)
        self.is_lanewise = all(map(is_lanewise, self.ops)) and not any(isinstance(v.type, ShapedType) for v in elements)
        self.most_points = BOX_POINTS if self.is_lanewise else 1

    @cached_property
    def steps(self) -> list[Step]:
        return [self.evaluator.step_of(op) for op in self.ops]

    def run(self, arguments: Sequence[Lanes]) -> Task[list[Lanes]]:
        return self.evaluator.run_block(self.block, arguments)

    def run_without(self, skipped: Collection[Operation], arguments: Sequence[Lanes]) -> Task[None]:
        self.evaluator.values.update(zip(self.block.arguments, arguments, strict=False))
        return self.evaluator.run_steps([step for step in self.steps if step.op not in skipped])


def boxes(whole: Box, most: int, faces: Sequence[Sequence[int]] | None = None) -> Iterator[Box]:
    """The points in boxes, none of which has more than `most` points on any face: a list of dimensions.

    The default face is the whole box. Then the boxes come in row-major order.
    """
    pending = [list(whole)] if all(whole) else []
    while pending:
        box = pending.pop()
        size, face = max((math.prod(len(box[d]) for d in face), face) for face in faces or [range(len(box))])
        if size <= most:
            yield box
            continue
        axis = next(dimension for dimension in face if len(box[dimension]) > 1)
        middle = len(box[axis]) // 2
        pending += [[*box[:axis], half, *box[axis + 1 :]] for half in (box[axis][middle:], box[axis][:middle])]


def grids(box: Box) -> list[Lanes]:
    """For each dimension, its index at every point, in arrays that broadcast."""
    return list(np.ix_(*(np.arange(span.start, span.stop, dtype=np.int64) for span in box)))
