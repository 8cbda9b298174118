"""Ops that move vectors to and from buffers and tensors."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from payload_ir.core.affine import AffineMap
from payload_ir.core.attributes import FALSE, AffineMapAttr, ArrayAttr, IntegerAttr
from payload_ir.core.definition import ANY, Constraint, Effect, EffectKind, Trait
from payload_ir.core.ir import Operation
from payload_ir.core.layouts import strided_layout
from payload_ir.core.memory import Access, Shows, View
from payload_ir.core.types import I1, IndexType, IntegerType, MemRefType, ShapedType, Type, VectorType, is_tensor
from payload_ir.dialects.declare import (
    AFFINE_MAP,
    BOOLEAN,
    INDEX_TYPE,
    INTEGER,
    RANKED_MEMREF,
    RANKED_TENSOR,
    SHAPED,
    VECTOR,
    array_of,
    op,
    require,
)
from payload_ir.dialects.vector.checks import MASK, ROWS, dimensions, require_type, vector_of
from payload_ir.interfaces.accesses import use_of
from payload_ir.interfaces.transfers import READ, WRITE, Transfer
from payload_ir.symbolic.constants import integer_of
from payload_ir.symbolic.indices import linear
from payload_ir.syntax.parser import Parser, State
from payload_ir.syntax.printer import Printer
from payload_ir.syntax.write_builtin import types_text


def _access(kind: EffectKind, is_adjacent: bool = True) -> dict[str, Any]:
    """`is_adjacent` says that each lane's element lies next to that of the lane before."""

    def effects(op: Operation) -> list[Effect]:
        base = op.operand("base")
        return [] if is_tensor(base.type) else [Effect(kind, base)]

    return {"effects": effects, "may_trap": _may_be_outside, "access": _adjacent_lanes if is_adjacent else None}


def _adjacent_lanes(op: Operation) -> Access | None:
    groups = {group.name for group in op.definition.operands}
    stored = use_of(op, "valueToStore") if "valueToStore" in groups else None
    base, vector = op.operand("base").shaped, (stored.value if stored else op.result).shaped
    if base.element != vector.element or (isinstance(vector, VectorType) and vector.scalable):
        return None
    dims: tuple[int | None, ...] = tuple(range(base.rank - vector.rank, base.rank))
    is_clipped = False
    if op.name in (READ, WRITE):
        dims, is_clipped = Transfer(op).dims, not all(Transfer(op).in_bounds)
    is_masked = bool("mask" in groups and op.group("mask")) or (op.parent is not None and op.parent.has(Trait.WRAPPER))
    subscripts = [linear(index) for index in op.group("indices")]
    return Access(use_of(op, "base"), subscripts, stored, dims, is_masked, is_clipped)


def _may_be_outside(op: Operation) -> bool:
    if op.name not in (READ, WRITE):
        return True
    transfer = Transfer(op)
    guarded = {dim for dim, inside in zip(transfer.dims, transfer.in_bounds, strict=True) if not inside}
    reach = dict(zip(transfer.dims, transfer.vector.shaped.static_shape, strict=False))
    for dim, (index, extent) in enumerate(zip(op.group("indices"), transfer.base.shaped.shape, strict=True)):
        start = integer_of(index)
        if (
            start is None
            or start < 0
            or (dim not in guarded and (extent is None or start + reach.get(dim, 1) > extent))
        ):
            return True
    return False


def _verify_indices(op: Operation, group: str = "indices") -> None:
    rank = op.operand("base").shaped.rank
    require(op, len(op.group(group)) == rank, f"needs {rank} indices, not {len(op.group(group))}")


# Transfers


def _minor_identity(base: ShapedType, vector: ShapedType) -> AffineMap | None:
    if base.rank == 0 and vector.shape == (1,):
        return AffineMap(0, 0, (0,))
    rank = vector.rank - len(dimensions(base.element))
    return AffineMap.projection(base.rank, range(base.rank - rank, base.rank)) if 0 <= rank <= base.rank else None


def transfer_mask_type(vector: Type, map: AffineMap) -> VectorType:
    """It has no broadcast dimensions, and the others are in memory's order."""
    sizes = {dim: size for dim, size in zip(map.positions, dimensions(vector), strict=False) if dim is not None}
    return vector_of([sizes[dim] for dim in sorted(sizes)] or [(1, False)], I1)


