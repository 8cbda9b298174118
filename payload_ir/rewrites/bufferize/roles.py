"""What each op does with its tensor operands."""

from __future__ import annotations

import enum
from collections.abc import Callable
from typing import NamedTuple

from payload_ir.core.attributes import UnitAttr
from payload_ir.core.ir import Operation, Value
from payload_ir.core.types import ShapedType, is_tensor
from payload_ir.interfaces.slices import Slice
from payload_ir.interfaces.structured import Structured, is_structured
from payload_ir.interfaces.transfers import Transfer
from payload_ir.symbolic.constants import integer_of


class Role(enum.Enum):
    SHAPE = enum.auto()  # only its sizes are used
    READ = enum.auto()
    VIEW = enum.auto()  # the result is its elements, or some of them
    UPDATE = enum.auto()  # it is written, and its old contents matter
    OVERWRITE = enum.auto()  # all of it is written, and none read

    @property
    def writes(self) -> bool:
        return self in (Role.UPDATE, Role.OVERWRITE)


class Access(NamedTuple):
    position: int
    role: Role
    result: Value | None = None  # the result that lives in this operand's buffer


def _transfer_write(op: Operation) -> Role:
    write = Transfer(op)
    covers = write.is_plain and all(
        size is not None and size <= reach and offset == 0
        for size, reach, offset in zip(write.base.shaped.shape, write.sizes, write.offsets, strict=True)
    )
    return Role.OVERWRITE if covers else Role.UPDATE


def _insert_slice(op: Operation) -> Role:
    part = Slice.of(op)
    covers = op.operands[1].shaped.is_static and tuple(map(integer_of, part.sizes)) == op.operands[1].shaped.shape
    return Role.OVERWRITE if covers and all(integer_of(stride) == 1 for stride in part.strides) else Role.UPDATE


def _to_buffer(op: Operation) -> Role:
    return Role.READ if op.find("read_only", UnitAttr) else Role.UPDATE


_ROLES: dict[str, tuple[Role | Callable[[Operation], Role], ...]] = {
    "arith.constant": (),
    "arith.select": (Role.VIEW, Role.VIEW),
    "bufferization.alloc_tensor": (Role.READ,),
    "bufferization.dealloc_tensor": (Role.SHAPE,),
    "bufferization.materialize_in_destination": (Role.READ, Role.OVERWRITE),
    "bufferization.to_buffer": (_to_buffer,),
    "bufferization.to_tensor": (),
    "tensor.cast": (Role.VIEW,),
    "tensor.collapse_shape": (Role.VIEW,),
    "tensor.dim": (Role.SHAPE,),
    "tensor.empty": (),
    "tensor.expand_shape": (Role.VIEW,),
    "tensor.extract": (Role.READ,),
    "tensor.extract_slice": (Role.VIEW,),
    "tensor.from_elements": (),
    "tensor.insert": (Role.UPDATE,),
    "tensor.insert_slice": (Role.READ, _insert_slice),
    "tensor.parallel_insert_slice": (Role.READ, Role.SHAPE),  # the loop has claimed the destination
    "tensor.rank": (Role.SHAPE,),
    "tensor.reshape": (Role.VIEW, Role.READ),
    "ub.poison": (),
    "vector.gather": (Role.READ,),
    "vector.scatter": (Role.UPDATE,),
    "vector.transfer_read": (Role.READ,),
    "vector.transfer_write": (_transfer_write,),
}
"""The role of each tensor operand, in order. One that is viewed or written gives the op's result its buffer."""


def accesses_of(op: Operation) -> list[Access] | None:
    """None if the op is not in the table. Calls and control flow are not."""
    if is_structured(op):
        return _structured_accesses(Structured(op))
    if op.name not in _ROLES:
        return None
    accesses = []
    for position, entry in zip(tensor_positions(op), _ROLES[op.name], strict=False):
        role = entry if isinstance(entry, Role) else entry(op)
        tied = (role.writes or role is Role.VIEW) and is_tensor(op.result.type)
        accesses.append(Access(position, role, op.result if tied else None))
    return accesses


def tensor_positions(op: Operation) -> list[int]:
    return [position for position, operand in enumerate(op.operands) if is_tensor(operand.type)]


def _structured_accesses(nest: Structured) -> list[Access]:
    results = iter(nest.op.results)
    accesses = []
    for position in tensor_positions(nest.op):
        if position < len(nest.inputs):
            accesses.append(Access(position, Role.READ if nest.reads(position) else Role.SHAPE))
        else:
            overwritten = not nest.reads(position) and _reaches_every_element(nest, position)
            accesses.append(Access(position, Role.OVERWRITE if overwritten else Role.UPDATE, next(results)))
    return accesses


def _reaches_every_element(nest: Structured, position: int) -> bool:
    map, shape = nest.maps[position], nest.op.operands[position].shaped.shape
    return (
        map.is_projected_permutation(allow_zeros=True)
        and all(loop is not None or size == 1 for loop, size in zip(map.positions, shape, strict=True))
        and all(_unindexed_extents(nest, position))
    )


def _unindexed_extents(nest: Structured, position: int) -> list[int | None]:
    """The extents of the loops that are no dimension of this operand."""
    unindexed = [loop for loop in range(nest.rank) if loop not in nest.maps[position].positions]
    return [nest.static_extents[loop] for loop in unindexed]


def moves_in_step(op: Operation, read: int, written: int) -> bool:
    """Whether each element of operand `read` is read only by the one iteration that writes it in `written`."""
    if not is_structured(op):
        return False
    nest = Structured(op)
    source, target = op.operands[read].type, op.operands[written].shaped
    return (
        isinstance(source, ShapedType)
        and nest.maps[read] == nest.maps[written]
        and _reaches_every_element(nest, written)
        and all(extent == 1 for extent in _unindexed_extents(nest, written))
        and source.element == target.element
    )
