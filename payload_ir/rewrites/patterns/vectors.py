"""Plainer shapes for vector ops, and less work on lanes that are copies or are not wanted."""

from __future__ import annotations

from collections.abc import Sequence

from payload_ir.analysis.effects import is_speculatable
from payload_ir.analysis.failures import lies_inside
from payload_ir.builders.transfers import build_read, build_write
from payload_ir.builders.vectors import broadcast, shape_cast, transpose
from payload_ir.core.definition import Trait
from payload_ir.core.ir import Operation, Value
from payload_ir.core.linear import Linear
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import I1, Type, VectorType, is_memref
from payload_ir.interfaces.accesses import access_of
from payload_ir.interfaces.transfers import READ, WRITE, Transfer
from payload_ir.rewrites.cleanup.canonicalize.vectors import go_straight_to_the_last_shape
from payload_ir.rewrites.driver import Replacement
from payload_ir.rewrites.patterns.sets import pattern_set
from payload_ir.rewrites.patterns.unit_dimensions import can_be_sliced, without_dimensions

PERMUTATIONS = pattern_set("transfer_order", "A transfer keeps the array's order; a transpose or a broadcast follows.")
UNITS = pattern_set("unit_vectors", "Transfers and elementwise ops lose their vectors' dimensions of size 1.")
UNIT_VIEWS = pattern_set("unit_views", "A transfer goes through a view without the buffer's dimensions of size 1.")
SINKING = pattern_set("lane_moves_last", "An elementwise op comes before the broadcast or transpose of its operands.")
LANES = pattern_set("single_lanes", "Where one lane is wanted, only that is computed or loaded.")
_ON_SCALARS = {"vector.fma": "math.fma"}

UNITS.on("vector.shape_cast")(go_straight_to_the_last_shape)


def _transfer_along(rewriter: Rewriter, old: Transfer, axes: Sequence[int], vector: Value | None = None) -> Operation:
    """The same transfer with just these axes of its vector, in this order. A write is given the new vector."""
    dims, in_bounds = [old.dims[axis] for axis in axes], [old.in_bounds[axis] for axis in axes]
    if vector is not None:
        return build_write(rewriter, vector, old.base, old.offsets, dims, in_bounds)
    shape = [old.vector.shaped.shape[axis] for axis in axes]
    read = build_read(rewriter, old.base, old.offsets, shape, dims, in_bounds, old.op.operand("padding")).op
    assert read is not None
    return read


@PERMUTATIONS.on(READ, WRITE)
def transfer_in_order(rewriter: Rewriter, op: Operation) -> Replacement:
    old = Transfer(op)
    dims = old.dims
    axes = [dims.index(dimension) for dimension in sorted(d for d in dims if d is not None)]
    if not old.is_plain or not axes or axes == list(range(len(dims))):
        return None
    if op.name == WRITE:
        return _transfer_along(rewriter, old, axes, transpose(rewriter, old.vector, axes)).results
    order = [axis for axis, dimension in enumerate(dims) if dimension is None] + axes
    spread = broadcast(
        rewriter, _transfer_along(rewriter, old, axes).result, [old.vector.shaped.shape[a] for a in order]
    )
    return transpose(rewriter, spread, [order.index(axis) for axis in range(len(dims))])


def _wide_axes(type: Type) -> list[int] | None:
    """The axes to keep, if there are any to drop. One always stays."""
    if not isinstance(type, VectorType) or type.scalable or type.rank < 2 or 1 not in type.shape:
        return None
    return [axis for axis, size in enumerate(type.shape) if size != 1] or [type.rank - 1]


@UNITS.on(READ, WRITE)
def transfer_no_unit_dimensions(rewriter: Rewriter, op: Operation) -> Replacement:
    old = Transfer(op)
    axes, shape = _wide_axes(old.vector.type), old.vector.shaped.shape
    if axes is None or not old.is_plain or not all(ok or axis in axes for axis, ok in enumerate(old.in_bounds)):
        return None
    if op.name == WRITE:
        return _transfer_along(rewriter, old, axes, shape_cast(rewriter, old.vector, [shape[a] for a in axes])).results
    return shape_cast(rewriter, _transfer_along(rewriter, old, axes).result, shape)


def _is_elementwise(op: Operation) -> bool:
    return op.has(Trait.ELEMENTWISE)


