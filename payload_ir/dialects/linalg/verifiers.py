"""What makes a structured op valid."""

from __future__ import annotations

from collections.abc import Sequence

from payload_ir.core.affine import AffineMap, Dim
from payload_ir.core.attributes import DenseElementsAttr, IntegerAttr
from payload_ir.core.definition import Indexing
from payload_ir.core.ir import Operation
from payload_ir.core.types import I64, MemRefType, Shape, ShapedType, TensorType, Type, is_memref, is_tensor
from payload_ir.dialects.linalg.bodies import verify_own_body
from payload_ir.dialects.linalg.named import MATMULS, NAMED_OPS, function_of, given_maps, spelled_indexing
from payload_ir.dialects.linalg.scalars import ARITIES, element_in_body
from payload_ir.dialects.shape_checks import are_distinct_dims, invalid, shape_text, shapes_agree
from payload_ir.interfaces.structured import is_structured, loop_of


def _shape(type: Type) -> Shape:
    return type.shape if isinstance(type, TensorType | MemRefType) else ()


def verify_destinations(op: Operation) -> None:
    """Ranked tensors throughout or ranked buffers throughout, and a result for each tensor that it updates."""
    types = [operand.type for operand in op.operands]
    if any(map(is_tensor, types)) and any(map(is_memref, types)):
        raise invalid(op, "cannot mix tensors and buffers")
    if any((is_tensor(type) or is_memref(type)) and not isinstance(type, ShapedType) for type in types):
        raise invalid(op, "needs operands of known rank")
    wanted = [init.type for init in op.destinations if isinstance(init.type, TensorType)]
    if wanted != [result.type for result in op.results]:
        raise invalid(op, f"must give the types of the tensors in `outs`: ({', '.join(map(str, wanted))})")


def _verify_loops(op: Operation, indexing: Indexing) -> None:
    maps, rank = indexing.maps, len(indexing.reductions)
    if len(maps) != len(op.operands):
        raise invalid(op, f"has {len(op.operands)} operands, but {len(maps)} indexing maps")
    extents: dict[int | None, int | None] = {}
    for number, (operand, map) in enumerate(zip(op.operands, maps, strict=True)):
        shape = _shape(operand.type)
        if map.symbols or map.dims != rank:
            raise invalid(op, f"has {rank} loops, so map {number} needs {rank} dimensions and no symbols")
        if len(map.results) != len(shape):
            raise invalid(op, f"indexes operand {number}, {operand.type}, with {len(map.results)} indices")
        for position, size in zip(map.positions, shape, strict=True):
            extents.setdefault(position, size)
    if missing := [loop for loop in range(rank) if loop not in extents]:
        raise invalid(op, f"has no operand with a dimension that is just d{missing[0]}, so that loop has no extent")
    static = [extent for loop in range(rank) if (extent := extents[loop]) is not None]
    if len(static) == rank:
        for number, (operand, map) in enumerate(zip(op.operands, maps, strict=True)):
            _verify_bounds(op, number, _shape(operand.type), map, static)


def _verify_bounds(op: Operation, number: int, shape: Shape, map: AffineMap, extents: Sequence[int]) -> None:
    """Like upstream, this tries only the first and the last point of the loops."""
    for dimension, (size, position) in enumerate(zip(shape, map.positions, strict=True)):
        if not size or (position is not None and size == extents[position]):
            continue
        where = f"dimension {dimension} of operand {number}"
        if position is not None:
            raise invalid(op, f"runs loop d{position} {extents[position]} times, but {where} has size {size}")
        for point in ([0] * len(extents), [extent - 1 for extent in extents]):
            index = map.apply(point)[dimension].as_constant
            if index is None or not 0 <= index < size:
                raise invalid(op, f"reaches position {index} in {where}, whose size is {size}")


def _verify_body(op: Operation) -> None:
    if len(op.regions[0].blocks) != 1:
        raise invalid(op, "needs a body of one block")
    elements = [element_in_body(operand.type) for operand in op.operands]
    if elements != [argument.type for argument in op.body.arguments]:
        raise invalid(op, f"needs a body that takes an element of each operand: ({', '.join(map(str, elements))})")
    wanted, last = elements[len(elements) - len(op.destinations) :], op.body.last
    if last is None or last.name != "linalg.yield" or wanted != [value.type for value in last.operands]:
        raise invalid(op, f"needs a body that ends with `linalg.yield` of ({', '.join(map(str, wanted))})")


def _verify_structure(op: Operation) -> None:
    assert op.definition.indexing is not None
    indexing = op.definition.indexing(op)
    _verify_loops(op, indexing)
    _verify_body(op)
    for inner in op.body:
        if inner.name == "linalg.index" and not 0 <= loop_of(inner) < len(indexing.reductions):
            raise invalid(inner, f"reads loop {loop_of(inner)}, but `{op.name}` has {len(indexing.reductions)} loops")


def generic(op: Operation) -> None:
    verify_destinations(op)
    _verify_structure(op)


def _expect_shape(op: Operation, number: int, shape: Shape) -> None:
    type = op.operands[number].shaped
    if type.shape != shape:
        raise invalid(op, f"needs the shape {shape_text(shape)} in operand {number}, but has {type}")


