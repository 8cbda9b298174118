"""Steps that let results round differently."""

from __future__ import annotations

from payload_ir.core.rewriter import Rewriter
from payload_ir.rewrites.marks import fast_math as marking
from transform_script.steps.declaration import Scope, step


@step(example="fast_math()")
def fast_math(rewriter: Rewriter, target: Scope) -> None:
    """Let the float arithmetic in these ops round differently, by setting MLIR's `reassoc`, `contract` and `arcp`.

    A vector divided by one number is then multiplied by its reciprocal, any product may fuse with the sum that uses it,
    and later steps may reorder sums kept in f16 or bf16. Last bits change, so mark no op whose result is rounded to a
    whole number, compared for equality, or must cancel exactly. `suggest` and `tune` never add this step.

        y = x / s + a * b   ->   y = fma(x, 1 / s, a * b)
    """
    for root in target:
        marking.fast_math(rewriter, root)
