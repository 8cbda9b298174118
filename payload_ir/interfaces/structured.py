"""Structured ops: a perfect loop nest over operands, as indexing maps and a scalar body.

Named linalg ops are structured too. They always hold their body, and their record gives their maps.
"""

from __future__ import annotations

from payload_ir.core.affine import AffineMap
from payload_ir.core.attributes import IntegerAttr
from payload_ir.core.ir import Operation, Value
from payload_ir.core.types import ShapedType
from payload_ir.support.errors import Refusal


def is_structured(op: Operation) -> bool:
    return op.definition.indexing is not None


def is_counter(op: Operation) -> bool:
    """Whether it gives the counter of one of the loops of the structured op around it."""
    return op.name == "linalg.index"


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
            if is_counter(inner) and next(filter(is_structured, inner.ancestors())) is self.op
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


def loop_of(index_op: Operation) -> int:
    """The loop that a `linalg.index` reads."""
    return index_op.attribute("dim", IntegerAttr).value


def extent_counted_by(value: Value) -> tuple[Value, int] | None:
    """If the value is the counter of a structured op's loop: an operand and its dimension that have that extent."""
    op = value.defined_by("linalg.index")
    owner = next(filter(is_structured, op.ancestors()), None) if op else None
    return Structured(owner).extent_sources(loop_of(op))[0] if op and owner else None


def updated_by(op: Operation) -> tuple[Value, ...]:
    """What holds an op's outcome afterwards: its results or, on buffers, its destinations."""
    return op.results or op.destinations
