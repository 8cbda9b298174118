"""Declaring an op.

    op("tensor.extract", "$tensor `[` $indices `]` attr-dict `:` type($tensor)",
       operands={"tensor": RANKED_TENSOR, "indices*": INDEX_TYPE}, results={"result": ANY},
       types={"result": ("tensor", element_of)}, may_trap=..., fold=..., verify=...)

A name that ends in `?` is optional and one in `*` is variadic. `properties` maps names to a `Kind`; `regions` and
`successors` list names. Other keywords are `OpDefinition`'s. `segmented` is set if several operand groups vary, unless
it is given. `types` derives a group's types from another group's type or from a property: `"rhs": "lhs"` copies, and
`"result": ("lhs", function)` computes a type or a list of them. The text then leaves those out, and the verifier checks
them. So does a constraint with `only`. `finish(op)` completes a freshly parsed op, as with an implicit body.

A format has `` `literal` `` (an empty one joins nothing, a blank one prints a space), `$name` of an operand group,
property, region or successor, `type($name)`, `type(operands)`, `type(results)`, `functional-type(a, b)`, `attr-dict`,
`attr-dict-with-keyword`, optional groups `(... $anchor^ ...)?` or `(...):(...)?`, and `custom<Name>($a, $b)`, which
`custom={"Name": Directive(read, write)}` supplies: `read(parser, state, "a", "b")`, `write(printer, op, "a", "b")`.
`custom<Indices>($dynamic, $static)` is built in: `[%i, 4]`, or `(%i, 4)` as `custom<ParenIndices>`.

In place of a format, give `(read, write)`: `read(parser, state)` fills the `State` by group name, using the methods of
`Scanner`, `BuiltinReader` and `Parser`; `write(printer, op)` follows the op's name, with `Printer` and `write_builtin`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from attrs import evolve

from payload_ir.core import attributes as a
from payload_ir.core import types as t
from payload_ir.core.definition import ANY, Constraint, Group, OpDefinition, Property, Trait, register
from payload_ir.core.ir import Block, Operation, Region
from payload_ir.support.errors import Error
from payload_ir.symbolic.indices import merge_mixed
from payload_ir.syntax.format import Directive, Format, Reader, Spelling, Writer, values_of
from payload_ir.syntax.parser import Parser, State
from payload_ir.syntax.printer import Printer
from payload_ir.syntax.write_builtin import attribute_text, name_text, number_text, quoted, types_text

TypeRule = str | tuple[str, Callable[[Any], t.Type | Sequence[t.Type]]]


def exactly(type: t.Type) -> Constraint:
    return Constraint(f"`{type}`", lambda other: other == type, type)


def instance(description: str, *kinds: type) -> Constraint:
    return Constraint(description, lambda thing: isinstance(thing, kinds))


def is_signless(type: t.Type) -> bool:
    return isinstance(type, t.IndexType) or (isinstance(type, t.IntegerType) and not type.sign)


INDEX_TYPE, BOOL = exactly(t.INDEX), exactly(t.I1)
SIGNLESS = Constraint("a signless integer or an index", is_signless)
RANKED_TENSOR = instance("a ranked tensor", t.TensorType)
TENSOR = instance("a tensor", t.TensorType, t.UnrankedTensorType)
RANKED_MEMREF = instance("a ranked memref", t.MemRefType)
MEMREF = instance("a memref", t.MemRefType, t.UnrankedMemRefType)
VECTOR = instance("a vector", t.VectorType)
SHAPED = instance("a ranked tensor or memref", t.TensorType, t.MemRefType)


class Kind(NamedTuple):
    """What a property may be and how it is written. One with a default is optional."""

    constraint: Constraint
    spelling: Spelling = Spelling(Parser.attribute, attribute_text)
    default: a.Attribute | None = None

    def defaulting(self, default: a.Attribute) -> Kind:
        return self._replace(default=default)


def spelled(
    constraint: Constraint, read: Callable[[Parser], a.Attribute], text: Callable[[Any], str], opens: str = ""
) -> Kind:
    return Kind(constraint, Spelling(read, text, (lambda parser: parser.at(opens)) if opens else None))


def integer(type: t.Type = t.I64) -> Kind:
    """Written without its type."""
    constraint = Constraint(f"an `{type}`", lambda item: isinstance(item, a.IntegerAttr) and item.type == type)
    return spelled(constraint, lambda parser: parser.attribute(type), number_text)


def dense_array(element: t.Type = t.I64) -> Kind:
    """`array<i64: 1, 2>`, written `[1, 2]`."""
    return spelled(
        Constraint(
            f"an `array<{element}>`", lambda item: isinstance(item, a.DenseArrayAttr) and item.element == element
        ),
        lambda parser: a.DenseArrayAttr(tuple(parser.listed("[", parser.integer, "]")), element),
        lambda array: str(list(array.values)),
        "[",
    )


def array_of(description: str, holds: Callable[[Any], bool]) -> Kind:
    constraint = Constraint(description, lambda item: isinstance(item, a.ArrayAttr) and all(map(holds, item.items)))
    return spelled(constraint, Parser.attribute, attribute_text, "[")


def _read_case(parser: Parser, cases: Sequence[str]) -> str:
    start, word = parser.position, parser.string() if parser.at('"') else parser.word()
    if word not in cases:
        raise parser.error(f"`{word}` is not one of {', '.join(cases)}", start)
    return word


def numbered_enum(cases: Sequence[str], type: t.Type = t.I64) -> Kind:
    """An integer attribute, written as a word."""
    return Kind(
        Constraint(f"one of {len(cases)} cases", lambda i: isinstance(i, a.IntegerAttr) and 0 <= i.value < len(cases)),
        Spelling(
            lambda parser: a.IntegerAttr(cases.index(_read_case(parser, cases)), type),
            lambda item: cases[item.value if isinstance(item, a.IntegerAttr) else 0],
            lambda parser: parser.peek_word() in cases,
        ),
    )


def enum(name: str, cases: Sequence[str], many: bool = False) -> Kind:
    """`#name<case>`, written `<case>`. With `many`, flags that are separated by commas."""

    def holds(item: a.Attribute) -> bool:
        words = (item.body or "").split(",") if isinstance(item, a.DialectAttr) and item.name == name else []
        return bool(words) and (many or len(words) == 1) and all(word.strip() in cases for word in words)

    def read(parser: Parser) -> a.Attribute:
        if parser.at("#"):
            return parser.attribute()
        return a.DialectAttr(name, ", ".join(parser.listed("<", lambda: _read_case(parser, cases), ">")))

    return spelled(Constraint(f"a `#{name}`", holds), read, lambda item: f"<{item.body}>", "<")


ATTRIBUTE = Kind(ANY)
FLAG = Kind(instance("a unit attribute", a.UnitAttr), Spelling(lambda parser: a.UNIT, attribute_text))
"""Write it as ``(`word` $flag^)?``."""
BOOLEAN, INTEGER, INTEGERS = integer(t.I1), integer(), dense_array()
STRING = spelled(instance("a string", a.StringAttr), lambda p: a.StringAttr(p.string()), lambda s: quoted(s.value), '"')
SYMBOL_NAME = spelled(STRING.constraint, lambda p: a.StringAttr(p.symbol()), lambda s: f"@{name_text(s.value)}", "@")
SYMBOL = spelled(instance("a symbol", a.SymbolRefAttr), Parser.attribute, attribute_text, "@")
TYPE = Kind(instance("a type", a.TypeAttr))
AFFINE_MAP = Kind(instance("an affine map", a.AffineMapAttr))
INTEGER_LIST = array_of("a list of integers", lambda item: isinstance(item, a.IntegerAttr))


def _indices(opening: str, closing: str) -> Directive:
    def read(parser: Parser, state: State, dynamic: str, static: str) -> None:
        items = parser.listed(opening, parser.index, closing)
        state.operands[dynamic] = [item for item in items if not isinstance(item, int)]
        state.attributes[static] = a.shared_array(tuple([i if isinstance(i, int) else a.DYNAMIC for i in items]))

    def write(printer: Printer, op: Operation, dynamic: str, static: str) -> None:
        items = merge_mixed(op.integers(static), op.group(dynamic))
        printer.token(
            f"{opening}{', '.join(str(i) if isinstance(i, int) else printer.name(i) for i in items)}{closing}"
        )

    return Directive(read, write)


INDICES, PAREN_INDICES = _indices("[", "]"), _indices("(", ")")


def terminate(region: Region, name: str, owner: Operation) -> None:
    """Give a parsed region the block and the terminator that its text may leave out."""
    if not region.blocks:
        region.append(Block())
    last = region.blocks[-1].last
    if last is None or Trait.TERMINATOR not in last.definition.traits:
        region.blocks[-1].link(Operation(name, location=owner.location))


def require(op: Operation, condition: object, message: str) -> None:
    """For verifiers: `message` continues a sentence that starts with the op's name."""
    if not condition:
        raise Error(f"`{op.name}` {message}", op.location)


