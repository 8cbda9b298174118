"""Checks on the memref ops that allocate, name or access memory."""

from __future__ import annotations

from payload_ir.core.attributes import (
    AffineMapAttr,
    DenseElementsAttr,
    DenseResourceAttr,
    IntegerAttr,
    StridedLayoutAttr,
    SymbolRefAttr,
    TypeAttr,
    UnitAttr,
)
from payload_ir.core.ir import Operation
from payload_ir.core.symbols import lookup
from payload_ir.core.types import INDEX, FloatType, MemRefType, element_of
from payload_ir.dialects.shape_checks import invalid, types_agree
from payload_ir.interfaces.buffer_types import as_memref, is_row_major

ATOMIC_KINDS = (
    "addf", "addi", "andi", "assign", "maximumf", "maxnumf", "maxs", "maxu",
    "minimumf", "minnumf", "mins", "minu", "mulf", "muli", "ori", "xori",
)  # fmt: skip


def _symbol_count(type: MemRefType) -> int:
    if isinstance(type.layout, StridedLayoutAttr):
        return (type.layout.offset, *type.layout.strides).count(None)
    return type.layout.value.symbols if isinstance(type.layout, AffineMapAttr) else 0


def verify_alloc(op: Operation) -> None:
    type = as_memref(op.result.type)
    if len(op.group("dynamicSizes")) != type.shape.count(None):
        raise invalid(op, f"needs a size for each `?` of {type}")
    if len(op.group("symbolOperands")) != _symbol_count(type):
        raise invalid(op, f"needs an operand for each symbol of the layout of {type}")


def verify_realloc(op: Operation) -> None:
    source, result = as_memref(op.operands[0].type), as_memref(op.result.type)
    if not is_row_major(source) or not is_row_major(result):
        raise invalid(op, "needs buffers with the identity layout")
    if (source.element, source.memory_space) != (result.element, result.memory_space):
        raise invalid(op, "cannot change the element type or the memory space")
    if len(op.operands) - 1 != result.shape.count(None):
        raise invalid(op, f"needs a size just if {result} has a `?`")


def verify_indices(op: Operation, buffer: str = "memref", indices: str = "indices") -> None:
    type = op.operand(buffer).shaped
    if len(op.group(indices)) != type.rank:
        raise invalid(op, f"needs {type.rank} indices for {type}, but has {len(op.group(indices))}")


def verify_copy(op: Operation) -> None:
    source, target = (operand.type for operand in op.operands)
    if element_of(source) != element_of(target) or not types_agree(source, target):
        raise invalid(op, f"cannot copy {source} to {target}")


def verify_dim(op: Operation) -> None:
    if isinstance(op.operands[0].type, MemRefType) and op.operands[0].type.rank == 0:
        raise invalid(op, "needs a buffer that has dimensions")


def verify_global(op: Operation) -> None:
    type, initial = op.attribute("type", TypeAttr).value, op.attributes.get("initial_value")
    if not isinstance(type, MemRefType) or not type.is_static:
        raise invalid(op, f"needs a memref of static shape, not {type}")
    if isinstance(initial, DenseElementsAttr | DenseResourceAttr):
        if (initial.type.shape, initial.type.element) != (type.shape, type.element):
            raise invalid(op, f"is a {type}, but its initial value is a {initial.type}")
    elif initial is not None and not isinstance(initial, UnitAttr):
        raise invalid(op, "needs `dense<...>`, `dense_resource<...>` or `uninitialized` as its initial value")


def verify_get_global(op: Operation) -> None:
    name = op.attribute("name", SymbolRefAttr).name
    found = lookup(op, name)
    if found is None or found.name != "memref.global":
        raise invalid(op, f"names `@{name}`, which is no `memref.global`")
    declared = found.find("type", TypeAttr)
    if declared is not None and declared.value != op.result.type:
        raise invalid(op, f"gives {op.result.type}, but `@{name}` is a {declared.value}")


def verify_atomic_rmw(op: Operation) -> None:
    verify_indices(op)
    kind = ATOMIC_KINDS[op.attribute("kind", IntegerAttr).value]
    if kind != "assign" and kind.endswith("f") != isinstance(op.result.type, FloatType):
        raise invalid(op, f"cannot do `{kind}` on {op.result.type}")


def verify_generic_atomic_rmw(op: Operation) -> None:
    verify_indices(op)
    element = [op.result.type]
    if not op.regions[0].blocks or [argument.type for argument in op.body.arguments] != element:
        raise invalid(op, f"needs a body that takes one {op.result.type}")
    if op.body.last is None or [value.type for value in op.body.last.operands] != element:
        raise invalid(op, f"needs a body that yields one {op.result.type}")
    if any(inner.definition.effects(inner) != () for inner in op.walk() if inner is not op):
        raise invalid(op, "cannot have effects on memory in its body")


def dma_buffers(op: Operation) -> list[int]:
    """The positions of the source, the destination and the tag of a `memref.dma_start`."""
    return [position for position, operand in enumerate(op.operands) if isinstance(operand.type, MemRefType)]


def verify_dma_start(op: Operation) -> None:
    positions = dma_buffers(op)
    if len(positions) == 3 and positions[0] == 0:
        source, destination, tag = (op.operands[position].shaped.rank for position in positions)
        counts_fit = positions[1:] == [1 + source, 3 + source + destination]
        has_indices = sum(operand.type == INDEX for operand in op.operands) == len(op.operands) - 3
        if counts_fit and has_indices and len(op.operands) - positions[2] - 1 - tag in (0, 2):
            return
    raise invalid(op, "needs a source, a destination, a count and a tag, with their indices, and perhaps a stride pair")


def verify_prefetch(op: Operation) -> None:
    verify_indices(op)
    if op.attribute("localityHint", IntegerAttr).value not in range(4):
        raise invalid(op, "needs a locality from 0 to 3")


def verify_parent(op: Operation, name: str) -> None:
    if op.parent is None or op.parent.name != name:
        raise invalid(op, f"belongs directly in `{name}`")


def verify_ends_with(op: Operation, name: str) -> None:
    if not op.regions[0].blocks or op.body.arguments or op.body.last is None or op.body.last.name != name:
        raise invalid(op, f"needs a block without arguments that ends with `{name}`")