def _read_transfer(parser: Parser, state: State) -> None:
    reads = state.definition.name == READ
    if not reads:
        state.operands["valueToStore"] = [parser.ref()]
        parser.expect(",")
    state.operands["base"], state.operands["indices"] = [parser.ref()], parser.listed("[", parser.ref, "]")
    if reads:
        parser.expect(",")
        state.operands["padding"] = [parser.ref()]
    state.operands["mask"] = [parser.ref()] if parser.accept(",") else []
    parser.attr_dict(state)
    parser.expect(":")
    start, types = parser.position, parser.types()
    base, vector = (types if reads else types[::-1]) if len(types) == 2 else (None, None)
    if not isinstance(base, ShapedType) or not SHAPED.holds(base) or not isinstance(vector, VectorType):
        raise parser.error("expected a vector type, and a ranked tensor or memref type", start)
    given = state.attributes.get("permutation_map")
    map = given.value if isinstance(given, AffineMapAttr) else _minor_identity(base, vector)
    if map is None:
        raise parser.error(f"`{vector}` and `{base}` need a `permutation_map`", start)
    state.attributes.setdefault("permutation_map", AffineMapAttr(map))
    state.attributes.setdefault("in_bounds", ArrayAttr((FALSE,) * len(map.results)))
    state.types.update(base=[base], padding=[base.element], mask=[transfer_mask_type(vector, map)])
    state.types.update(vector=[vector], valueToStore=[vector], result=[base] * is_tensor(base))


def _write_transfer(printer: Printer, op: Operation) -> None:
    transfer, reads = Transfer(op), op.name == READ
    base, vector = transfer.base, transfer.vector
    parts = [*([] if reads else [printer.name(vector)]), f"{printer.name(base)}[{printer.names(op.group('indices'))}]"]
    parts += map(printer.name, (*(op.group("padding") if reads else ()), *op.group("mask")))
    printer.token(", ".join(parts))
    is_plain = op.attribute("permutation_map", AffineMapAttr).value == _minor_identity(base.shaped, vector.shaped)
    is_plain &= base.shaped.rank > 0 or vector.shaped.rank == 0 or not reads  # or upstream's parser wants the map
    printer.attr_dict(op, ["permutation_map"] * is_plain + ["in_bounds"] * (not any(transfer.in_bounds)))
    printer.token(f": {types_text([base.type, vector.type] if reads else [vector.type, base.type])}")


def _row_bits(type: Type) -> int:
    if isinstance(type, VectorType):
        return (type.static_shape or (1,))[-1] * _row_bits(type.element)
    return int(getattr(type, "width", 1))


def _verify_transfer(op: Operation) -> None:
    transfer, map = Transfer(op), op.attribute("permutation_map", AffineMapAttr).value
    base, vector = transfer.base.shaped, transfer.vector.shaped
    _verify_indices(op)
    rank = vector.rank - len(dimensions(base.element))
    fits = (map.dims, len(map.results)) == (base.rank, rank)
    require(op, fits, f"needs a `permutation_map` from {base.rank} dimensions to {rank}")
    distinct = map.is_projected_permutation(allow_zeros=op.name == READ)
    require(op, distinct, "needs a `permutation_map` of distinct dimensions" + ", or 0" * (op.name == READ))
    require(op, len(transfer.in_bounds) == rank, f"needs {rank} flags in `in_bounds`")
    require(op, _row_bits(vector) % max(1, _row_bits(base.element)) == 0, "needs rows that are whole elements")
    for mask in op.group("mask"):
        require(op, rank == vector.rank, "cannot mask elements that are vectors")
        require_type(op, mask, transfer_mask_type(vector, map), "mask")
    if op.name == READ:
        require_type(op, op.operand("padding"), base.element, "padding")
    else:
        _verify_updated(op)


def _verify_updated(op: Operation) -> None:
    base = op.operand("base").type
    require(op, [result.type for result in op.results] == [base] * is_tensor(base), "gives a result only for a tensor")


_TRANSFER = {
    "permutation_map": AFFINE_MAP,
    "in_bounds": array_of("a list of booleans", lambda item: isinstance(item, IntegerAttr) and item.type == I1),
}
op(
    READ,
    (_read_transfer, _write_transfer),
    operands={"base": SHAPED, "indices*": INDEX_TYPE, "padding": ANY, "mask?": MASK},
    results={"vector": VECTOR},
    properties=_TRANSFER,
    verify=_verify_transfer,
    **_access(EffectKind.READ),
)
op(
    WRITE,
    (_read_transfer, _write_transfer),
    operands={"valueToStore": VECTOR, "base": SHAPED, "indices*": INDEX_TYPE, "mask?": MASK},
    results={"result?": RANKED_TENSOR},
    properties=_TRANSFER,
    verify=_verify_transfer,
    destinations="base",
    **_access(EffectKind.WRITE),
)

# Loads and stores


