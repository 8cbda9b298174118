"""Counting on the reference engine, for a payload whose work depends on its data."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any

from payload_ir.call_convention import Signature
from payload_ir.call_convention.arrays import Array
from payload_ir.core.ir import Block, Operation, Value
from payload_ir.evaluate.evaluator import Evaluator, Step
from payload_ir.evaluate.function import run_entry
from payload_ir.evaluate.memory import Buffer
from payload_ir.evaluate.work.tally import Totals
from payload_ir.interfaces.costs import cost_of
from payload_ir.support.trampoline import Task


def count_by_running(signature: Signature, arrays: Sequence[Array]) -> Totals:
    evaluator = _CountingEvaluator()
    run_entry(evaluator, signature, arrays)
    return Totals(evaluator.ops, evaluator.heap.peak_bytes)


def _is_covered(op: Operation) -> bool:
    return any(cost_of(outer).covers_regions for outer in op.ancestors())


class _CountingEvaluator(Evaluator):
    def __init__(self) -> None:
        super().__init__()
        self.ops = 0

    def run_block(self, block: Block, arguments: Iterable[Any] = ()) -> Task[list[Any]]:
        self.ops += block.first is not None and not _is_covered(block.first)
        return super().run_block(block, arguments)

    def step_of(self, op: Operation) -> Step:
        step = super().step_of(op)
        if _is_covered(op):
            return step
        cost = cost_of(op)

        def counted(*operands: Any) -> Any:
            arrays = dict(zip(op.operands, operands, strict=True))
            self.ops += cost.ops * math.prod(self._size(arrays, *extent) for extent in cost.extents)
            return step.function(*operands)

        return step._replace(function=counted)

    def _size(self, arrays: dict[Value, Any], value: Value, dimension: int) -> int:
        """A result that is not made yet counts as its static size, or else as large as the first operand with one."""
        static = value.shaped.shape[dimension]
        shaped = (
            arrays[each] for each in (value, *arrays) if each in arrays and getattr(each.type, "rank", 0) > dimension
        )
        array = next(shaped, None)
        if static is not None or array is None:
            return 1 if static is None else static
        return int(array.sizes[dimension] if isinstance(array, Buffer) else array.shape[dimension])
