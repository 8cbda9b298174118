"""When a tensor is last used: then its memory can go, or be updated in place of a copy."""

from __future__ import annotations

from payload_ir.core.ir import Block, Operation, Value
from payload_ir.core.types import is_tensor
from payload_ir.interfaces.loops import Loop, is_loop, is_serial_loop
from payload_ir.interfaces.structured import is_structured

_UPDATES = ("tensor.insert", "tensor.insert_slice", "vector.transfer_write")
_READS = (
    "tensor.dim", "tensor.extract", "tensor.extract_slice", "tensor.parallel_insert_slice", "vector.transfer_read",
)  # fmt: skip


def last_uses(block: Block) -> dict[Operation, list[Value]]:
    """For each op, the block's tensors that nothing needs after it."""
    found: dict[Operation, list[Value]] = {}
    for value in [*block.arguments, *(result for op in block for result in op.results)]:
        if is_tensor(value.type):
            users = [use.op.ancestor_in(block) for use in value.uses]
            last = max(filter(None, users), key=lambda user: user.order, default=value.op)
            if last is not None and None not in users:
                found.setdefault(last, []).append(value)
    return found


def is_unshared(value: Value, last_user: Operation) -> bool:
    """Whether `last_user` alone can still reach the array of `value`, and so may overwrite it.

    Loops, structured ops and those named above give arrays of their own, and keep no view of their operands.
    """
    source = value.op or value.block.op
    if source is None or not _gives_own_arrays(source) or (value.op is None and not is_serial_loop(source)):
        return False
    others = [use.op for use in value.uses if use.op.ancestor_in(value.block) is not last_user]
    return (
        len(others) == len(value.uses) - 1
        and last_user.block is value.block
        and all(_gives_own_arrays(op) or op.name in _READS for op in others)
    )


def _gives_own_arrays(op: Operation) -> bool:
    return op.name in _UPDATES or is_structured(op) or (is_loop(op) and not Loop(op).reduces)
