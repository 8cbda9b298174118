"""The parts of the transform ops' text that a format string cannot say."""

from __future__ import annotations

from payload_ir.core.attributes import (
    DYNAMIC,
    UNIT,
    ArrayAttr,
    Attribute,
    DenseArrayAttr,
    DictionaryAttr,
    IntegerAttr,
    StringAttr,
)
from payload_ir.core.ir import Operation
from payload_ir.core.types import I1, FunctionType
from payload_ir.dialects.declare import INDICES, Kind
from payload_ir.support.errors import Source
from payload_ir.symbolic.indices import merge_mixed
from payload_ir.syntax.format import Directive, values_of
from payload_ir.syntax.parser import Parser, Ref, State
from payload_ir.syntax.printer import Printer

PARAM_OPERAND = "#transform.param_operand<index = {} : i64>"  # among a pass's options, stands for an operand


def _read_sizes(parser: Parser, state: State, dynamic: str, static: str, scalable: str) -> None:
    def size() -> tuple[Ref | int, bool]:
        is_scalable = parser.accept("[")
        item = parser.ref() if parser.at("%") else parser.integer()
        parser.expect(*"]" * is_scalable)
        return item, is_scalable

    sizes = parser.listed("[", size, "]")
    state.operands[dynamic] = [item for item, _ in sizes if not isinstance(item, int)]
    state.attributes[static] = DenseArrayAttr(tuple(item if isinstance(item, int) else DYNAMIC for item, _ in sizes))
    state.attributes[scalable] = DenseArrayAttr(tuple(int(flag) for _, flag in sizes), I1)


def _write_sizes(printer: Printer, op: Operation, dynamic: str, static: str, scalable: str) -> None:
    items, flags = merge_mixed(op.integers(static), op.group(dynamic)), op.integers(scalable)
    texts = [str(item) if isinstance(item, int) else printer.name(item) for item in items]
    printer.write(f" [{', '.join(f'[{text}]' if any(flags[i : i + 1]) else text for i, text in enumerate(texts))}]")


SCALABLE_SIZES = Directive(_read_sizes, _write_sizes)


def clauses(**lists: tuple[str, ...]) -> Directive:
    """Lists of sizes after keywords, in any order. Each names its operands, its attribute and perhaps a third part.

    A third part that starts with `packed` is one operand for the whole list, written `*(%sizes)`. Any other is the
    attribute that says which sizes are scalable.
    """

    def read(parser: Parser, state: State, *_: str) -> None:
        for dynamic, _static, *third in lists.values():
            state.operands.update({name: [] for name in (dynamic, *third) if name == dynamic or _is_packed(name)})
        while (keyword := parser.peek_word()) in lists and lists[keyword][1] not in state.attributes:
            parser.word()
            dynamic, static, *third = lists[keyword]
            if third and not _is_packed(third[0]):
                _read_sizes(parser, state, dynamic, static, third[0])
            elif third and parser.accept("*"):
                parser.expect("(")
                state.operands[third[0]], state.attributes[static] = [parser.ref()], DenseArrayAttr(())
                parser.expect(")")
            else:
                INDICES.read(parser, state, dynamic, static)

    def write(printer: Printer, op: Operation, *_: str) -> None:
        for keyword, (dynamic, static, *third) in lists.items():
            if third and _is_packed(third[0]) and op.group(third[0]):
                printer.write(f" {keyword} *({printer.names(op.group(third[0]))})")
            elif static in op.attributes:
                printer.write(f" {keyword}")
                _write_sizes(printer, op, dynamic, static, "".join(third))

    return Directive(read, write)


def _is_packed(name: str) -> bool:
    return name.startswith("packed")


def _read_chunk(parser: Parser, state: State, dynamic: str, static: str) -> None:
    state.operands[dynamic] = [parser.ref()] if parser.at("%") else []
    state.attributes[static] = IntegerAttr(DYNAMIC if state.operands[dynamic] else parser.integer())


def _write_chunk(printer: Printer, op: Operation, dynamic: str, static: str) -> None:
    printer.token(printer.names(op.group(dynamic)) or str(op.attribute(static, IntegerAttr).value))


CHUNK = Directive(_read_chunk, _write_chunk)


def _read_options(parser: Parser, state: State, options: str, dynamic: str) -> None:
    params: list[Ref] = []

    def value() -> Attribute:
        if parser.at("["):
            return ArrayAttr(tuple(parser.listed("[", value, "]")))
        if not parser.at("%"):
            return parser.attribute()
        params.append(parser.ref())
        return Parser(Source("", PARAM_OPERAND.format(len(params) - 1))).attribute()

    def entry() -> tuple[str, Attribute]:
        key = parser.string() if parser.at('"') else parser.word()
        parser.expect("=")
        return key, value()

    if parser.peek_word() == "with":
        parser.word()
        parser.expect("options", "=")
        state.attributes[options] = DictionaryAttr(tuple(sorted(parser.listed("{", entry, "}"), key=lambda e: e[0])))
    state.operands[dynamic] = list(params)