def _is_on_vectors(op: Operation) -> bool:
    return len(op.results) == 1 and all(isinstance(value.type, VectorType) for value in (*op.operands, op.result))


def _computed_on(rewriter: Rewriter, op: Operation, operands: Sequence[Value]) -> Value:
    """The same elementwise op on operands of another shape, or on scalars."""
    type = _like(operands[0].type, op.result.shaped.element)
    name = op.name if isinstance(type, VectorType) else _ON_SCALARS.get(op.name, op.name)
    return rewriter.create(name, operands, [type], op.attributes).result


@UNITS.on(_is_elementwise)
def compute_no_unit_dimensions(rewriter: Rewriter, op: Operation) -> Replacement:
    if not _is_on_vectors(op) or (axes := _wide_axes(op.result.type)) is None:
        return None
    shape = op.result.shaped.shape
    operands = [shape_cast(rewriter, operand, [shape[axis] for axis in axes]) for operand in op.operands]
    return shape_cast(rewriter, _computed_on(rewriter, op, operands), shape)


@UNIT_VIEWS.on(READ, WRITE)
def transfer_through_a_smaller_view(rewriter: Rewriter, op: Operation) -> Replacement:
    old = Transfer(op)
    if not old.is_plain or not is_memref(old.base.type) or not can_be_sliced(old.base):
        return None
    shape, offsets = old.vector.shaped.shape, old.offsets
    columns = enumerate(zip(old.base.shaped.shape, old.sizes, offsets, strict=True))
    dropped = [dimension for dimension, column in columns if column == (1, 1, Linear())]
    kept = [dimension for dimension in range(len(offsets)) if dimension not in dropped]
    axes = [axis for axis, dimension in enumerate(old.dims) if dimension not in dropped]
    if not dropped or not axes:
        return None
    view, starts = without_dimensions(rewriter, old.base, dropped), [offsets[dimension] for dimension in kept]
    dims = [None if (dimension := old.dims[axis]) is None else kept.index(dimension) for axis in axes]
    smaller, in_bounds = [shape[axis] for axis in axes], [old.in_bounds[axis] for axis in axes]
    if op.name == WRITE:
        return build_write(rewriter, shape_cast(rewriter, old.vector, smaller), view, starts, dims, in_bounds).results
    return shape_cast(
        rewriter, build_read(rewriter, view, starts, smaller, dims, in_bounds, op.operand("padding")), shape
    )


@SINKING.on(_is_elementwise)
def compute_before_moving_lanes(rewriter: Rewriter, op: Operation) -> Replacement:
    moves = [move for value in op.operands if (move := value.defined_by("vector.broadcast", "vector.transpose"))]
    if not _is_on_vectors(op) or len(moves) != len(op.operands):
        return None
    sources = [source for move in moves for source in move.operands]
    kinds = {(move.name, move.integers("permutation")) for move in moves}
    shapes = {value.type.with_element(I1) if isinstance(value.type, VectorType) else None for value in sources}
    if len(kinds) > 1 or len(shapes) > 1:
        return None
    computed = _computed_on(rewriter, op, sources)
    return rewriter.create(moves[0].name, [computed], [op.result.type], moves[0].attributes).result


@LANES.on("vector.extract")
def compute_one_lane(rewriter: Rewriter, op: Operation) -> Replacement:
    """Not if another lane may end the run."""
    source = op.operand("source")
    maker = source.op
    if (
        maker is None
        or len(source.uses) > 1
        or len(op.operands) > 1
        or min(op.integers("static_position"), default=-1) < 0
    ):
        return None
    if _is_elementwise(maker) and _is_on_vectors(maker) and is_speculatable(maker):
        parts = [
            rewriter.create(op.name, [value], [_like(op.result.type, value.shaped.element)], op.attributes).result
            for value in maker.operands
        ]
        return _computed_on(rewriter, maker, parts)
    access = access_of(maker) if maker.name == "vector.load" and not isinstance(op.result.type, VectorType) else None
    if access is None or not lies_inside(access):
        return None
    lanes = dict(zip(access.dims, op.integers("static_position"), strict=True))
    with rewriter.before(maker):
        return build_read(
            rewriter, access.array.value, [at + lanes.get(d, 0) for d, at in enumerate(access.subscripts)]
        )


def _like(type: Type, element: Type) -> Type:
    return type.with_element(element) if isinstance(type, VectorType) else element