def map_(op: Operation) -> None:
    verify_destinations(op)
    for number in range(len(op.operands) - 1):
        _expect_shape(op, number, op.operand("init").shaped.shape)
    _verify_structure(op)


def _without(op: Operation, type: ShapedType) -> Shape:
    dims = op.integers("dimensions")
    if not are_distinct_dims(dims, type.rank):
        raise invalid(op, f"needs distinct dimensions of {type} in `dimensions`")
    return tuple(size for dimension, size in enumerate(type.shape) if dimension not in dims)


def reduce(op: Operation) -> None:
    count = len(op.operands) // 2
    if not count or len(op.operands) % 2:
        raise invalid(op, "needs as many inputs as inits, and at least one")
    verify_destinations(op)
    if list(op.integers("dimensions")) != sorted(op.integers("dimensions")):
        raise invalid(op, "needs its `dimensions` in increasing order")
    first = op.group("inputs")[0].shaped
    for number in range(count):
        _expect_shape(op, number, first.shape)
        _expect_shape(op, count + number, _without(op, first))
    _verify_structure(op)


def _transpose(op: Operation) -> None:
    source, order = op.operand("input").shaped, op.integers("permutation")
    if sorted(order) != list(range(source.rank)):
        raise invalid(op, f"needs a permutation of the dimensions of {source}")
    _expect_shape(op, 1, tuple(source.shape[dimension] for dimension in order))


def _broadcast(op: Operation) -> None:
    _expect_shape(op, 0, _without(op, op.operand("init").shaped))


def _contraction_maps(op: Operation) -> tuple[AffineMap, ...]:
    maps = given_maps(op)
    if len(maps) != 3 or not all(map.is_projected_permutation() and map.dims == maps[0].dims for map in maps):
        raise invalid(op, "needs three `indexing_maps` over the same loops, each a list of distinct dimensions")
    return maps


def _contract(op: Operation) -> None:
    left, right, result = (map.used_dims for map in _contraction_maps(op))
    if not (left & right) - result or (left ^ right) - result:
        raise invalid(op, "must sum over at least one dimension, and only over those that both inputs have")


def _matmul(op: Operation) -> None:
    """Its inputs may be transposed or broadcast, but each loop keeps its role."""
    if "indexing_maps" not in op.attributes:
        return
    defaults = spelled_indexing(MATMULS[op.name.removeprefix("linalg.")]).maps
    maps, summed = _contraction_maps(op), defaults[0].dims - 1
    is_batched = op.name != "linalg.matmul"
    for number, (map, default) in enumerate(zip(maps[:2], defaults, strict=False)):
        is_valid = map.used_dims <= default.used_dims and summed in map.used_dims
        if is_batched and 0 in map.used_dims:
            is_valid &= map.results[0] == Dim(0)
        if not is_valid:
            raise invalid(op, f"needs map {number} to be a transpose or a broadcast of {default}")
    if is_batched and maps[2].positions != defaults[2].positions:
        raise invalid(op, f"needs {defaults[2]} as its result's map")


def _fill(op: Operation) -> None:
    element, init = op.operand("inputs"), op.operand("outputs")
    if element.type != init.shaped.element:
        raise invalid(op, f"needs an element of {init.type}, but has {element.type}")


_SPECIAL_CHECKS = {
    "linalg.transpose": _transpose,
    "linalg.broadcast": _broadcast,
    "linalg.contract": _contract,
    "linalg.fill": _fill,
    **{f"linalg.{name}": _matmul for name in MATMULS},
}


def verify_operand_count(op: Operation) -> None:
    inputs = NAMED_OPS[op.name].inputs or ARITIES.get(function_of(op.attributes))
    if inputs is None:
        raise invalid(op, f"needs a `kind`, one of: {', '.join(ARITIES)}")
    if len(op.operands) != inputs + 1 or len(op.destinations) != 1:
        raise invalid(op, f"needs {inputs} in `ins` and 1 in `outs`")


def named(op: Operation) -> None:
    verify_operand_count(op)
    verify_destinations(op)
    if windows := NAMED_OPS[op.name].windows:
        for name in ("strides", "dilations"):
            found = op.attributes.get(name)
            is_list = isinstance(found, DenseElementsAttr) and (found.type.shape, found.type.element) == (
                (windows,),
                I64,
            )
            if found is not None and not is_list:
                raise invalid(op, f"needs `{name}` of type tensor<{windows}xi64>")
    if op.name in _SPECIAL_CHECKS:
        _SPECIAL_CHECKS[op.name](op)
    _verify_structure(op)
    verify_own_body(op)


def in_body(op: Operation) -> None:
    if op.parent is None or not is_structured(op.parent):
        raise invalid(op, "must be directly inside a structured linalg op")


def softmax(op: Operation) -> None:
    verify_destinations(op)
    source, output = op.operand("input").shaped, op.operand("output").shaped
    if source.element != output.element or not shapes_agree(source.shape, output.shape):
        raise invalid(op, f"cannot write {source} into {output}")
    if not 0 <= (axis := op.attribute("dimension", IntegerAttr).value) < source.rank:
        raise invalid(op, f"normalises along dimension {axis}, which {source} does not have")
