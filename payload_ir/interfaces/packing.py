"""`linalg.pack` and `linalg.unpack`."""

from __future__ import annotations

from attrs import frozen

from payload_ir.core.attributes import Attribute, DenseArrayAttr
from payload_ir.core.ir import Operation, Value
from payload_ir.core.types import Shape
from payload_ir.symbolic.indices import Index, merge_mixed, split_mixed, static_shape

PACKING_OPS = ("linalg.pack", "linalg.unpack")


@frozen
class Packing:
    """Dimension `dims[i]` is cut into tiles of `tiles[i]`.

    The packed tensor counts tiles along the dimensions in `order`, and then runs through one tile.
    """

    dims: tuple[int, ...]
    tiles: tuple[Index, ...]
    order: tuple[int, ...]

    @staticmethod
    def of(op: Operation) -> Packing:
        tiles = merge_mixed(op.integers("static_inner_tiles"), op.group("inner_tiles"))
        order = op.integers("outer_dims_perm") or range(plain_side(op).shaped.rank)
        return Packing(op.integers("inner_dims_pos"), tuple(tiles), tuple(order))

    def tile_of(self, dimension: int) -> Index:
        """1 for a dimension that is not cut."""
        return self.tiles[self.dims.index(dimension)] if dimension in self.dims else 1

    def packed_shape(self, plain: Shape) -> Shape:
        pairs = ((plain[dimension], self.tile_of(dimension)) for dimension in self.order)
        counts = (-(-size // tile) if size is not None and isinstance(tile, int) else None for size, tile in pairs)
        return (*counts, *static_shape(self.tiles))

    def parts(self) -> tuple[list[Value], dict[str, Attribute]]:
        """The `inner_tiles` operands and the attributes that say this packing."""
        static, dynamic = split_mixed(self.tiles)
        attributes: dict[str, Attribute] = {"inner_dims_pos": DenseArrayAttr(self.dims), "static_inner_tiles": static}
        if list(self.order) != sorted(self.order):
            attributes["outer_dims_perm"] = DenseArrayAttr(self.order)
        return dynamic, attributes


def plain_side(op: Operation) -> Value:
    """The source of a pack, or the destination of an unpack."""
    return op.operand("source" if op.name == "linalg.pack" else "dest")


def packed_side(op: Operation) -> Value:
    return op.operand("dest" if op.name == "linalg.pack" else "source")


def padding_of(pack: Operation) -> Value | None:
    return next(iter(pack.group("padding_value")), None)
