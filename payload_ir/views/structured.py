"""Structured ops: a perfect loop nest over operands, as indexing maps and a scalar body.

Named linalg ops are structured too. They always hold their body, and their record gives their maps.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from payload_ir.core.affine import AffineMap
from payload_ir.core.attributes import AffineMapAttr, ArrayAttr, Attribute, DialectAttr, IntegerAttr
from payload_ir.core.definition import Indexing
from payload_ir.core.errors import Refusal
from payload_ir.core.ir import SEGMENT_SIZES, Operation, Value
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import ShapedType, TensorType, element_of
from payload_ir.views.indices import Index
from payload_ir.views.shapes import size_of


def is_structured(op: Operation) -> bool:
    return op.definition.indexing is not None


class Structured:
    """A snapshot: make a new one after changing the op. `maps[i]` indexes `op.operands[i]`."""

    def __init__(self, op: Operation) -> None:
        assert op.definition.indexing is not None, f"{op.name} is not structured"
        self.op = op
        self.maps, self.reductions = op.definition.indexing(op)
        self.inits = op.destinations
        self.inputs = op.operands[: len(op.operands) - len(self.inits)]

    @property
    def rank(self) -> int:
        """The number of loops."""
        return len(self.reductions)

    @property
    def input_maps(self) -> tuple[AffineMap, ...]:
        return self.maps[: len(self.inputs)]

    @property
    def init_maps(self) -> tuple[AffineMap, ...]:
        return self.maps[len(self.inputs) :]

    @property
    def yielded(self) -> tuple[Value, ...]:
        return self.op.body.terminator.operands

    def argument(self, position: int) -> Value | None:
        """The body's element of operand `position`; None if the body has none for it."""
        arguments = self.op.body.arguments
        return arguments[position] if position < len(arguments) else None

    def reads(self, position: int) -> bool:
        """Whether the body uses the elements of operand `position`."""
        argument = self.argument(position)
        return argument is not None and bool(argument.uses)

    def index_ops(self) -> list[Operation]:
        """The `linalg.index` ops that read this op's loops."""
        return [
            inner
            for inner in self.op.walk()
            if inner.name == "linalg.index" and next(filter(is_structured, inner.ancestors())) is self.op
        ]

    def extent_sources(self, loop: int) -> list[tuple[Value, int]]:
        """Each operand and dimension whose size is this loop's extent, static ones first."""
        found = [
            (operand, dimension)
            for operand, map in zip(self.op.operands, self.maps, strict=True)
            if isinstance(operand.type, ShapedType)
            for dimension, position in enumerate(map.positions)
            if position == loop
        ]
        if not found:
            raise Refusal(f"no operand of `{self.op.name}` gives the extent of loop {loop}", self.op.location)
        return sorted(found, key=lambda source: source[0].shaped.shape[source[1]] is None)

    @property
    def static_extents(self) -> list[int | None]:
        sources = (self.extent_sources(loop)[0] for loop in range(self.rank))
        return [operand.shaped.shape[dimension] for operand, dimension in sources]

    def extents(self, rewriter: Rewriter) -> list[Index]:
        return [size_of(rewriter, *self.extent_sources(loop)[0]) for loop in range(self.rank)]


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


def loop_of(index_op: Operation) -> int:
    """The loop that a `linalg.index` reads."""
    return index_op.attribute("dim", IntegerAttr).value


def copy_labels(rewriter: Rewriter, source: Operation, target: Operation) -> None:
    """Carry over the attributes that users and schedules added, when an op is rebuilt as another kind."""
    own = {property.name for property in source.definition.properties} | {SEGMENT_SIZES}
    for name, attribute in source.attributes.items():
        if name not in own and not name.startswith("linalg."):
            rewriter.set_attribute(target, name, attribute)
