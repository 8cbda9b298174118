"""Where a buffer's elements lie."""

from __future__ import annotations

from payload_ir.core.affine import Dim
from payload_ir.core.attributes import AffineMapAttr, StridedLayoutAttr
from payload_ir.core.linear import Nonlinear
from payload_ir.core.types import MemRefType, Shape, ShapedType


def row_major_strides(shape: Shape) -> Shape:
    """As in MLIR, the strides outside an empty dimension count as unknown."""
    strides: list[int | None] = []
    running: int | None = 1
    for size in reversed(shape):
        strides.append(running)
        running = None if running is None or not size else running * size
    return tuple(reversed(strides))


def strided_layout(type: ShapedType) -> StridedLayoutAttr | None:
    """The strides and offset of a buffer type; None if its layout has none."""
    layout = type.layout if isinstance(type, MemRefType) else None
    if layout is None or (isinstance(layout, AffineMapAttr) and layout.value.is_identity):
        return StridedLayoutAttr(row_major_strides(type.shape))
    if isinstance(layout, StridedLayoutAttr):
        return layout
    if not isinstance(layout, AffineMapAttr) or len(layout.value.results) != 1:
        return None
    (form,) = layout.value.forms
    strides: list[int | None] = [0] * type.rank
    offset: int | None = form.constant
    for atom, weight in form.terms.items():
        dims = [leaf for leaf in form.atom(atom).leaves() if isinstance(leaf, Dim)]
        if isinstance(atom, Dim):
            strides[atom.position] = weight if strides[atom.position] is not None else None
        elif not dims:
            offset = None
        elif isinstance(atom, Nonlinear) and atom.kind == "*" and atom.left.is_linear and atom.right.is_linear:
            for leaf in dims:
                strides[leaf.position] = None
        else:
            return None
    return StridedLayoutAttr(tuple(strides), offset)
