"""Checks on shapes that the tensor, memref and linalg dialects share."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from payload_ir.core.attributes import DYNAMIC, ArrayAttr, IntegerAttr
from payload_ir.core.ir import Operation
from payload_ir.core.types import Shape, ShapedType, Type
from payload_ir.interfaces.reshapes import collapsed_shape, reassociation_of
from payload_ir.support.errors import Error


def invalid(op: Operation, problem: str) -> Error:
    return Error(f"`{op.name}` {problem}", op.location)


def shape_text(shape: Iterable[int | None]) -> str:
    return "[" + ", ".join("?" if size is None else str(size) for size in shape) + "]"


def shapes_agree(a: Shape, b: Shape) -> bool:
    """Whether they have one rank, and the same sizes where both are static."""
    return len(a) == len(b) and all(x is None or y is None or x == y for x, y in zip(a, b, strict=True))


def types_agree(a: Type, b: Type) -> bool:
    """`shapes_agree`, where a type with no rank agrees with any."""
    return not (isinstance(a, ShapedType) and isinstance(b, ShapedType)) or shapes_agree(a.shape, b.shape)


def are_distinct_dims(dims: Sequence[int], rank: int) -> bool:
    return len(set(dims)) == len(dims) and all(0 <= dimension < rank for dimension in dims)


def verify_mixed(op: Operation, attribute: str, group: str, length: int) -> None:
    """A list of numbers and operands has `length` entries, and an operand for each gap."""
    static = op.integers(attribute)
    if len(static) != length:
        raise invalid(op, f"needs {length} entries in `{group}`, but has {len(static)}")
    if static.count(DYNAMIC) != len(op.group(group)):
        raise invalid(op, f"needs {static.count(DYNAMIC)} operands for `{group}`, but has {len(op.group(group))}")


def verify_slice(op: Operation, whole: ShapedType) -> None:
    """The offsets, sizes and strides suit `whole`, as far as the numbers among them show."""
    for part in ("offsets", "sizes", "strides"):
        verify_mixed(op, f"static_{part}", part, whole.rank)
    columns = zip(
        whole.shape, *(op.integers(f"static_{part}") for part in ("offsets", "sizes", "strides")), strict=True
    )
    for dimension, (extent, offset, size, stride) in enumerate(columns):
        if DYNAMIC < offset < 0 or DYNAMIC < size < 0:
            raise invalid(op, f"has a negative offset or size in dimension {dimension}")
        if extent is not None and offset != DYNAMIC:
            last = offset if DYNAMIC in (size, stride) else max(offset, offset + (size - 1) * stride)
            if last >= extent:
                raise invalid(op, f"reaches position {last} of dimension {dimension}, whose size is {extent}")


def is_rank_reduction(full: Shape, reduced: Shape) -> bool:
    """Whether `reduced` is `full` without some dimensions of size 1."""
    matched = 0
    for size in full:
        if matched < len(reduced) and size == reduced[matched]:
            matched += 1
        elif size != 1:
            return False
    return matched == len(reduced)


def verify_reassociation(op: Operation, expanded: Type, collapsed: Type) -> None:
    """For `expand_shape` and `collapse_shape`: the groups, and the sizes that they multiply to."""
    if not isinstance(expanded, ShapedType) or not isinstance(collapsed, ShapedType):
        raise invalid(op, "needs types of known rank")
    for group in op.attribute("reassociation", ArrayAttr).items:
        if not isinstance(group, ArrayAttr) or not all(isinstance(item, IntegerAttr) for item in group.items):
            raise invalid(op, "needs lists of dimensions, such as [[0, 1], [2]]")
    groups = reassociation_of(op)
    if expanded.element != collapsed.element:
        raise invalid(op, f"cannot change the element type between {expanded.element} and {collapsed.element}")
    if len(groups) != collapsed.rank:
        raise invalid(op, f"needs a group of dimensions for each dimension of {collapsed}")
    if not groups and not shapes_agree(expanded.shape, (1,) * expanded.rank):
        raise invalid(op, f"pairs {collapsed} with {expanded}, which does not have one element")
    if groups and (not all(groups) or [d for group in groups for d in group] != list(range(expanded.rank))):
        raise invalid(op, f"needs groups that list each dimension of {expanded} once, in order")
    wanted = collapsed_shape(expanded.shape, groups)
    if wanted != collapsed.shape:
        raise invalid(op, f"pairs {expanded} with {collapsed}, but its groups give the shape {shape_text(wanted)}")


def verify_expansion(op: Operation) -> None:
    """For `expand_shape`."""
    verify_reassociation(op, op.result.type, op.operands[0].type)
    result = op.result.shaped
    verify_mixed(op, "static_output_shape", "output_shape", result.rank)
    for dimension, (size, given) in enumerate(zip(result.shape, op.integers("static_output_shape"), strict=True)):
        if size is not None and size != given:
            raise invalid(op, f"needs {size} in `output_shape` for dimension {dimension} of {result}")
