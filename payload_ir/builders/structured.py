"""Building structured ops."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from payload_ir.builders.sizes import size_of
from payload_ir.core.attributes import AffineMapAttr, ArrayAttr, Attribute, DialectAttr
from payload_ir.core.definition import Indexing
from payload_ir.core.ir import SEGMENT_SIZES, Operation, Value
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import TensorType, element_of
from payload_ir.interfaces.structured import Structured, loop_of
from payload_ir.symbolic.indices import Index


def indexing_attributes(indexing: Indexing) -> dict[str, Attribute]:
    """The attributes that give a `linalg.generic` these loops."""
    kinds = ("reduction" if reduction else "parallel" for reduction in indexing.reductions)
    return {
        "indexing_maps": ArrayAttr(tuple(map(AffineMapAttr, indexing.maps))),
        "iterator_types": ArrayAttr(tuple(DialectAttr("linalg.iterator_type", kind) for kind in kinds)),
    }


def build_structured(
    rewriter: Rewriter,
    name: str,
    inputs: Sequence[Value],
    inits: Sequence[Value],
    body: Callable[[Sequence[Value]], Sequence[Value]],
    attributes: dict[str, Attribute] | None = None,
) -> Operation:
    """A linalg op with `inputs` and `outputs`. `body` builds from an element of each and returns what to yield."""
    types = [init.type for init in inits if isinstance(init.type, TensorType)]
    op = rewriter.create(name, {"inputs": inputs, "outputs": inits}, types, attributes, regions=1)
    block = rewriter.add_block(op.regions[0], [element_of(operand.type) for operand in op.operands])
    with rewriter.at_end(block):
        rewriter.create("linalg.yield", body(block.arguments))
    return op


def build_generic(
    rewriter: Rewriter,
    inputs: Sequence[Value],
    inits: Sequence[Value],
    indexing: Indexing,
    body: Callable[[Sequence[Value]], Sequence[Value]],
) -> Operation:
    return build_structured(rewriter, "linalg.generic", inputs, inits, body, indexing_attributes(indexing))


def build_fill(rewriter: Rewriter, element: Value, init: Value) -> Operation:
    return build_structured(rewriter, "linalg.fill", [element], [init], lambda elements: elements[:1])


def loop_extents(rewriter: Rewriter, op: Structured) -> list[Index]:
    return [size_of(rewriter, *op.extent_sources(loop)[0]) for loop in range(op.rank)]


def clone_body(
    rewriter: Rewriter,
    op: Operation,
    elements: Sequence[Value],
    index: Callable[[int], Value] | None = None,
) -> list[Value]:
    """Copy a structured op's body to the insertion point, and return what it yields.

    `elements` has one value per operand. `index`, if given, builds the value of each `linalg.index`.
    """
    values = dict(zip(op.body.arguments, elements, strict=False))
    copies: dict[Operation, Operation] = {}
    for inner in op.body.without_terminator():
        rewriter.clone(inner, values, copies)
    if index is not None:
        for original in Structured(op).index_ops():
            copy = copies[original]
            with rewriter.before(copy):
                values[original.result] = index(loop_of(original))
            rewriter.replace(copy, [values[original.result]])
    return [values.get(value, value) for value in op.body.terminator.operands]


def copy_labels(rewriter: Rewriter, source: Operation, target: Operation) -> None:
    """Carry over the attributes that users and schedules added, when an op is rebuilt as another kind."""
    own = {property.name for property in source.definition.properties} | {SEGMENT_SIZES}
    for name, attribute in source.attributes.items():
        if name not in own and not name.startswith("linalg."):
            rewriter.set_attribute(target, name, attribute)
