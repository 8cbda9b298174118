"""Turns ops that stand for several steps into structured ops and slices."""

from __future__ import annotations

from collections.abc import Callable

from payload_ir.core.definition import Trait
from payload_ir.core.ir import Operation
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import is_tensor
from payload_ir.interfaces.packing import padding_of
from payload_ir.rewrites.algebra.decompose import tensors
from payload_ir.rewrites.algebra.decompose.softmax import decompose_softmax
from payload_ir.rewrites.layout.lower_packing import lower_pack, lower_unpack
from payload_ir.rewrites.replacing import replace_with_cast
from payload_ir.support.errors import Refusal

__all__ = ["can_decompose", "decompose"]


def _pack(rewriter: Rewriter, op: Operation) -> list[Operation]:
    is_padded = padding_of(op) is not None
    pad, _, transpose = lower_pack(rewriter, op, insert_single_tile=False)
    assert transpose is not None
    if is_padded and any(amount != 0 for amount in pad.integers("static_high")):
        return [*decompose(rewriter, pad), transpose]
    replace_with_cast(rewriter, pad, pad.operands[:1], [])
    return [transpose]


def _unpack(rewriter: Rewriter, op: Operation) -> list[Operation]:
    lowered = lower_unpack(rewriter, op, extract_single_tile=False)
    assert lowered.transpose is not None and lowered.extract_slice is not None
    return [lowered.transpose, *lowered.extract_slice.result.users]


_RULES: dict[str, Callable[[Rewriter, Operation], list[Operation]]] = {
    "linalg.softmax": decompose_softmax,
    "linalg.pack": _pack,
    "linalg.unpack": _unpack,
    "tensor.pad": tensors.pad,
    "tensor.concat": tensors.concat,
    "tensor.generate": tensors.generate,
    "tensor.splat": tensors.splat,
    "tensor.gather": tensors.gather,
    "tensor.scatter": tensors.scatter,
    "tensor.bitcast": tensors.elementwise,
}


def can_decompose(op: Operation) -> bool:
    return op.name in _RULES or (op.has(Trait.ELEMENTWISE) and any(is_tensor(result.type) for result in op.results))


def decompose(rewriter: Rewriter, op: Operation) -> list[Operation]:
    """Replace `op`, and return the new structured ops in order. Its handles go to the op that gives its result.

    The new ops need no more decomposing, but a body that was moved into one of them may.
    """
    if not can_decompose(op):
        raise Refusal(
            f"`{op.name}` has no decomposition",
            op.location,
            help=f"these have one: {', '.join(_RULES)}, and arithmetic on whole tensors",
        )
    with rewriter.before(op):
        return _RULES.get(op.name, tensors.elementwise)(rewriter, op)
