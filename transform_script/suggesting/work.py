"""What recipes ask about a structured op."""

from __future__ import annotations

import math

from attrs import frozen

from payload_ir.analysis.combiners import KINDS, accumulation_of
from payload_ir.analysis.kinds import Kind, kind_of, varying_inputs
from payload_ir.core.ir import Operation
from payload_ir.core.types import I8, I16, ShapedType, Type, byte_size, element_of
from payload_ir.interfaces.structured import Structured, is_structured

TYPICAL_EXTENT = 256
"""Stands in for a dynamic size."""


_NOUNS = {
    Kind.CONTRACTION: "product", Kind.CONVOLUTION: "conv", Kind.POOLING: "window", Kind.REDUCTION: "reduce",
    Kind.ELEMENTWISE: "map", Kind.COPY: "copy", Kind.FILL: "fill",
}  # fmt: skip


@frozen
class Product:
    """The loops of `out[batch, rows, columns] += other[batch, rows, k] * panel[batch, k, columns]`.

    `column` runs along the vector lanes. `rows` are in order, innermost last.
    """

    panel: int
    column: int
    rows: tuple[int, ...]
    batch: tuple[int, ...]


@frozen(eq=False)
class Work:
    """A contraction or convolution has a `product` only if one of its operands can be reused along the lanes."""

    structured: Structured
    kind: Kind
    extents: tuple[int, ...]
    product: Product | None = None

    @property
    def op(self) -> Operation:
        return self.structured.op

    @property
    def iterations(self) -> int:
        return math.prod(self.extents)

    @property
    def parallel_loops(self) -> list[int]:
        return [loop for loop, reduces in enumerate(self.structured.reductions) if not reduces]

    @property
    def depth(self) -> int:
        """How many terms each result sums."""
        return math.prod(n for n, reduces in zip(self.extents, self.structured.reductions, strict=True) if reduces)

    @property
    def element(self) -> Type:
        return element_of(self.structured.inits[0].type)

    @property
    def slides(self) -> bool:
        return self.kind in (Kind.CONVOLUTION, Kind.POOLING)

    @property
    def is_plain_reduction(self) -> bool:
        return any(self.structured.reductions) and not self.slides and self.product is None

    @property
    def noun(self) -> str:
        """Names its handle."""
        return _NOUNS[
            Kind.REDUCTION
            if self.is_plain_reduction
            else Kind.POOLING
            if self.slides and not self.product
            else self.kind
        ]

    @property
    def wide_results(self) -> list[int]:
        """The loops along which there are several results, in the order of their dimensions."""
        return [loop for loop in self.structured.init_maps[0].positions if loop is not None and self.extents[loop] > 1]

    @property
    def shape_text(self) -> str:
        return "x".join("?" if size is None else str(size) for size in self.structured.inits[0].shaped.shape) or "1"


def size_in_bytes(type: Type) -> int:
    shape = type.shape if isinstance(type, ShapedType) else ()
    return math.prod(TYPICAL_EXTENT if size is None else size for size in shape) * byte_size(element_of(type))


def classify(op: Operation) -> Work | None:
    """None for an op that is not structured, or that has nothing to write."""
    if not is_structured(op) or not op.destinations:
        return None
    structured = Structured(op)
    extents = tuple(TYPICAL_EXTENT if extent is None else extent for extent in structured.static_extents)
    kind = kind_of(structured)
    multiplies = kind in (Kind.CONTRACTION, Kind.CONVOLUTION) or (kind is Kind.REDUCTION and _dequantizes(structured))
    return Work(
        structured, kind, extents, _product(structured, extents, kind is Kind.CONVOLUTION) if multiplies else None
    )


def _dequantizes(structured: Structured) -> bool:
    """Whether it sums products of which the largest input is narrow integers, as weights with a scale are."""
    total = accumulation_of(structured, 0) if len(structured.inits) == 1 else None
    if total is None or total.operand.op is None or KINDS.get(total.operand.op.name) != "mul":
        return False
    read = [structured.inputs[i].type for i in varying_inputs(structured)]
    return len(read) > 2 and element_of(max(read, key=size_in_bytes)) in (I8, I16)


def _product(structured: Structured, extents: tuple[int, ...], slides: bool) -> Product | None:
    """If one input, with its scales, has a loop of its own, along which the other is reused."""
    read = varying_inputs(structured)
    written = [loop for loop in structured.init_maps[0].positions if loop is not None and extents[loop] > 1]
    uses = {i: structured.maps[i].used_dims for i in read}
    for column in reversed(written):
        owners = [i for i in read if column in uses[i]]
        panel = next((i for i in owners if all(uses[j] < uses[i] for j in owners if j != i)), None)
        if panel is None or len(owners) == len(read):
            continue
        if structured.maps[panel].is_projected_permutation(allow_zeros=True):
            rows = tuple(loop for loop in written if loop not in uses[panel])
            batch = tuple(loop for loop in written if loop in uses[panel] and loop != column)
            return Product(panel, column, rows, batch) if rows or not slides else None
    return None