def _write_options(printer: Printer, op: Operation, options: str, dynamic: str) -> None:
    params = {PARAM_OPERAND.format(number): printer.name(param) for number, param in enumerate(op.group(dynamic))}

    def text(item: Attribute) -> str:
        if isinstance(item, ArrayAttr):
            return f"[{', '.join(map(text, item.items))}]"
        return params.get(str(item), str(item))

    if (given := op.find(options, DictionaryAttr)) and given.entries:
        entries = ", ".join(f"{StringAttr(key)} = {text(item)}" for key, item in given.entries)
        printer.write(f" with options = {{{entries}}}")


PASS_OPTIONS = Directive(_read_options, _write_options)


def _read_bindings(parser: Parser, state: State, root: str, extra: str) -> None:
    refs = parser.refs()
    types = []
    if refs:
        parser.expect(":")
        types = parser.listed("(", parser.type, ")") if parser.at("(") else parser.types()
    state.operands.update({root: refs[:1], extra: refs[1:]})
    state.types.update({root: types[:1], extra: types[1:]})


def _write_bindings(printer: Printer, op: Operation, *_: str) -> None:
    if op.operands:
        printer.write(f" {printer.names(op.operands)} : {', '.join(str(value.type) for value in op.operands)}")


BINDINGS = Directive(_read_bindings, _write_bindings)


def _read_regions(parser: Parser, state: State, name: str) -> None:
    state.regions[name] = parser.separated(lambda: parser.region((), state))


def _write_regions(printer: Printer, op: Operation, _: str) -> None:
    for number, region in enumerate(op.regions):
        printer.write("," if number else "")
        printer.region(region)


REGIONS = Directive(_read_regions, _write_regions)


def keywords(**kinds: Kind) -> Directive:
    """Optional clauses in any order: `NAME = VALUE` for these, and a bare word for any other that the format names."""

    def read(parser: Parser, state: State, *names: str) -> None:
        while (name := parser.peek_word()) in names and name not in state.attributes:
            parser.word()
            parser.expect(*"=" * (name in kinds))
            state.attributes[name] = kinds[name].spelling.read(parser) if name in kinds else UNIT

    def write(printer: Printer, op: Operation, *names: str) -> None:
        for name in filter(op.attributes.__contains__, names):
            value = kinds[name].spelling.text(op.attributes[name]) if name in kinds else ""
            quote = '"' * ("-" in value[1:])  # a case such as `linalg-copy` is no word
            printer.write(f" {name} = {quote}{value}{quote}" if value else f" {name}")

    return Directive(read, write)


def _read_positions(parser: Parser, state: State, positions: str, inverted: str, every: str) -> None:
    numbers: list[int] = []
    if parser.accept("all"):
        state.attributes[every] = UNIT
    elif parser.accept("except"):
        state.attributes[inverted], numbers = UNIT, parser.listed("(", parser.integer, ")")
    else:
        numbers = parser.separated(parser.integer)
    state.attributes[positions] = DenseArrayAttr(tuple(numbers))


def _write_positions(printer: Printer, op: Operation, positions: str, inverted: str, every: str) -> None:
    numbers = ", ".join(map(str, op.integers(positions)))
    printer.write("all" if every in op.attributes else f"except({numbers})" if inverted in op.attributes else numbers)


POSITIONS = Directive(_read_positions, _write_positions)


def _read_semi_function(parser: Parser, state: State, operand: str, results: str) -> None:
    type = parser.function_type() if parser.at("(") else FunctionType((parser.type(),), ())
    state.types.update({operand: list(type.inputs), results: list(type.results)})


def _write_semi_function(printer: Printer, op: Operation, operand: str, _: str) -> None:
    type, results = op.operand(operand).type, tuple(result.type for result in op.results)
    printer.token(str(FunctionType((type,), results) if results else type))


SEMI_FUNCTION = Directive(_read_semi_function, _write_semi_function)
"""A function type, or just the operand's type if there is no result."""


def _read_shared_types(parser: Parser, state: State, *groups: str) -> None:
    state.types.update(dict.fromkeys(groups, parser.types()))


def _write_shared_types(printer: Printer, op: Operation, group: str, *_: str) -> None:
    printer.token(", ".join(str(value.type) for value in values_of(op, group)))


SHARED_TYPES = Directive(_read_shared_types, _write_shared_types)
"""One list of types for several groups."""


def _read_symbol_pairs(parser: Parser, state: State, left: str, right: str) -> None:
    def pair() -> tuple[Attribute, Attribute]:
        first = parser.attribute()
        parser.expect("->")
        return first, parser.attribute()

    state.attributes[left], state.attributes[right] = map(ArrayAttr, zip(*parser.separated(pair), strict=True))


def _write_symbol_pairs(printer: Printer, op: Operation, *sides: str) -> None:
    pairs = zip(*(op.attribute(side, ArrayAttr).items for side in sides), strict=False)
    printer.token(", ".join(f"{first} -> {second}" for first, second in pairs))


SYMBOL_PAIRS = Directive(_read_symbol_pairs, _write_symbol_pairs)