class _Syntax:
    def __init__(self, definition: OpDefinition, rules: Mapping[str, TypeRule]) -> None:
        self.rules: list[tuple[str, str, Callable[[Any], t.Type | Sequence[t.Type]] | None]] = [
            (name, rule, None) if isinstance(rule, str) else (name, *rule) for name, rule in rules.items()
        ]
        self.groups = {group.name: group for group in (*definition.operands, *definition.results)}
        self.fixed = [(group, only) for group in self.groups.values() if (only := group.constraint.only)]
        self.read: Reader
        self.write: Writer
        self.finish: Callable[[Operation], None] | None = None

    def infer_types(self, state: State) -> None:
        operands, types = state.operands, state.types
        for group, type in self.fixed:
            if (name := group.name) not in types:
                types[name] = [type] * (len(operands[name]) if name in operands else group.arity == "1")
        for name, source, derive in self.rules:
            derived: Any = given[0] if (given := types.get(source)) else state.attributes.get(source)
            if name in types or derived is None:
                continue
            if derive is not None and (source not in self.groups or self.groups[source].constraint.holds(derived)):
                derived = derive(derived)
            count = len(operands[name]) if name in operands else self.groups[name].arity == "1"
            types[name] = list(derived) if isinstance(derived, list | tuple) else [derived] * count

    def check_types(self, op: Operation) -> None:
        for name, source, derive in self.rules:
            given = [v.type for v in values_of(op, source)] if source in self.groups else [op.find(source, a.Attribute)]
            if given and given[0] is not None and (actual := [value.type for value in values_of(op, name)]):
                derived = given[0] if derive is None else derive(given[0])
                wanted: list[Any] = list(derived) if isinstance(derived, list | tuple) else [derived] * len(actual)
                if actual != wanted:
                    require(op, False, f"needs `{types_text(wanted)}` for its `{name}`, not `{types_text(actual)}`")


