"""What kind of work an op is, from its indexing maps and its body alone."""

from __future__ import annotations

import enum
import math

from attrs import frozen

from payload_ir.analysis.combiners import accumulation_of
from payload_ir.core.ir import Operation
from payload_ir.core.types import ShapedType, Type, byte_size, element_of
from payload_ir.interfaces.structured import Structured, is_structured

TYPICAL_EXTENT = 256
"""Stands in for a dynamic size."""


class Kind(enum.Enum):
    """Each value names the handles of that kind."""

    CONTRACTION = "product"
    CONVOLUTION = "conv"
    WINDOW = "window"  # pooling and depthwise convolution
    REDUCTION = "reduce"
    ELEMENTWISE = "map"
    MOVEMENT = "copy"
    FILL = "fill"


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


def size_in_bytes(type: Type) -> int:
    shape = type.shape if isinstance(type, ShapedType) else ()
    return math.prod(TYPICAL_EXTENT if size is None else size for size in shape) * byte_size(element_of(type))


def classify(op: Operation) -> Work | None:
    """None for an op that is not structured, or that has nothing to write."""
    if not is_structured(op) or not op.destinations:
        return None
    structured = Structured(op)
    extents = tuple(TYPICAL_EXTENT if extent is None else extent for extent in structured.static_extents)
    read = [i for i in range(len(structured.inputs)) if structured.reads(i) and structured.maps[i].used_dims]
    if not any(structured.reductions):
        kind = Kind.ELEMENTWISE if op.body.without_terminator() else Kind.MOVEMENT if read else Kind.FILL
        return Work(structured, kind, extents)
    slides = any(
        None in structured.maps[i].positions and len(form.terms) > 1 for i in read for form in structured.maps[i].forms
    )
    product = _product(structured, read, extents, slides)
    if product is None:
        return Work(structured, Kind.WINDOW if slides else Kind.REDUCTION, extents)
    return Work(structured, Kind.CONVOLUTION if slides else Kind.CONTRACTION, extents, product)


def _product(structured: Structured, read: list[int], extents: tuple[int, ...], slides: bool) -> Product | None:
    """A sum of products of two inputs, one of which has a loop of its own, along which the other is reused."""
    combiner = accumulation_of(structured, 0) if len(read) == 2 and len(structured.inits) == 1 else None
    if combiner is None or not combiner.operand.defined_by("arith.mulf", "arith.muli"):
        return None
    written = [loop for loop in structured.init_maps[0].positions if loop is not None and extents[loop] > 1]
    uses = {i: structured.maps[i].used_dims for i in read}
    for column in reversed(written):
        owners = [i for i in read if column in uses[i]]
        if len(owners) == 1 and structured.maps[owners[0]].is_projected_permutation(allow_zeros=True):
            (panel,) = owners
            rows = tuple(loop for loop in written if loop not in uses[panel])
            batch = tuple(loop for loop in written if loop in uses[panel] and loop != column)
            return Product(panel, column, rows, batch) if rows or not slides else None
    return None