def _verify_plain(op: Operation) -> None:
    base, vector = op.operand("base").shaped, (op.result if op.results else op.operand("valueToStore")).shaped
    _verify_indices(op)
    whole = isinstance(base.element, VectorType)
    require(op, base.element == (vector if whole else vector.element), f"cannot access `{base}` as `{vector}`")
    require(op, whole or vector.rank <= base.rank, "needs a vector of no higher rank than the memref")
    layout = strided_layout(base)
    adjacent = layout is not None and layout.strides[-1:] in ((), (1,))
    require(op, adjacent or (vector.count == 1 and vector.rank < 2), "needs a last stride of 1")


_ALIGNED = {"alignment?": INTEGER}
_PLAIN = {"nontemporal": BOOLEAN.defaulting(FALSE), **_ALIGNED}
op(
    "vector.load",
    "$base `[` $indices `]` attr-dict `:` type($base) `,` type($result)",
    operands={"base": RANKED_MEMREF, "indices*": INDEX_TYPE},
    results={"result": VECTOR},
    properties=_PLAIN,
    verify=_verify_plain,
    **_access(EffectKind.READ),
)
op(
    "vector.store",
    "$valueToStore `,` $base `[` $indices `]` attr-dict `:` type($base) `,` type($valueToStore)",
    operands={"valueToStore": VECTOR, "base": RANKED_MEMREF, "indices*": INDEX_TYPE},
    properties=_PLAIN,
    verify=_verify_plain,
    **_access(EffectKind.WRITE),
)


def _verify_masked(starts: str, lanes_from: str) -> Callable[[Operation], None]:
    def verify(op: Operation) -> None:
        vector, base = op.operand(lanes_from).shaped, op.operand("base").shaped
        _verify_indices(op, starts)
        require(op, vector.element == base.element, f"cannot access `{base}` as `{vector}`")
        for lanes in (op.operand("mask"), *(op.group("indices") if starts == "offsets" else ())):
            require(op, lanes.shaped.shape == vector.shape, f"needs the shape of `{vector}`, not `{lanes.type}`")
        if op.name == "vector.scatter":
            _verify_updated(op)

    return verify


_STEPS = Constraint(
    "a vector of integers", lambda type: ROWS.holds(type) and isinstance(type.element, IntegerType | IndexType)
)
for _load, _store in (("maskedload", "maskedstore"), ("expandload", "compressstore"), ("gather", "scatter")):
    _indexed = _load == "gather"
    _where: dict[str, Constraint] = {"base": RANKED_MEMREF, "indices*": INDEX_TYPE, "mask": MASK}
    _before, _types = "$base `[` $indices `]`", "type($base)"
    if _indexed:
        _where = {"base": SHAPED, "offsets*": INDEX_TYPE, "indices": _STEPS, "mask": MASK}
        _before, _types = "$base `[` $offsets `]` `[` $indices `]`", "type($base) `,` type($indices)"
    _form = f"{_before} `,` $mask `,` $VALUE attr-dict `:` {_types} `,` type($mask) `,` type($VALUE)"
    op(
        f"vector.{_load}",
        _form.replace("VALUE", "pass_thru") + " `into` type($result)",
        operands={**_where, "pass_thru": ROWS},
        results={"result": ROWS},
        properties=_ALIGNED,
        types={"result": "pass_thru"},
        verify=_verify_masked("offsets" if _indexed else "indices", "pass_thru"),
        **_access(EffectKind.READ, is_adjacent=not _indexed),
    )
    op(
        f"vector.{_store}",
        _form.replace("VALUE", "valueToStore") + " (`->` type($result)^)?" * _indexed,
        operands={**_where, "valueToStore": ROWS},
        results={"result?": RANKED_TENSOR} if _indexed else {},
        properties=_ALIGNED,
        verify=_verify_masked("offsets" if _indexed else "indices", "valueToStore"),
        destinations="base" if _indexed else None,
        **_access(EffectKind.WRITE, is_adjacent=not _indexed),
    )


def _verify_type_cast(op: Operation) -> None:
    source, result = op.operand("memref").shaped, op.result.shaped
    require(op, source.is_static, "needs a static shape")
    old, new = (
        (
            type.shape + tuple(size for size, _ in dimensions(type.element)),
            getattr(type.element, "element", type.element),
        )
        for type in (source, result)
    )
    require(op, old == new, "must keep the sizes and the scalar type")
    plain = all(
        strided_layout(type) == strided_layout(MemRefType(type.shape, type.element)) for type in (source, result)
    )
    require(op, plain, "needs row-major buffers")


op(
    "vector.type_cast",
    "$memref attr-dict `:` type($memref) `to` type($result)",
    operands={"memref": RANKED_MEMREF},
    results={"result": RANKED_MEMREF},
    verify=_verify_type_cast,
    view=View("memref", Shows.REARRANGED),
)
