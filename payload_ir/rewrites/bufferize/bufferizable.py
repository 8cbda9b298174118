"""The interface of an op that has a form on buffers: what it does with each tensor operand, and how it is rewritten.

`tensor_ops` attaches each op's answer.
"""

from __future__ import annotations

import enum
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, NamedTuple

from payload_ir.core.ir import Operation, Value
from payload_ir.core.models import Family, Models
from payload_ir.core.types import ShapedType, is_tensor
from payload_ir.interfaces.structured import Structured, is_structured

if TYPE_CHECKING:
    from payload_ir.rewrites.bufferize.buffers import Buffers
    from payload_ir.rewrites.bufferize.plan import Plan


class Role(enum.Enum):
    SHAPE = enum.auto()  # only its sizes are used
    READ = enum.auto()
    VIEW = enum.auto()  # the result is its elements, or some of them
    UPDATE = enum.auto()  # it is written, and its old contents matter
    OVERWRITE = enum.auto()  # all of it is written, and none read

    @property
    def writes(self) -> bool:
        return self in (Role.UPDATE, Role.OVERWRITE)


class TensorUse(NamedTuple):
    position: int
    role: Role
    result: Value | None = None  # the result that lives in this operand's buffer


Rule = Callable[["Buffers", "Plan", Operation], None]
"""Replaces an op whose operands are buffers already. It may write them."""
Roles = Role | Callable[[Operation], Role]


class BufferForm(NamedTuple):
    roles: Mapping[str, Roles]
    """By operand group. A tensor that is viewed or written gives the op's result its buffer."""
    rule: Rule


BUFFER_FORMS = Models[BufferForm]()


def bufferizes(*kinds: str | Family, **roles: Roles) -> Callable[[Rule], Rule]:
    """Attach a rule to ops, with the role of each group of operands that may be tensors."""

    def attach(rule: Rule) -> Rule:
        BUFFER_FORMS.of(*kinds)(BufferForm(roles, rule))
        return rule

    return attach


def accesses_of(op: Operation) -> list[TensorUse] | None:
    """None if the op has no form on buffers. Calls and control flow have none of their own."""
    if is_structured(op):
        return _structured_accesses(Structured(op))
    if (form := BUFFER_FORMS.find(op)) is None:
        return None
    accesses = []
    for group, entry in form.roles.items():
        for position in op.group_range(group):
            if is_tensor(op.operands[position].type):
                role = entry if isinstance(entry, Role) else entry(op)
                tied = (role.writes or role is Role.VIEW) and is_tensor(op.result.type)
                accesses.append(TensorUse(position, role, op.result if tied else None))
    return accesses


def is_insertion(op: Operation) -> bool:
    """Whether it copies the tensor `source` into `dest`, or into a slice of it."""
    subset = op.definition.subset
    return (subset is not None and subset.part is not None) or op.name == "bufferization.materialize_in_destination"


def tensor_positions(op: Operation) -> list[int]:
    return [position for position, operand in enumerate(op.operands) if is_tensor(operand.type)]


def _structured_accesses(nest: Structured) -> list[TensorUse]:
    results = iter(nest.op.results)
    accesses = []
    for position in tensor_positions(nest.op):
        if position < len(nest.inputs):
            accesses.append(TensorUse(position, Role.READ if nest.reads(position) else Role.SHAPE))
        else:
            overwritten = not nest.reads(position) and _reaches_every_element(nest, position)
            accesses.append(TensorUse(position, Role.OVERWRITE if overwritten else Role.UPDATE, next(results)))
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
