"""The three transforms of Winograd's convolution: their matrices, and the shapes that they take.

F(m, r) gives m results of a window of r from m + r - 1 products. The matrices are those that MLIR's ops stand for.
"""

from __future__ import annotations

from typing import NamedTuple

from payload_ir.core.attributes import IntegerAttr
from payload_ir.core.ir import Operation
from payload_ir.core.types import Shape
from payload_ir.dialects.shape_checks import invalid, shapes_agree

Matrix = tuple[tuple[float, ...], ...]
FILTER, INPUT, OUTPUT = (f"linalg.winograd_{part}_transform" for part in ("filter", "input", "output"))


class Scheme(NamedTuple):
    """Along one axis, `y = scale * output @ ((filter @ w) * (input @ x))`."""

    filter: Matrix
    input: Matrix
    output: Matrix
    scale: int = 1

    @property
    def tile(self) -> int:
        return len(self.output)

    @property
    def window(self) -> int:
        return len(self.filter[0])

    @property
    def points(self) -> int:
        return len(self.input)

    def matrix(self, name: str) -> Matrix:
        """That of the op of this name, without the scale."""
        return {FILTER: self.filter, INPUT: self.input, OUTPUT: self.output}[name]


def _over(divisor: int, rows: str) -> Matrix:
    return tuple(tuple(int(number) / divisor for number in row.split()) for row in rows.split(";"))


UNTRANSFORMED = Scheme(((1.0,),), ((1.0,),), ((1.0,),))
SCHEMES = {
    "F_2_3": Scheme(
        _over(2, "-2 0 0; 1 -1 1; 1 1 1; 0 0 2"),
        _over(1, "-1 0 1 0; 0 -1 1 0; 0 1 1 0; 0 -1 0 1"),
        _over(1, "1 1 1 0; 0 -1 1 1"),
    ),
    "F_4_3": Scheme(
        _over(12, "12 0 0; -4 4 -4; -4 -4 -4; 1 -2 4; 1 2 4; 0 0 12"),
        _over(16, "4 0 -5 0 1 0; 0 4 -4 -1 1 0; 0 -4 -4 1 1 0; 0 4 -2 -4 2 0; 0 -4 -2 4 2 0; 0 4 0 -5 0 1"),
        _over(8, "1 2 2 1 1 0; 0 -2 2 -2 2 0; 0 2 2 4 4 0; 0 -2 2 -8 8 4"),
        scale=32,
    ),
    "F_2_5": Scheme(
        _over(60, "60 0 0 0 0; 10 -10 10 -10 10; -10 -10 -10 -10 -10; -16 8 -4 2 -1; 1 2 4 8 16; 0 0 0 0 60"),
        _over(16, "2 3 -4 -3 2 0; 0 2 1 -5 2 0; 0 -2 -5 -1 2 0; 0 4 -2 -4 2 0; 0 -2 -4 2 4 0; 0 2 3 -4 -3 2"),
        _over(2, "1 2 2 4 2 0; 0 -2 2 -2 4 1"),
        scale=16,
    ),
}


def _points_shape(op: Operation) -> Shape:
    """Of the operand that starts with the points of a tile, down and across."""
    return op.operand("source" if op.name == OUTPUT else "output").shaped.shape


def axes_of(op: Operation) -> tuple[Scheme, Scheme]:
    """Down and across. An axis with one point is left as it is."""
    scheme = [*SCHEMES.values()][op.attribute("fmr", IntegerAttr).value]
    down, across = (UNTRANSFORMED if points == 1 else scheme for points in _points_shape(op)[:2])
    return down, across


def shapes_fit(op: Operation, source: Shape, output: Shape) -> bool:
    """Filters are FHWC and images NHWC. Their transforms have the points first, and then CF, or the tiles and NC."""
    plain, transformed = (output, source) if op.name == OUTPUT else (source, output)
    axes = axes_of(op)
    points = tuple(axis.points for axis in axes)
    if len(plain) != 4 or transformed[:2] != points:
        return False
    if op.name == FILTER:
        return plain[1:3] == tuple(axis.window for axis in axes) and shapes_agree(transformed[2:], (plain[3], plain[0]))
    tiles = []
    for size, axis in zip(plain[1:3], axes, strict=True):
        if size is not None and op.name == OUTPUT and size % axis.tile:
            return False
        tiles.append(None if size is None else (size - (axis.window - 1) * (op.name == INPUT)) // axis.tile)
    return shapes_agree(transformed[2:], (*tiles, plain[0], plain[3]))


def verify(op: Operation) -> None:
    source, output = op.operand("source").shaped, op.operand("output").shaped
    if op.result.type != output:
        raise invalid(op, "must give its destination's type")
    ranks = sorted((source.rank, output.rank))
    if ranks != [4, 4 if op.name == FILTER else 6] or not shapes_fit(op, source.shape, output.shape):
        raise invalid(op, f"cannot turn {source} into {output}")


def may_trap(op: Operation) -> bool:
    return not all(operand.shaped.is_static for operand in op.operands)
