"""The custom forms of memref ops that no format string can say."""

from __future__ import annotations

from payload_ir.core.attributes import FALSE, TRUE, UNIT, AffineMapAttr, Attribute, IntegerAttr, TypeAttr
from payload_ir.core.ir import Operation
from payload_ir.core.types import I32, INDEX, MemRefType, TensorType, Type
from payload_ir.dialects.memref.verifiers import dma_buffers
from payload_ir.syntax.format import Directive
from payload_ir.syntax.parser import Parser, Ref, State
from payload_ir.syntax.printer import Printer
from payload_ir.syntax.read_affine import read_map
from payload_ir.syntax.write_builtin import attribute_text, map_text, type_text, types_text


def _read_global_value(parser: Parser, state: State, *_: str) -> None:
    start, type = parser.position, parser.type()
    if not isinstance(type, MemRefType) or not type.is_static:
        raise parser.error(f"a global needs a memref of static shape, not {type}", start)
    state.attributes["type"] = TypeAttr(type)
    if parser.accept("="):
        tensor = TensorType(type.shape, type.element)
        state.attributes["initial_value"] = UNIT if parser.accept("uninitialized") else parser.attribute(tensor)


def _write_global_value(printer: Printer, op: Operation, *_: str) -> None:
    printer.token(type_text(op.attribute("type", TypeAttr).value))
    if (initial := op.find("initial_value", Attribute)) is not None:
        # Elements end with their type, which holds no ` : `, since a global's has no encoding.
        printer.write(" = uninitialized" if initial == UNIT else f" = {attribute_text(initial).rpartition(' : ')[0]}")


GLOBAL_VALUE = Directive(_read_global_value, _write_global_value)


def _read_permutation(parser: Parser, state: State, name: str) -> None:
    state.attributes[name] = AffineMapAttr(read_map(parser))


def _write_permutation(printer: Printer, op: Operation, name: str) -> None:
    printer.write(f" {map_text(op.attribute(name, AffineMapAttr).value)}")


PERMUTATION = Directive(_read_permutation, _write_permutation)


def _either(parser: Parser, yes: str, no: str) -> Attribute:
    if parser.accept(yes):
        return TRUE
    parser.expect(no)
    return FALSE


def _read_prefetch(parser: Parser, state: State, *_: str) -> None:
    state.attributes["isWrite"] = _either(parser, "write", "read")
    parser.expect(",", "locality", "<")
    state.attributes["localityHint"] = IntegerAttr(parser.integer(), I32)
    parser.expect(">", ",")
    state.attributes["isDataCache"] = _either(parser, "data", "instr")


def _write_prefetch(printer: Printer, op: Operation, *names: str) -> None:
    is_write, locality, is_data = (op.attribute(name, IntegerAttr).value for name in names)
    printer.token(f"{'write' if is_write else 'read'}, locality<{locality}>, {'data' if is_data else 'instr'}")


PREFETCH_HINTS = Directive(_read_prefetch, _write_prefetch)


def read_dma_start(parser: Parser, state: State) -> None:
    refs: list[Ref] = []
    buffers = []

    def element() -> None:
        buffers.append(len(refs))
        refs.extend([parser.ref(), *parser.listed("[", parser.ref, "]")])

    for _ in range(2):
        element()
        parser.expect(",")
    refs.append(parser.ref())
    parser.expect(",")
    element()
    if parser.accept(","):
        refs += parser.refs()
    parser.attr_dict(state)
    parser.expect(":")
    start, given = parser.position, parser.types()
    if len(given) != len(buffers):
        raise parser.error("`memref.dma_start` needs the types of its source, destination and tag", start)
    types: dict[int, Type] = dict(zip(buffers, given, strict=True))
    state.operands["operands"], state.types["operands"] = refs, [types.get(i, INDEX) for i in range(len(refs))]


def write_dma_start(printer: Printer, op: Operation) -> None:
    buffers, parts, position = dma_buffers(op), [], 0
    while position < len(op.operands):
        text, end = printer.name(op.operands[position]), position + 1
        if position in buffers:
            end += op.operands[position].shaped.rank
            text += f"[{printer.names(op.operands[position + 1 : end])}]"
        parts.append(text)
        position = end
    printer.token(", ".join(parts))
    printer.attr_dict(op)
    printer.write(f" : {types_text(op.operands[position].type for position in buffers)}")


def read_alloca_scope(parser: Parser, state: State) -> None:
    state.types["results"] = parser.result_types() if parser.accept("->") else []
    state.regions["bodyRegion"] = [parser.region((), state)]
    parser.attr_dict(state)


def write_alloca_scope(printer: Printer, op: Operation) -> None:
    if op.results:
        printer.write(f" -> ({types_text(result.type for result in op.results)})")
    printer.region(op.regions[0], terminators=False)
    printer.attr_dict(op)


def read_distinct_objects(parser: Parser, state: State) -> None:
    state.operands["operands"] = parser.refs()
    parser.attr_dict(state)
    parser.expect(":")
    state.types["operands"] = state.types["results"] = parser.types()


def write_distinct_objects(printer: Printer, op: Operation) -> None:
    printer.token(printer.names(op.operands))
    printer.attr_dict(op)
    printer.write(f" : {types_text(operand.type for operand in op.operands)}")
