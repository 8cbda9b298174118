"""Ops that combine a vector's elements."""

from __future__ import annotations

from payload_ir.core.attributes import AffineMapAttr, ArrayAttr, Attribute, DialectAttr, IntegerAttr, StringAttr
from payload_ir.core.definition import ANY
from payload_ir.core.ir import Operation, Value
from payload_ir.core.types import Type, VectorType, element_of
from payload_ir.dialects.arith.templates import FAST_MATH
from payload_ir.dialects.declare import BOOLEAN, INTEGER, INTEGERS, VECTOR, array_of, enum, op, require
from payload_ir.dialects.vector.checks import (
    KIND,
    ROWS,
    Dimension,
    dimensions,
    require_one_element,
    require_suitable_kind,
    require_type,
    vector_of,
    vector_or_scalar,
)
from payload_ir.syntax.parser import Parser, State
from payload_ir.syntax.printer import Printer
from payload_ir.syntax.write_builtin import dictionary_text, type_text, types_text

_ADDING = KIND.defaulting(DialectAttr("vector.kind", "add"))
_ITERATOR = enum("vector.iterator_type", ("parallel", "reduction"))


def _verify_reduction(op: Operation) -> None:
    source = op.operand("vector").shaped
    require(op, source.rank < 2, "needs a vector with at most one dimension; `vector.multi_reduction` takes more")
    require_type(op, op.result, source.element)
    require_suitable_kind(op, source.element)


op(
    "vector.reduction",
    "$kind `,` $vector (`,` $acc^)? (`fastmath` $fastmath^)? attr-dict `:` type($vector) `into` type($dest)",
    operands={"vector": VECTOR, "acc?": ANY},
    results={"dest": ANY},
    properties={"kind": KIND, "fastmath": FAST_MATH.defaulting(DialectAttr("arith.fastmath", "none"))},
    types={"acc": "dest"},
    verify=_verify_reduction,
)


def _verify_multi_reduction(op: Operation) -> None:
    source, dims = op.operand("source").shaped, op.integers("reduction_dims")
    require(op, all(0 <= dim < source.rank for dim in dims), f"needs dimensions of `{source}`")
    kept = [size for i, size in enumerate(dimensions(source)) if i not in dims]
    require_type(op, op.result, vector_or_scalar(kept, source.element))
    require_suitable_kind(op, source.element)


op(
    "vector.multi_reduction",
    "$kind `,` $source `,` $acc attr-dict ` ` $reduction_dims `:` type($source) `to` type($dest)",
    operands={"source": ROWS, "acc": ANY},
    results={"dest": ANY},
    properties={"kind": KIND, "reduction_dims": INTEGERS},
    types={"acc": "dest"},
    verify=_verify_multi_reduction,
)


def _verify_scan(op: Operation) -> None:
    source, dim = op.operand("source").shaped, op.attribute("reduction_dim", IntegerAttr).value
    require(op, 0 <= dim < source.rank, f"needs a dimension of `{source}`")
    kept = [size for i, size in enumerate(dimensions(source)) if i != dim]
    require_type(op, op.operand("initial_value"), vector_of(kept, source.element), "initial value")
    require_suitable_kind(op, source.element)


op(
    "vector.scan",
    "$kind `,` $source `,` $initial_value attr-dict `:` type($source) `,` type($initial_value)",
    operands={"source": ROWS, "initial_value": VECTOR},
    results={"dest": ROWS, "accumulated_value": VECTOR},
    properties={"kind": KIND, "reduction_dim": INTEGER, "inclusive": BOOLEAN},
    types={"dest": "source", "accumulated_value": "initial_value"},
    verify=_verify_scan,
)

REDUCTION_OPS = ("vector.reduction", "vector.multi_reduction")


def reduced_by(op: Operation) -> tuple[Value, tuple[int, ...]]:
    """The vector that a `vector.reduction` or a `vector.multi_reduction` reduces, and along which dimensions."""
    if op.name == "vector.reduction":
        return op.operand("vector"), (0,)
    return op.operand("source"), op.integers("reduction_dims")


def _factors(op: Operation) -> tuple[Value, Value]:
    return op.operand("lhs"), op.operand("rhs")


def _outer_type(lhs: Type, rhs: Type) -> VectorType:
    return vector_of([*dimensions(lhs), *dimensions(rhs)], element_of(lhs))


def _read_outer(parser: Parser, state: State) -> None:
    start, refs = parser.position, parser.refs()
    parser.attr_dict(state)
    parser.expect(":")
    types = parser.types()
    if len(refs) not in (2, 3) or len(types) != 2:
        raise parser.error("`vector.outerproduct` needs two or three operands, and two types", start)
    state.operands.update(lhs=refs[:1], rhs=refs[1:2], acc=refs[2:])
    state.types.update(lhs=types[:1], rhs=types[1:], acc=[_outer_type(*types)], result=[_outer_type(*types)])


