"""The text of types, attributes and affine maps."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache

from payload_ir.core import attributes as a
from payload_ir.core import types as t
from payload_ir.core.affine import AffineExpr, AffineMap, Binary, Dim, Symbol
from payload_ir.syntax.read_elements import fills_its_bytes

_BARE = re.compile(r"[A-Za-z_][\w$.]*", re.A)
_UNPRINTABLE = re.compile(rb'[^ -~]|["\\]')
_MOST_LISTED_ELEMENTS = 100
_MOST_DECIMAL_BITS = 1024  # Python converts long numbers to and from decimal slowly, or not at all


def quoted(text: str) -> str:
    escaped = _UNPRINTABLE.sub(lambda found: b"\\%02X" % found[0][0], text.encode(errors="surrogateescape"))
    return f'"{escaped.decode()}"'


def name_text(name: str) -> str:
    return name if _BARE.fullmatch(name) else quoted(name)


def types_text(types: Iterable[t.Type]) -> str:
    return ", ".join(map(type_text, types))


def result_types_text(types: Iterable[t.Type]) -> str:
    types = list(types)
    bare = len(types) == 1 and not isinstance(types[0], t.FunctionType)
    return types_text(types) if bare else f"({types_text(types)})"


def _size(size: int | None) -> str:
    return "?" if size is None else str(size)


def _dialect_text(name: str, body: str | None) -> str:
    return name if body is None else f"{name}<{body}>"


@lru_cache(maxsize=4096)
def type_text(type: t.Type) -> str:
    match type:
        case t.IntegerType(width, sign):
            return f"{sign}i{width}"
        case t.FloatType(name):
            return name
        case t.IndexType() | t.NoneType():
            return "index" if type == t.INDEX else "none"
        case t.ComplexType(element):
            return f"complex<{type_text(element)}>"
        case t.TupleType(members):
            return f"tuple<{types_text(members)}>"
        case t.FunctionType(inputs, results):
            return f"({types_text(inputs)}) -> {result_types_text(results)}"
        case t.DialectType(name, body):
            return f"!{_dialect_text(name, body)}"
    sizes = list(map(_size, type.shape)) if isinstance(type, t.ShapedType) else ["*"]
    for position in getattr(type, "scalable", ()):
        sizes[position] = f"[{sizes[position]}]"
    kind = "tensor" if t.is_tensor(type) else "memref" if t.is_memref(type) else "vector"
    extras = (getattr(type, name, None) for name in ("encoding", "layout", "memory_space"))
    parts = ["x".join([*sizes, type_text(t.element_of(type))]), *(attribute_text(e, True) for e in extras if e)]
    return f"{kind}<{', '.join(parts)}>"


def _leaf_text(leaf: Dim | Symbol) -> str:
    return f"{'d' if isinstance(leaf, Dim) else 's'}{leaf.position}"


def expression_text(
    expression: AffineExpr, name: Callable[[Dim | Symbol], str] = _leaf_text, tight: bool = False
) -> str:
    if not isinstance(expression, Binary):
        return str(expression) if isinstance(expression, int) else name(expression)

    def part(inner: AffineExpr, tight: bool = False) -> str:
        return expression_text(inner, name, tight)

    left, kind, right = expression.left, expression.kind, expression.right
    factor = right.right if isinstance(right, Binary) and right.kind == "*" else None
    if kind == "+" and isinstance(right, int) and right < 0:
        text = f"{part(left)} - {-right}"
    elif kind == "+" and isinstance(right, Binary) and isinstance(factor, int) and factor < 0:
        text = f"{part(left)} - {part(right.left, True)}" + f" * {-factor}" * (factor != -1)
    elif kind == "+":
        text = f"{part(left)} + {part(right, isinstance(right, Binary) and right.kind == '+')}"
    elif kind == "*" and right == -1:
        text = f"-{part(left, True)}"
    else:
        text = f"{part(left, True)} {kind} {part(right, True)}"
    return f"({text})" if tight else text


def _inputs_text(map: AffineMap) -> str:
    dims = ", ".join(f"d{i}" for i in range(map.dims))
    return f"({dims})" + (f"[{', '.join(f's{i}' for i in range(map.symbols))}]" if map.symbols else "")


@lru_cache(maxsize=4096)
def map_text(map: AffineMap) -> str:
    return f"{_inputs_text(map)} -> ({', '.join(expression_text(result) for result in map.results)})"


def _set_text(points: a.IntegerSetAttr) -> str:
    pairs = zip(points.constraints.results, points.equations, strict=True)
    constraints = (f"{expression_text(form)} {'==' if is_equation else '>='} 0" for form, is_equation in pairs)
    return f"{_inputs_text(points.constraints)} : ({', '.join(constraints)})"


def number_text(number: a.IntegerAttr | a.FloatAttr) -> str:
    if isinstance(number, a.IntegerAttr):
        if number.value.bit_length() > _MOST_DECIMAL_BITS:
            return f"{number.value:#x}"
        return str(bool(number.value)).lower() if number.type == t.I1 else str(number.value)
    for digits in (6, 8, 16) if math.isfinite(number.value) else ():
        if a.scalar(float(text := f"{number.value:.{digits}e}"), number.type) == number:
            return text
    return f"0x{number.bits:0{-(-number.type.width // 4)}X}"


def _elements_text(elements: a.DenseElementsAttr) -> str:
    type = elements.type
    part = type.element.element if isinstance(type.element, t.ComplexType) else type.element
    if not elements.is_splat and type.count > _MOST_LISTED_ELEMENTS and fills_its_bytes(part):
        return f'"0x{elements.data.hex().upper()}"'
    size = t.byte_size(part)
    chunks = (elements.data[start : start + size] for start in range(0, len(elements.data), size))
    items = [number_text(a.from_bits(int.from_bytes(chunk, "little"), part)) for chunk in chunks]
    if part is not type.element:
        items = [f"({real},{imaginary})" for real, imaginary in zip(items[::2], items[1::2], strict=True)]
    for length in () if len(items) <= 1 else reversed(type.static_shape):
        items = [f"[{', '.join(items[start : start + length])}]" for start in range(0, len(items), length)]
    return "".join(items)


def dictionary_text(entries: Mapping[str, a.Attribute]) -> str:
    pairs = (
        name_text(k) if v == a.UNIT else f"{name_text(k)} = {attribute_text(v)}" for k, v in sorted(entries.items())
    )
    return f"{{{', '.join(pairs)}}}"


def attribute_text(attribute: a.Attribute, short: bool = False) -> str:
    """With `short`, an `i64` leaves its type out."""

    def typed(text: str, type: t.Type | None) -> str:
        return text if type is None else f"{text} : {type_text(type)}"

    match attribute:
        case a.IntegerAttr() | a.FloatAttr():
            is_implied = attribute.type == t.I1 or (short and attribute.type == t.I64)
            return typed(number_text(attribute), None if is_implied else attribute.type)
        case a.StringAttr(value, type):
            return typed(quoted(value), type)
        case a.TypeAttr(value):
            return type_text(value)
        case a.SymbolRefAttr(name, nested):
            return "::".join(f"@{name_text(part)}" for part in (name, *nested))
        case a.ArrayAttr(items):
            return f"[{', '.join(attribute_text(item, True) for item in items)}]"
        case a.DictionaryAttr(entries):
            return dictionary_text(dict(entries))
        case a.DenseArrayAttr(values, element):
            listed = ", ".join(number_text(a.from_bits(value, element)) for value in values)
            return f"array<{type_text(element)}{': ' * bool(values)}{listed}>"
        case a.DenseElementsAttr():
            return typed(f"dense<{_elements_text(attribute)}>", attribute.type)
        case a.DenseResourceAttr():
            return typed(f"dense_resource<{name_text(attribute.blob.name)}>", attribute.type)
        case a.AffineMapAttr(value):
            return f"affine_map<{map_text(value)}>"
        case a.IntegerSetAttr():
            return f"affine_set<{_set_text(attribute)}>"
        case a.StridedLayoutAttr(strides, offset):
            return f"strided<[{', '.join(map(_size, strides))}]{'' if offset == 0 else f', offset: {_size(offset)}'}>"
        case a.DialectAttr(name, body, type):
            return typed(f"#{_dialect_text(name, body)}", type)
        case a.VerbatimAttr(text, type):
            return typed(text, type)
    return "unit"
