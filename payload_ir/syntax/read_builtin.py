"""Types and attributes."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import NamedTuple, cast

from payload_ir.core import attributes as a
from payload_ir.core import types as t
from payload_ir.support.errors import Source
from payload_ir.syntax.limits import MAX_ALIAS_GROWTH, MAX_ALIAS_SLACK
from payload_ir.syntax.read_affine import read_map, read_set
from payload_ir.syntax.read_elements import Number, elements_from, number_as, read_nested, read_number
from payload_ir.syntax.scanner import Scanner, token

_PLAIN_TYPE = token(  # whole types that name no alias, so that the same text is the same type
    r"((?:tensor|vector|memref)<[\w?]+(?:, strided<[\w?\[\], :]+>)?>|(?:index|bf16|[if]\d+)(?![\w$.]))"
)
_INTEGER_TYPE = re.compile(r"([su]?)i(\d{1,8})")
_SIZE = token(r"(\d{1,19}|\?|\[\s*\d{1,19}\s*\])\s*x")
_UNRANKED = token(r"\*\s*x")
_SPELLED_NAME = r"[#!]([A-Za-z_$.\d][\w$.\-]*)"
_NAME = token(_SPELLED_NAME)
_SYMBOL = token(r"@([\w$.]+)")
_SCALARS = (t.IntegerType, t.IndexType, t.FloatType)
_KEPT_AS_WRITTEN = ("sparse", "loc", "distinct")
# The same objects as everywhere else, since comparing those takes no call.
_COMMON: dict[str, t.Type] = {f"i{type.width}": type for type in (t.I1, t.I8, t.I16, t.I32, t.I64)}
_COMMON |= {type.name: type for type in (t.F16, t.BF16, t.F32, t.F64)}
_WIDEST_INTEGER = (1 << 24) - 1
_STRING_OR_NAME = re.compile(rf'"[^"\\]*+(?:\\.[^"\\]*+)*+"?|{_SPELLED_NAME}')


class _Alias(NamedTuple):
    value: t.Type | a.Attribute
    length: int
    depth: int


class BuiltinReader(Scanner):
    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self.blobs: dict[str, a.Blob] = {}
        self._aliases: dict[str, _Alias] = {}  # by name, with its `#` or `!`
        self._expanded = 0  # characters that the aliases used so far stand for
        self._known_types: dict[str, t.Type] = {}

    def define_alias(self, name: str) -> None:
        start, expanded, self.deepest = self.position, self._expanded, 0
        value = self.type() if name[0] == "!" else self.attribute()
        depth = 0 if isinstance(value, a.VerbatimAttr) else max(self.deepest - 1, 0)
        self._aliases[name] = _Alias(value, self.position - start + self._expanded - expanded, depth)

    def _expand(self, name: str, start: int) -> t.Type | a.Attribute:
        """Aliases are printed in full, so they count as what they stand for."""
        if name not in self._aliases:
            raise self.error(f"the alias `{name}` is not defined", start, "define it above its first use")
        value, length, depth = self._aliases[name]
        self._count_expansion(length, start)
        self.descend(depth)
        self.depth -= depth
        return value

    def _count_expansion(self, length: int, start: int) -> None:
        self._expanded += length
        if self._expanded > (limit := MAX_ALIAS_SLACK + MAX_ALIAS_GROWTH * len(self.text)):
            raise self.error(f"the aliases of this file stand for more than its limit of {limit:,} characters", start)

    def type(self) -> t.Type:
        plain = _PLAIN_TYPE.match(self.text, self.position)
        if plain and (known := self._known_types.get(plain[1])):
            self.position = plain.end()
            return known
        self.descend()
        type = self._new_type()
        self.depth -= 1
        if plain:
            self._known_types[plain[1]] = type
        return type

    def types(self) -> list[t.Type]:
        return self.separated(self.type)

    def result_types(self) -> list[t.Type]:
        """One type, or any number in parentheses."""
        return self.listed("(", self.type, ")") if self.at("(") else [self.type()]

    def function_type(self) -> t.FunctionType:
        inputs = self.listed("(", self.type, ")")
        self.expect("->")
        return t.FunctionType(tuple(inputs), tuple(self.result_types()))

    def _new_type(self) -> t.Type:
        if self.at("("):
            return self.function_type()
        if self.at("!"):
            start, (name, body) = self.position, self._dialect_name("a type")
            is_alias = body is None and "." not in name
            return cast(t.Type, self._expand(f"!{name}", start)) if is_alias else t.DialectType(name, body)
        start, word = self.position, self.word("a type")
        if word in t.FLOAT_WIDTHS:
            return _COMMON.get(word) or t.FloatType(word)
        if integer := _INTEGER_TYPE.fullmatch(word):
            if int(integer[2]) > _WIDEST_INTEGER:
                raise self.error(f"an integer has at most {_WIDEST_INTEGER:,} bits", start)
            return _COMMON.get(word) or t.IntegerType(int(integer[2]), integer[1])
        if word in ("index", "none"):
            return t.INDEX if word == "index" else t.NoneType()
        if word == "tuple":
            return t.TupleType(tuple(self.listed("<", self.type, ">")))
        if word not in ("tensor", "memref", "vector", "complex"):
            raise self.error(f"`{word}` is not a type", start)
        self.expect("<")
        type = t.ComplexType(self.type()) if word == "complex" else self._shaped(word, start)
        if isinstance(type, t.ComplexType) and not isinstance(type.element, t.IntegerType | t.FloatType):
            raise self.error("a complex number has integer or float parts", start)
        self.expect(">")
        return type

    def _shaped(self, kind: str, start: int) -> t.Type:
        unranked = kind != "vector" and self.match(_UNRANKED) is not None
        sizes = []
        while not unranked and (size := self.match(_SIZE)):
            sizes.append(size[1])
        shape = tuple(None if size == "?" else int(size.strip("[] ")) for size in sizes)
        scalable = tuple(i for i, size in enumerate(sizes) if size[0] == "[")
        element, extras = self.type(), []
        while self.accept(","):
            extras.append(self.attribute())
        if any((size or 0) >= 1 << 63 for size in shape) or (scalable and kind != "vector"):
            raise self.error(f"a {kind} cannot have these sizes", start)
        if t.is_tensor(element) or isinstance(element, t.FunctionType | t.TupleType | t.NoneType):
            raise self.error(f"a {kind} cannot hold `{element}`", start)
        if kind == "vector":
            if extras or not all(shape) or not isinstance(element, (*_SCALARS, t.DialectType)):
                raise self.error("a vector has positive constant sizes and holds numbers", start)
            return t.VectorType(shape, element, scalable)
        layout = extras.pop(0) if kind == "memref" and extras and _layout_rank(extras[0]) is not None else None
        if len(extras) > 1 or (layout is not None and (unranked or _layout_rank(layout) != len(shape))):
            raise self.error(f"this {kind} has a layout or attributes that do not fit its shape", start)
        extra = extras[0] if extras else None
        if kind == "tensor":
            return t.UnrankedTensorType(element) if unranked else t.TensorType(shape, element, extra)
        space = None if isinstance(extra, a.IntegerAttr) and extra.value == 0 else extra
        if isinstance(layout, a.AffineMapAttr) and layout.value.is_identity:
            layout = None
        return t.UnrankedMemRefType(element, space) if unranked else t.MemRefType(shape, element, layout, space)

    def _dialect_name(self, what: str) -> tuple[str, str | None]:
        found = self.match(_NAME)
        if found is None:
            raise self.expected(f"the name of {what}")
        body = self.bracketed() if self.position == found.end(1) and self.at("<") else None
        return found[1], body and self.without_aliases(body)

    def without_aliases(self, text: str) -> str:
        """Text that is kept as written cannot name an alias, since aliases are not printed back."""

        def spelled(found: re.Match[str]) -> str:
            return str(self._expand(found[0], self.position)) if found[0] in self._aliases else found[0]

        return _STRING_OR_NAME.sub(spelled, text)

    def symbol(self) -> str:
        if found := self.match(_SYMBOL):
            return found[1]
        self.expect("@")
        return self.string()

    def dictionary(self) -> dict[str, a.Attribute]:
        entries: dict[str, a.Attribute] = {}

        def entry() -> None:
            start, name = self.position, self.string() if self.at('"') else self.word("an attribute's name")
            if name in entries:
                raise self.error(f"the attribute `{name}` is given twice", start)
            entries[name] = self.attribute() if self.accept("=") else a.UNIT

        self.listed("{", entry, "}")
        return entries

    def attribute(self, type: t.Type | None = None) -> a.Attribute:
        """If `type` is given, the text leaves it out."""
        self.descend()
        attribute = self._attribute(lambda: type or (self.type() if self.accept(":") else None))
        self.depth -= 1
        return attribute

    def _attribute(self, typed: Callable[[], t.Type | None]) -> a.Attribute:
        start = self.position
        if self.at("#"):
            name, body = self._dialect_name("an attribute")
            if body is None and "." not in name:
                return cast(a.Attribute, self._expand(f"#{name}", start))
            if body and "." not in name and (short := re.fullmatch(r"(\w+)\s*<(.*)>", body, re.S)):
                name, body = f"{name}.{short[1]}", short[2]
            return a.DialectAttr(name, body, typed())
        if self.at('"'):
            return a.StringAttr(self.string(), typed())
        if self.at("["):
            return a.ArrayAttr(tuple(self.listed("[", self.attribute, "]")))
        if self.at("{"):
            return a.DictionaryAttr(tuple(sorted(self.dictionary().items())))
        if self.at("@"):
            names = [self.symbol()]
            while self.accept("::"):
                names.append(self.symbol())
            return a.SymbolRefAttr(names[0], tuple(names[1:]))
        word = self.peek_word()
        if word is None and not self.at("(") and not self.at("!"):
            number = read_number(self)
            return number_as(self, number, typed() or (t.F64 if number.is_decimal else t.I64))
        if word in ("true", "false", "unit"):
            return {"true": a.TRUE, "false": a.FALSE, "unit": a.UNIT}[self.word()]
        if word in _KEPT_AS_WRITTEN:
            self.word()
            if word == "distinct":
                self.bracketed()
            opening, inner = self.position, self.bracketed()
            text = self.without_aliases(self.text[start : opening + len(inner) + 2])
            return a.VerbatimAttr(text, typed() if word == "sparse" else None)
        if word not in ("dense", "dense_resource", "array", "affine_map", "affine_set", "strided"):
            return a.TypeAttr(self.type())
        self.word()
        self.expect("<")
        if word in ("dense", "dense_resource"):
            return self._elements(word, typed, start)
        attribute = self._array() if word == "array" else self._strided() if word == "strided" else None
        attribute = attribute or (read_set(self) if word == "affine_set" else a.AffineMapAttr(read_map(self)))
        self.expect(">")
        return attribute

    def _elements(self, kind: str, typed: Callable[[], t.Type | None], start: int) -> a.Attribute:
        name = (self.string() if self.at('"') else self.word()) if kind == "dense_resource" else None
        literal = read_nested(self) if name is None else None
        end = self.position + 1
        self.expect(">")
        type = typed()
        if not isinstance(type, t.ShapedType) or not type.is_static:
            raise self.error("a list of elements needs a type with a static shape", start)
        if literal is None:
            return a.DenseResourceAttr(type, self.blobs.setdefault(name or "", a.Blob(name or "")))
        if not isinstance(type.element, (*_SCALARS, t.ComplexType)):
            return a.VerbatimAttr(self.text[start:end], type)
        return elements_from(self, literal, type, start)

    def _array(self) -> a.Attribute:
        start, element = self.position, self.type()
        if not isinstance(element, t.IntegerType | t.FloatType) or (element.width % 8 and element.width != 1):
            raise self.error(f"an `array` holds integers or floats of whole bytes, not `{element}`", start)
        numbers: list[Number] = self.separated(lambda: read_number(self)) if self.accept(":") else []
        items = [number_as(self, number, element) for number in numbers]
        return a.DenseArrayAttr(tuple(i.bits if isinstance(i, a.FloatAttr) else i.value for i in items), element)

    def _strided(self) -> a.Attribute:
        def size() -> int | None:
            return None if self.accept("?") else self.integer()

        strides, offset = self.listed("[", size, "]"), 0
        if self.accept(","):
            self.expect("offset", ":")
            return a.StridedLayoutAttr(tuple(strides), size())
        return a.StridedLayoutAttr(tuple(strides), offset)


def _layout_rank(attribute: a.Attribute) -> int | None:
    if isinstance(attribute, a.StridedLayoutAttr):
        return len(attribute.strides)
    return attribute.value.dims if isinstance(attribute, a.AffineMapAttr) else None