def _write_outer(printer: Printer, op: Operation) -> None:
    printer.token(printer.names(op.operands))
    printer.attr_dict(op)
    printer.token(f": {types_text(value.type for value in _factors(op))}")


def _verify_outer(op: Operation) -> None:
    lhs, rhs = _factors(op)
    is_row = lhs.shaped.rank == 1 and (not isinstance(rhs.type, VectorType) or rhs.type.rank == 1)
    require(op, is_row, "needs a row, and a row or a scalar")
    require_one_element(op, lhs, rhs)
    require_type(op, op.result, _outer_type(lhs.type, rhs.type))
    require_suitable_kind(op, lhs.shaped.element)


op(
    "vector.outerproduct",
    (_read_outer, _write_outer),
    operands={"lhs": ROWS, "rhs": ANY, "acc?": ROWS},
    results={"result": ROWS},
    properties={"kind": _ADDING},
    types={"acc": "result"},
    verify=_verify_outer,
)


def contraction_loops(op: Operation) -> tuple[list[list[int]], dict[int, int]]:
    """The loops that index each operand of a `vector.contract`, and each loop's extent."""
    loops, sizes = contraction_dimensions(op)
    return loops, {loop: size for loop, (size, _) in sizes.items()}


def contraction_dimensions(op: Operation) -> tuple[list[list[int]], dict[int, Dimension]]:
    maps = [item.value for item in op.attribute("indexing_maps", ArrayAttr).items if isinstance(item, AffineMapAttr)]
    loops = [[position or 0 for position in map.positions] for map in maps]
    sizes = [size for operand in _factors(op) for size in dimensions(operand.type)]
    return loops, dict(zip([*loops[0], *loops[1]], sizes, strict=True))


def _read_contract(parser: Parser, state: State) -> None:
    start, traits = parser.position, parser.attribute()
    refs = parser.refs()
    parser.attr_dict(state)
    parser.expect(":")
    types = parser.types()
    parser.expect("into")
    result = parser.type()
    if len(refs) != 3 or len(types) < 2:
        raise parser.error("`vector.contract` needs three operands, and two types before `into`", start)
    state.attributes.update(getattr(traits, "entries", ()))
    if isinstance(kinds := state.attributes.get("iterator_types"), ArrayAttr):
        state.attributes["iterator_types"] = ArrayAttr(
            tuple(DialectAttr("vector.iterator_type", k.value) if isinstance(k, StringAttr) else k for k in kinds.items)
        )
    state.operands.update(lhs=refs[:1], rhs=refs[1:2], acc=refs[2:])
    state.types.update(lhs=types[:1], rhs=types[1:2], acc=[result], result=[result])  # upstream ignores a third too


def _iterators(op: Operation) -> list[str]:
    return [
        item.body or "" for item in op.attribute("iterator_types", ArrayAttr).items if isinstance(item, DialectAttr)
    ]


def _write_contract(printer: Printer, op: Operation) -> None:
    traits = {name: op.attribute(name, Attribute) for name in ("indexing_maps", "kind")}
    traits["iterator_types"] = ArrayAttr(tuple(map(StringAttr, _iterators(op))))
    printer.token(f"{dictionary_text(traits)} {printer.names(op.operands)}")
    printer.attr_dict(op, traits)
    printer.token(f": {types_text(value.type for value in _factors(op))} into {type_text(op.result.type)}")


def _verify_contract(op: Operation) -> None:
    maps, kinds = op.attribute("indexing_maps", ArrayAttr).items, _iterators(op)
    require(op, len(maps) == 3, "needs an indexing map for each of its three operands")
    for item, operand in zip(maps, op.operands, strict=True):
        assert isinstance(item, AffineMapAttr)
        fits = (item.value.dims, len(item.value.results)) == (len(kinds), len(dimensions(operand.type)))
        require(op, fits and item.value.is_projected_permutation(), f"has a map that does not suit `{operand.type}`")
    require_one_element(op, *_factors(op))
    loops, extents = contraction_dimensions(op)
    require(op, len(extents) == len(kinds), "has a loop that indexes neither factor")
    reduced = {loop for loop, kind in enumerate(kinds) if kind == "reduction"}
    require(op, reduced & set(loops[0]) & set(loops[1]), "needs a reduction over both factors")
    require(op, not reduced & set(loops[2]), "cannot index its accumulator by a reduction")
    for own, operand in zip(loops, op.operands, strict=True):
        require_type(
            op, operand, vector_or_scalar((extents[loop] for loop in own), element_of(operand.type)), "operand"
        )
    require_suitable_kind(op, element_of(op.result.type))


op(
    "vector.contract",
    (_read_contract, _write_contract),
    operands={"lhs": ROWS, "rhs": ROWS, "acc": ANY},
    results={"result": ANY},
    properties={
        "indexing_maps": array_of("a list of affine maps", lambda item: isinstance(item, AffineMapAttr)),
        "iterator_types": array_of("a list of iterator types", _ITERATOR.constraint.holds),
        "kind": _ADDING,
    },
    types={"result": "acc"},
    verify=_verify_contract,
)
