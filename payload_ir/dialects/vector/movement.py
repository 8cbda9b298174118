"""Ops that make vectors, or only move their elements."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from payload_ir.core.attributes import DYNAMIC, DialectAttr, IntegerAttr
from payload_ir.core.definition import ANY, Constraint, Effect, EffectKind, Resource, Trait
from payload_ir.core.ir import Operation, Value
from payload_ir.core.types import INDEX, FloatType, Type, VectorType, element_of
from payload_ir.dialects.declare import (
    INDEX_TYPE,
    INTEGER,
    INTEGER_LIST,
    INTEGERS,
    STRING,
    VECTOR,
    enum,
    op,
    require,
)
from payload_ir.dialects.shape_checks import verify_mixed
from payload_ir.dialects.vector import folds
from payload_ir.dialects.vector.checks import NUMBERS, ROWS, dimensions, require_one_element, require_type, vector_of

_FIXED = Constraint("a vector of fixed size", lambda type: isinstance(type, VectorType) and not type.scalable)
_ROW = Constraint("a vector with one dimension", lambda type: isinstance(type, VectorType) and type.rank == 1)
_SCALABLE_ROW = Constraint("a scalable vector with one dimension", lambda type: _ROW.holds(type) and type.scalable)
_FLOATS = Constraint("a vector of floats", lambda type: VECTOR.holds(type) and isinstance(type.element, FloatType))


def _conversion(name: str, verify: Callable[[Operation], None], source: Constraint = VECTOR, **record: Any) -> None:
    result = record.pop("result", "result")
    form = f"$source attr-dict `:` type($source) `to` type(${result})"
    op(f"vector.{name}", form, operands={"source": source}, results={result: VECTOR}, verify=verify, **record)


def _verify_broadcast(op: Operation) -> None:
    source = op.operand("source").type
    require(op, isinstance(source, VectorType) or source == element_of(source), "needs a number or a vector")
    require_one_element(op, op.operand("source"), op.result)
    old, new = dimensions(source), dimensions(op.result.type)
    fits = len(old) <= len(new) and all(a in (b, (1, False)) for a, b in zip(old[::-1], new[::-1], strict=False))
    require(op, fits, f"cannot stretch `{source}` to `{op.result.type}`")


def _verify_shape_cast(op: Operation) -> None:
    require_one_element(op, op.operand("source"), op.result)
    old, new = (
        (type.count, sum(s for _, s in dimensions(type))) for type in (op.operand("source").shaped, op.result.shaped)
    )
    require(op, old == new, "cannot change the number of elements")


def _verify_bitcast(op: Operation) -> None:
    old, new = (
        (value.shaped.rank, value.shaped.shape[:-1], value.shaped.count * getattr(value.shaped.element, "width", 0))
        for value in (op.operand("source"), op.result)
    )
    require(op, old == new, "must keep the outer sizes, and the bits of each row")


def _verify_extract_slice(op: Operation) -> None:
    offsets, sizes, strides = (op.integers(name) for name in ("offsets", "sizes", "strides"))
    whole = dimensions(op.operand("source").type)
    require(op, len(offsets) == len(sizes) == len(strides) <= len(whole), "needs lists of one length, within the rank")
    require(op, set(strides) <= {1}, "needs strides of 1")
    for offset, size, (extent, scalable) in zip(offsets, sizes, whole, strict=False):
        require(op, offset >= 0 and 0 < size <= extent - offset, f"takes {size} from {offset} on, of only {extent}")
        require(op, size == extent or not scalable, "must take all of a scalable dimension")
    kept = [(sizes[i] if i < len(sizes) else extent, scalable) for i, (extent, scalable) in enumerate(whole)]
    require_type(op, op.result, vector_of(kept, op.operand("source").shaped.element))


_conversion("broadcast", _verify_broadcast, ANY, result="vector", fold=folds.same_elements)
_conversion("shape_cast", _verify_shape_cast, fold=folds.shape_cast)
_conversion("bitcast", _verify_bitcast, fold=folds.bitcast)
_conversion(
    "extract_strided_slice",
    _verify_extract_slice,
    ROWS,
    properties=dict.fromkeys(("offsets", "sizes", "strides"), INTEGER_LIST),
    fold=folds.same_elements,
)


def _verify_insert_slice(op: Operation) -> None:
    require_one_element(op, *op.operands)
    part, whole = (dimensions(value.type) for value in op.operands)
    offsets, strides = op.integers("offsets"), op.integers("strides")
    require(op, len(offsets) == len(whole) >= len(part), "needs an offset for each dimension of the destination")
    require(op, strides == (1,) * len(part), "needs a stride of 1 for each dimension of the source")
    outer = len(whole) - len(part)
    for i, (offset, (extent, scalable)) in enumerate(zip(offsets, whole, strict=True)):
        size, stretches = part[i - outer] if i >= outer else (1, scalable)
        require(op, 0 <= offset <= extent - size, f"puts {size} from {offset} on, into only {extent}")
        require(op, i < outer or not (scalable or stretches) or part[i - outer] == whole[i], "splits a scalable size")


op(
    "vector.insert_strided_slice",
    "$valueToStore `,` $dest attr-dict `:` type($valueToStore) `into` type($dest)",
    operands={"valueToStore": ROWS, "dest": ROWS},
    results={"result": ROWS},
    properties={"offsets": INTEGER_LIST, "strides": INTEGER_LIST},
    types={"result": "dest"},
    verify=_verify_insert_slice,
    fold=folds.insertion,
)


def _verify_transpose(op: Operation) -> None:
    order, sizes = op.integers("permutation"), dimensions(op.operand("vector").type)
    require(op, sorted(order) == list(range(len(sizes))), f"needs a permutation of {len(sizes)} dimensions")
    require_type(op, op.result, vector_of((sizes[i] for i in order), op.operand("vector").shaped.element))


op(
    "vector.transpose",
    "$vector `,` $permutation attr-dict `:` type($vector) `to` type($result)",
    operands={"vector": VECTOR},
    results={"result": VECTOR},
    properties={"permutation": INTEGERS},
    verify=_verify_transpose,
    fold=folds.transpose,
)


def _verify_position(op: Operation, whole: Value, part: Value) -> None:
    position, sizes = op.integers("static_position"), dimensions(whole.type)
    verify_mixed(op, "static_position", "dynamic_position", len(position))
    require(op, len(position) <= len(sizes), f"has more indices than `{whole.type}` has dimensions")
    for index, (size, _) in zip(position, sizes, strict=False):
        require(op, index == DYNAMIC or -1 <= index < size, f"has index {index} in a dimension of size {size}")
    rest, element = sizes[len(position) :], whole.shaped.element
    if rest or part.type != vector_of([(1, False)], element) or op.name == "vector.insert":
        require_type(op, part, vector_of(rest, element) if rest else element, "part")


def _position_may_trap(op: Operation) -> bool:
    return bool(op.group("dynamic_position"))


op(
    "vector.extract",
    "$source custom<Indices>($dynamic_position, $static_position) attr-dict `:` type($result) `from` type($source)",
    operands={"source": VECTOR, "dynamic_position*": INDEX_TYPE},
    results={"result": ANY},
    properties={"static_position": INTEGERS},
    verify=lambda op: _verify_position(op, op.operand("source"), op.result),
    may_trap=_position_may_trap,
    fold=folds.extract,
)
op(
    "vector.insert",
    "$valueToStore `,` $dest custom<Indices>($dynamic_position, $static_position) attr-dict "
    "`:` type($valueToStore) `into` type($dest)",
    operands={"valueToStore": ANY, "dest": VECTOR, "dynamic_position*": INDEX_TYPE},
    results={"result": VECTOR},
    properties={"static_position": INTEGERS},
    types={"result": "dest"},
    verify=lambda op: _verify_position(op, op.operand("dest"), op.operand("valueToStore")),
    may_trap=_position_may_trap,
    fold=folds.insertion,
)


def _shuffled(first: Type, count: int) -> VectorType:
    return vector_of([(count, False), *dimensions(first)[1:]], element_of(first))


def _type_shuffle(op: Operation) -> None:
    op.results = (Value(_shuffled(op.operand("v1").type, len(op.integers("mask"))), op, 0),)


def _verify_shuffle(op: Operation) -> None:
    require_one_element(op, *op.operands)
    (a, b), picks = (value.shaped.static_shape for value in op.operands), op.integers("mask")
    require(op, len(a) == len(b) and a[1:] == b[1:], "needs operands that differ only in their first size")
    count = a[0] + b[0] if a else 2
    require(op, picks and all(-1 <= pick < count for pick in picks), f"needs a mask of indices below {count}")
    require_type(op, op.result, _shuffled(op.operand("v1").type, len(picks)))


op(
    "vector.shuffle",
    "$v1 `,` $v2 $mask attr-dict `:` type($v1) `,` type($v2)",
    operands={"v1": _FIXED, "v2": _FIXED},
    results={"vector": ROWS},
    properties={"mask": INTEGERS},
    finish=_type_shuffle,
    verify=_verify_shuffle,
    fold=folds.shuffle,
)


def _doubled(type: Type) -> VectorType:
    *outer, (size, scalable) = dimensions(type) or [(1, False)]
    return vector_of([*outer, (2 * size, scalable)], element_of(type))


op(
    "vector.interleave",
    "$lhs `,` $rhs attr-dict `:` type($lhs) `->` type($result)",
    operands={"lhs": VECTOR, "rhs": VECTOR},
    results={"result": ROWS},
    types={"rhs": "lhs", "result": ("lhs", _doubled)},
)
op(
    "vector.deinterleave",
    "$source attr-dict `:` type($source) `->` type($res1)",
    operands={"source": ROWS},
    results={"res1": ROWS, "res2": ROWS},
    types={"res2": "res1", "source": ("res1", _doubled)},
)

_MOST_ELEMENTS = 1 << 20


def _elements(type: VectorType) -> list[Type]:
    return [type.element] * min(type.count, _MOST_ELEMENTS)


def _verify_elements(op: Operation, vector: Value, elements: tuple[Value, ...]) -> None:
    require(op, len(elements) == vector.shaped.count, f"needs {vector.shaped.count} elements, not {len(elements)}")


op(
    "vector.from_elements",
    "$elements attr-dict `:` type($dest)",
    operands={"elements*": ANY},
    results={"dest": _FIXED},
    types={"elements": ("dest", _elements)},
    verify=lambda op: _verify_elements(op, op.result, op.operands),
    fold=folds.from_elements,
)
op(
    "vector.to_elements",
    "$source attr-dict `:` type($source)",
    operands={"source": VECTOR},
    results={"elements*": ANY},
    types={"elements": ("source", _elements)},
    verify=lambda op: _verify_elements(op, op.operand("source"), op.results),
    fold=folds.to_elements,
)
op(
    "vector.step",
    "attr-dict `:` type($result)",
    results={"result": Constraint("a row of indices", lambda type: _ROW.holds(type) and type.element == INDEX)},
)
op("vector.vscale", "attr-dict", results={"res": INDEX_TYPE})
op(
    "vector.fma",
    "$lhs `,` $rhs `,` $acc attr-dict `:` type($lhs)",
    operands=dict.fromkeys(("lhs", "rhs", "acc"), _FLOATS),
    results={"result": _FLOATS},
    types=dict.fromkeys(("rhs", "acc", "result"), "lhs"),
    traits=[Trait.ELEMENTWISE],
)


def _verify_scalable_part(op: Operation, whole: Value, part: Value) -> None:
    require_one_element(op, whole, part)
    aligned = op.attribute("pos", IntegerAttr).value % part.shaped.count == 0
    require(op, aligned, "needs a position that is a multiple of the part's size")


op(
    "vector.scalable.extract",
    "$source `[` $pos `]` attr-dict `:` type($result) `from` type($source)",
    operands={"source": _SCALABLE_ROW},
    results={"result": _ROW},
    properties={"pos": INTEGER},
    verify=lambda op: _verify_scalable_part(op, op.operand("source"), op.result),
)
op(
    "vector.scalable.insert",
    "$valueToStore `,` $dest `[` $pos `]` attr-dict `:` type($valueToStore) `into` type($dest)",
    operands={"valueToStore": _ROW, "dest": _SCALABLE_ROW},
    results={"result": _SCALABLE_ROW},
    properties={"pos": INTEGER},
    types={"result": "dest"},
    verify=lambda op: _verify_scalable_part(op, op.result, op.operand("valueToStore")),
)

_PUNCTUATION = enum("vector.punctuation", ("no_punctuation", "newline", "comma", "open", "close"))
op(
    "vector.print",
    "($source^ `:` type($source))? (`str` $stringLiteral^)? (`punctuation` $punctuation^)? attr-dict",
    operands={"source?": NUMBERS},
    properties={
        "punctuation": _PUNCTUATION.defaulting(DialectAttr("vector.punctuation", "newline")),
        "stringLiteral?": STRING,
    },
    effects=lambda op: [Effect(EffectKind.WRITE, on=Resource.OUTPUT)],
    verify=lambda op: require(
        op,
        "stringLiteral" not in op.attributes or not (op.operands or "punctuation" in op.attributes),
        "prints a string alone",
    ),
)
