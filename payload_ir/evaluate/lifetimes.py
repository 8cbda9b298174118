"""When a tensor is last used: then its memory can go, or be updated in place of a copy."""

from __future__ import annotations

from payload_ir.core.definition import Trait
from payload_ir.core.ir import Block, Operation, Value
from payload_ir.core.types import is_tensor
from payload_ir.interfaces.loops import Loop, is_loop, is_serial_loop
from payload_ir.interfaces.structured import is_structured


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

    Loops, structured ops and ops that access a part give arrays of their own, and keep no view of their operands.
    """
    source = value.op or value.block.op
    if source is None or not _gives_own_arrays(source) or (value.op is None and not is_serial_loop(source)):
        return False
    others = [use.op for use in value.uses if use.op.ancestor_in(value.block) is not last_user]
    return (
        len(others) == len(value.uses) - 1
        and last_user.block is value.block
        and all(_gives_own_arrays(op) or _takes_part(op) for op in others)
    )


def _gives_own_arrays(op: Operation) -> bool:
    updates = bool(op.destinations) and _takes_part(op)
    return updates or is_structured(op) or (is_loop(op) and not Loop(op).reduces)


def _takes_part(op: Operation) -> bool:
    """Whether it reads or writes an element, a vector or a slice, or asks for a size."""
    return bool(op.definition.access or op.definition.subset) or op.has(Trait.SIZE_QUERY)
