"""Functions and calls."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product

from payload_ir.core.attributes import (
    ArrayAttr,
    Attribute,
    DenseArrayAttr,
    DictionaryAttr,
    StringAttr,
    SymbolRefAttr,
    TypeAttr,
)
from payload_ir.core.definition import ANY, Trait, always
from payload_ir.core.ir import Operation, Value
from payload_ir.core.symbols import lookup
from payload_ir.core.types import FunctionType, Type, is_memref
from payload_ir.dialects.declare import FLAG, STRING, SYMBOL, SYMBOL_NAME, TYPE, array_of, instance, op, require
from payload_ir.interfaces.arguments import PAIR_MARKS, function_type, marks_at
from payload_ir.support.errors import Error, Note
from payload_ir.syntax.parser import Parser, Ref, State
from payload_ir.syntax.printer import Printer
from payload_ir.syntax.write_builtin import name_text, result_types_text, types_text

_DICTIONARIES = array_of("a list of dictionaries", lambda item: isinstance(item, DictionaryAttr))
_SIGNATURE_ATTRIBUTES = {"arg_attrs?": _DICTIONARIES, "res_attrs?": _DICTIONARIES}
_FUNCTION = instance("a function", FunctionType)
_NO_ENTRIES = DictionaryAttr(())

FUNCTION_PROPERTIES = {
    "sym_name": SYMBOL_NAME,
    "function_type": TYPE,
    "sym_visibility?": STRING,
    **_SIGNATURE_ATTRIBUTES,
}


def read_function(parser: Parser, state: State) -> None:
    """For any op with `FUNCTION_PROPERTIES` and a region `body`."""
    names: list[Ref] = []

    def entry() -> tuple[Type, DictionaryAttr]:
        if parser.at("%"):
            names.append(parser.ref())
            parser.expect(":")
        type, attributes = parser.type(), parser.dictionary() if parser.at("{") else {}
        parser.skip_location()
        return type, DictionaryAttr(tuple(sorted(attributes.items())))

    if parser.peek_word() in ("private", "public", "nested"):
        state.attributes["sym_visibility"] = StringAttr(parser.word())
    state.attributes["sym_name"] = StringAttr(parser.symbol())
    inputs, results = parser.listed("(", entry, ")"), []
    if parser.accept("->"):
        results = parser.listed("(", entry, ")") if parser.at("(") else [(parser.type(), _NO_ENTRIES)]
    type = FunctionType(*(tuple(type for type, _ in side) for side in (inputs, results)))
    state.attributes["function_type"] = TypeAttr(type)
    for name, side in (("arg_attrs", inputs), ("res_attrs", results)):
        if any(attributes.entries for _, attributes in side):
            state.attributes[name] = ArrayAttr(tuple(attributes for _, attributes in side))
    parser.attr_dict(state, keyword=True)
    if parser.at("{") and not parser.at("{-#"):
        if names and len(names) != len(inputs):
            raise parser.error("either all of a function's arguments have names, or none has", state.position)
        state.regions["body"] = [parser.region(list(zip(names, type.inputs, strict=False)), state)]


def write_function(printer: Printer, op: Operation) -> None:
    def side(texts: Sequence[str], name: str) -> str:
        given = op.find(name, ArrayAttr)
        extras: Sequence[Attribute] = given.items if given else [_NO_ENTRIES] * len(texts)
        return ", ".join(t if extra == _NO_ENTRIES else f"{t} {extra}" for t, extra in zip(texts, extras, strict=True))

    type, has_body = function_type(op), bool(op.regions[0].blocks)
    inputs = [printer.arguments([value]) for value in op.body.arguments] if has_body else list(map(str, type.inputs))
    if visibility := op.find("sym_visibility", StringAttr):
        printer.write(f" {visibility.value}")
    printer.write(f" @{name_text(op.attribute('sym_name', StringAttr).value)}({side(inputs, 'arg_attrs')})")
    if type.results:
        listed = f"({side(list(map(str, type.results)), 'res_attrs')})"
        printer.write(f" -> {listed if 'res_attrs' in op.attributes else result_types_text(type.results)}")
    printer.attr_dict(op, [name.rstrip("?") for name in FUNCTION_PROPERTIES], keyword=True)
    if has_body:
        printer.region(op.regions[0], arguments=False)


def _types(values: Sequence[Value]) -> tuple[Type, ...]:
    return tuple(value.type for value in values)


def verify_function(op: Operation) -> None:
    type, visibility = function_type(op), op.find("sym_visibility", StringAttr)
    for name, types in (("arg_attrs", type.inputs), ("res_attrs", type.results)):
        given = op.find(name, ArrayAttr)
        require(op, given is None or len(given.items) == len(types), f"has the wrong number of `{name}`")
    buffers = [position for position, input in enumerate(type.inputs) if is_memref(input)]
    for position, name in product(range(len(type.inputs)), PAIR_MARKS):
        if (mark := marks_at(op, position).get(name)) is not None:
            others = mark.values if isinstance(mark, DenseArrayAttr) and position in buffers else [position]
            fits = all(other in buffers and other != position for other in others)
            require(op, fits, f"needs `{name}` to be an `array<i64: ...>` of its other buffer arguments")
    if op.regions[0].blocks:
        require(op, _types(op.body.arguments) == type.inputs, "has block arguments that differ from its type")
    else:
        require(op, visibility and visibility.value != "public", "has no body, so it must be `private`")


def _verify_return(op: Operation) -> None:
    function = op.parent
    require(op, function is not None and function.name == "func.func", "must be directly inside a `func.func`")
    assert function is not None
    wanted, given = function_type(function).results, _types(op.operands)
    require(op, wanted == given, f"gives ({types_text(given)}), but its function returns ({types_text(wanted)})")


def _verify_reference(op: Operation, attribute: str, type: Type) -> None:
    name = op.attribute(attribute, SymbolRefAttr).name
    callee = lookup(op, name)
    if callee is None or callee.name != "func.func":
        raise Error(f"there is no function `@{name}`", op.location, help="define it, or declare it `private`")
    if function_type(callee) != type:
        note = Note(callee.location, f"it is `{function_type(callee)}`")
        raise Error(f"`@{name}` is used as `{type}`", op.location, [note])


op(
    "func.func",
    (read_function, write_function),
    properties={**FUNCTION_PROPERTIES, "no_inline?": FLAG},
    regions=["body"],
    traits={Trait.FUNCTION, Trait.ISOLATED, Trait.SYMBOL},
    effects=lambda op: None,
    verify=verify_function,
)
op(
    "func.return",
    "attr-dict ($operands^ `:` type($operands))?",
    operands={"operands*": ANY},
    traits={Trait.RETURN, Trait.TERMINATOR},
    verify=_verify_return,
)
op(
    "func.call",
    "$callee `(` $operands `)` attr-dict `:` functional-type($operands, results)",
    operands={"operands*": ANY},
    results={"results*": ANY},
    properties={"callee": SYMBOL, "no_inline?": FLAG, **_SIGNATURE_ATTRIBUTES},
    traits={Trait.CALL},
    effects=lambda op: None,
    may_trap=always,
    verify=lambda op: _verify_reference(op, "callee", FunctionType(_types(op.operands), _types(op.results))),
)
op(
    "func.call_indirect",
    "$callee `(` $callee_operands `)` attr-dict `:` type($callee)",
    operands={"callee": _FUNCTION, "callee_operands*": ANY},
    results={"results*": ANY},
    properties=_SIGNATURE_ATTRIBUTES,
    types={"callee_operands": ("callee", lambda type: type.inputs), "results": ("callee", lambda type: type.results)},
    effects=lambda op: None,
    may_trap=always,
)
op(
    "func.constant",
    "attr-dict $value `:` type($result)",
    results={"result": _FUNCTION},
    properties={"value": SYMBOL},
    verify=lambda op: _verify_reference(op, "value", op.result.type),
)
