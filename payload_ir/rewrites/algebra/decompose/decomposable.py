"""Which ops have a decomposition, and applying it."""

from __future__ import annotations

from collections.abc import Callable

from payload_ir.core.definition import Trait
from payload_ir.core.ir import Operation
from payload_ir.core.models import Models
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import is_tensor
from payload_ir.support.errors import Refusal

DECOMPOSITIONS: Models[Callable[[Rewriter, Operation], list[Operation]]] = Models()
"""Each builds at the insertion point, replaces its op, and returns the structured ops that it made."""


def can_decompose(op: Operation) -> bool:
    if op.has(Trait.ELEMENTWISE) and not any(is_tensor(result.type) for result in op.results):
        return False
    return DECOMPOSITIONS.find(op) is not None


def decompose(rewriter: Rewriter, op: Operation) -> list[Operation]:
    """Replace `op`, and return the new structured ops in order. Its handles go to the op that gives its result.

    The new ops need no more decomposing, but a body that was moved into one of them may.
    """
    rule = DECOMPOSITIONS.find(op)
    if rule is None or not can_decompose(op):
        raise Refusal(
            f"`{op.name}` has no decomposition",
            op.location,
            help=f"these have one: {', '.join(DECOMPOSITIONS.names)}, and arithmetic on whole tensors",
        )
    with rewriter.before(op):
        return rule(rewriter, op)
