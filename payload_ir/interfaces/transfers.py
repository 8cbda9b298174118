"""`vector.transfer_read` and `vector.transfer_write`."""

from __future__ import annotations

from attrs import frozen

from payload_ir.core.attributes import AffineMapAttr
from payload_ir.core.definition import Trait
from payload_ir.core.ir import Operation, Value
from payload_ir.core.linear import Linear
from payload_ir.core.types import ShapedType, VectorType
from payload_ir.symbolic.indices import linear

READ, WRITE = "vector.transfer_read", "vector.transfer_write"


@frozen
class Transfer:
    op: Operation

    @property
    def base(self) -> Value:
        return self.op.operand("base")

    @property
    def vector(self) -> Value:
        return self.op.result if self.op.name == READ else self.op.operand("valueToStore")

    @property
    def offsets(self) -> list[Linear]:
        return [linear(index) for index in self.op.group("indices")]

    @property
    def dims(self) -> tuple[int | None, ...]:
        """For each dimension of the vector, the dimension of the base that it runs along; None if it is broadcast."""
        return self.op.attribute("permutation_map", AffineMapAttr).value.positions

    @property
    def in_bounds(self) -> list[bool]:
        return [bool(flag) for flag in self.op.integers("in_bounds")]

    @property
    def sizes(self) -> list[int]:
        """How far it reaches along each dimension of the base."""
        reach = dict(zip(self.dims, self.vector.shaped.static_shape, strict=True))
        return [reach.get(dimension, 1) for dimension in range(self.base.shaped.rank)]

    @property
    def is_plain(self) -> bool:
        """Whether it is an unmasked transfer of a fixed number of scalar elements."""
        type, parent = self.vector.type, self.op.parent
        return (
            isinstance(type, VectorType)
            and not type.scalable
            and isinstance(self.base.type, ShapedType)
            and self.base.type.element == type.element
            and not self.op.group("mask")
            and (parent is None or not parent.has(Trait.WRAPPER))
        )