def _groups(named: Mapping[str, Constraint] | Iterable[str]) -> tuple[Group, ...]:
    constraints = named if isinstance(named, Mapping) else dict.fromkeys(named, ANY)
    return tuple(Group(n.rstrip("?*"), c, n[-1] if n[-1] in "?*" else "1") for n, c in constraints.items())


def op(
    name: str,
    form: str | tuple[Reader, Writer] | None,
    *,
    operands: Mapping[str, Constraint] | None = None,
    results: Mapping[str, Constraint] | None = None,
    properties: Mapping[str, Kind] | None = None,
    regions: Iterable[str] = (),
    successors: Iterable[str] = (),
    types: Mapping[str, TypeRule] | None = None,
    custom: Mapping[str, Directive] | None = None,
    finish: Callable[[Operation], None] | None = None,
    verify: Callable[[Operation], None] | None = None,
    **record: Any,
) -> OpDefinition:
    kinds, inputs = properties or {}, _groups(operands or {})
    record.setdefault("segmented", sum(group.arity != "1" for group in inputs) > 1)
    definition = OpDefinition(
        name=name,
        operands=inputs,
        results=_groups(results or {}),
        properties=tuple(
            Property(n.rstrip("?"), kind.constraint, n[-1] != "?" and kind.default is None, kind.default)
            for n, kind in kinds.items()
        ),
        regions=_groups(regions),
        successors=_groups(successors),
        **record,
    )
    syntax = _Syntax(definition, types or {})
    syntax.finish = finish
    if isinstance(form, str):
        directives = {"Indices": INDICES, "ParenIndices": PAREN_INDICES, **(custom or {})}
        compiled = Format(form, definition, {n.rstrip("?"): kind.spelling for n, kind in kinds.items()}, directives)
        form = compiled.read, compiled.write
    if form is not None:
        syntax.read, syntax.write = form
    check_types = syntax.check_types if types else None
    return register(evolve(definition, syntax=syntax if form else None, check_types=check_types, verify=verify))
