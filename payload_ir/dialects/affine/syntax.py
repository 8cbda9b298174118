"""The custom syntax of the affine ops."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import islice

from payload_ir.core.affine import AffineExpr, AffineMap, Dim, Symbol
from payload_ir.core.attributes import (
    AffineMapAttr,
    ArrayAttr,
    Attribute,
    IntegerAttr,
    IntegerSetAttr,
    dense,
    integer_array,
)
from payload_ir.core.ir import Operation, Value
from payload_ir.core.types import I32, INDEX, TensorType
from payload_ir.dialects.memref.verifiers import ATOMIC_KINDS
from payload_ir.dialects.scf import syntax as scf
from payload_ir.interfaces.loops import Loop
from payload_ir.syntax.format import Directive
from payload_ir.syntax.parser import Parser, Ref, State
from payload_ir.syntax.printer import Printer
from payload_ir.syntax.read_affine import read_expression
from payload_ir.syntax.write_builtin import expression_text, result_types_text

SIDES = (("lower", "max"), ("upper", "min"))
"""A loop's bounds, and which of a map's results each one is."""


def _map_in(attribute: Attribute) -> AffineMap | None:
    if isinstance(attribute, IntegerSetAttr):
        return attribute.constraints
    return attribute.value if isinstance(attribute, AffineMapAttr) else None


def _read_applied(parser: Parser) -> tuple[Attribute, list[Ref]]:
    """`#map(%dimension)[%symbol]`"""
    start, attribute = parser.position, parser.attribute()
    dims = parser.listed("(", parser.ref, ")")
    symbols = parser.listed("[", parser.ref, "]") if parser.at("[") else []
    if (map := _map_in(attribute)) is not None and map.dims != len(dims):
        raise parser.error(f"the map has {map.dims} dimensions, but {len(dims)} are given", start)
    return attribute, dims + symbols


def _applied_text(printer: Printer, attribute: Attribute, operands: Sequence[Value]) -> str:
    map = _map_in(attribute)
    assert map is not None
    dims, symbols = operands[: map.dims], operands[map.dims :]
    return f"{attribute}({printer.names(dims)})" + (f"[{printer.names(symbols)}]" if symbols else "")


def read_apply(parser: Parser, state: State) -> None:
    state.attributes["map"], state.operands["mapOperands"] = _read_applied(parser)
    parser.attr_dict(state)


def write_apply(printer: Printer, op: Operation) -> None:
    printer.write(f" {_applied_text(printer, op.attributes['map'], op.operands)}")
    printer.attr_dict(op, ["map"])


class _InlineMap:
    """A map that is written as its results, with the names of its operands in them: `%i + symbol(%n)`."""

    def __init__(self, parser: Parser) -> None:
        self._parser = parser
        self._dims: dict[tuple[str, int], Ref] = {}
        self._symbols: dict[tuple[str, int], Ref] = {}

    def expression(self) -> AffineExpr:
        return read_expression(self._parser, self._operand)

    def _operand(self) -> AffineExpr | None:
        parser = self._parser
        if is_symbol := parser.accept("symbol"):
            parser.expect("(")
        elif not parser.at("%"):
            return None
        ref, known = parser.ref(), self._symbols if is_symbol else self._dims
        if is_symbol:
            parser.expect(")")
        known.setdefault((ref.name, ref.number), ref)
        return (Symbol if is_symbol else Dim)(list(known).index((ref.name, ref.number)))

    def finished(self, results: Sequence[AffineExpr]) -> tuple[AffineMapAttr, list[Ref]]:
        map = AffineMap(len(self._dims), len(self._symbols), tuple(results))
        return AffineMapAttr(map), [*self._dims.values(), *self._symbols.values()]


def _inline_texts(printer: Printer, map: AffineMap, operands: Sequence[Value]) -> list[str]:
    def name(leaf: Dim | Symbol) -> str:
        if isinstance(leaf, Dim):
            return printer.name(operands[leaf.position])
        return f"symbol({printer.name(operands[map.dims + leaf.position])})"

    return [expression_text(result, name) for result in map.results]


def _read_subscripts(parser: Parser, state: State, operands: str, map: str) -> None:
    inline = _InlineMap(parser)
    state.attributes[map], state.operands[operands] = inline.finished(parser.listed("[", inline.expression, "]"))


def _write_subscripts(printer: Printer, op: Operation, operands: str, map: str) -> None:
    printer.write(f"[{', '.join(_inline_texts(printer, op.attribute(map, AffineMapAttr).value, op.group(operands)))}]")


SUBSCRIPTS = Directive(_read_subscripts, _write_subscripts)


def _read_bound(parser: Parser, extreme: str) -> tuple[Attribute, list[Ref]]:
    start, has_word = parser.position, parser.accept(extreme)
    if parser.at("%"):
        return AffineMapAttr(AffineMap(0, 1, (Symbol(0),))), [parser.ref()]
    if not parser.at("#") and parser.peek_word() is None:
        return AffineMapAttr(AffineMap(0, 0, (parser.integer(),))), []
    attribute, refs = _read_applied(parser)
    if isinstance(attribute, AffineMapAttr) and len(attribute.value.results) > 1 and not has_word:
        raise parser.error(f"a bound with several results needs `{extreme}` before it", start)
    return attribute, refs


def _bound_text(printer: Printer, op: Operation, side: str, extreme: str) -> str:
    attribute, operands = op.attribute(f"{side}BoundMap", AffineMapAttr), op.group(f"{side}BoundOperands")
    map = attribute.value
    if len(map.results) > 1:
        return f"{extreme} {_applied_text(printer, attribute, operands)}"
    if not operands and isinstance(map.results[0], int):
        return str(map.results[0])
    is_one_symbol = map == AffineMap(0, 1, (Symbol(0),))
    return printer.name(operands[0]) if is_one_symbol else _applied_text(printer, attribute, operands)


def read_for(parser: Parser, state: State) -> None:
    counter = parser.ref()
    for word, (side, extreme) in zip(("=", "to"), SIDES, strict=True):
        parser.expect(word)
        state.attributes[f"{side}BoundMap"], state.operands[f"{side}BoundOperands"] = _read_bound(parser, extreme)
    state.attributes["step"] = IntegerAttr(parser.integer() if parser.accept("step") else 1, INDEX)
    carried = scf.read_assignments(parser, state, "inits") if parser.accept("iter_args") else []
    types = state.types["inits"] = scf.read_results(parser, state)
    state.regions["region"] = [parser.region([(counter, INDEX), *scf.with_types(parser, state, carried, types)])]
    parser.attr_dict(state)


def write_for(printer: Printer, op: Operation) -> None:
    loop, step = Loop(op), op.attribute("step", IntegerAttr).value
    lower, upper = (_bound_text(printer, op, *side) for side in SIDES)
    printer.write(f" {printer.name(loop.counter)} = {lower} to {upper}" + f" step {step}" * (step != 1))
    scf.write_assignments(printer, "iter_args", loop.carried, loop.inits)
    scf.write_results(printer, op)
    printer.region(op.regions[0], arguments=False, terminators=False)
    printer.attr_dict(op, ["lowerBoundMap", "upperBoundMap", "step"])


def read_if(parser: Parser, state: State) -> None:
    state.attributes["condition"], state.operands["operands"] = _read_applied(parser)
    scf.read_branches(parser, state)


def write_if(printer: Printer, op: Operation) -> None:
    printer.write(f" {_applied_text(printer, op.attributes['condition'], op.operands)}")
    printer.write(f" -> {result_types_text(result.type for result in op.results)}" if op.results else "")
    scf.write_branches(printer, op, hidden=["condition"])


def group_sizes(sizes: Sequence[int]) -> Attribute:
    return dense(TensorType((len(sizes),), I32), [IntegerAttr(size, I32) for size in sizes])


def parallel_operands(op: Operation, side: str) -> Sequence[Value]:
    lower = op.attribute("lowerBoundsMap", AffineMapAttr).value
    count = lower.dims + lower.symbols
    return op.operands[:count] if side == "lower" else op.operands[count:]


def _read_group(parser: Parser, extreme: str, expression: Callable[[], AffineExpr]) -> list[AffineExpr]:
    return parser.listed("(", expression, ")") if parser.accept(extreme) else [expression()]


def _read_parallel_bounds(parser: Parser, state: State, side: str, extreme: str) -> list[Ref]:
    inline = _InlineMap(parser)
    groups = parser.listed("(", lambda: _read_group(parser, extreme, inline.expression), ")")
    state.attributes[f"{side}BoundsGroups"] = group_sizes([len(group) for group in groups])
    state.attributes[f"{side}BoundsMap"], refs = inline.finished([each for group in groups for each in group])
    return refs


def _read_reduction(parser: Parser) -> Attribute:
    start, kind = parser.position, parser.string()
    if kind not in ATOMIC_KINDS:
        raise parser.error(f"`{kind}` is not one of {', '.join(ATOMIC_KINDS)}", start)
    return IntegerAttr(ATOMIC_KINDS.index(kind))


def read_parallel(parser: Parser, state: State) -> None:
    counters, state.operands["mapOperands"] = parser.listed("(", parser.ref, ")"), []
    for word, side in zip(("=", "to"), SIDES, strict=True):
        parser.expect(word)
        state.operands["mapOperands"] += _read_parallel_bounds(parser, state, *side)
    steps = parser.listed("(", parser.integer, ")") if parser.accept("step") else [1] * len(counters)
    reductions = parser.listed("(", lambda: _read_reduction(parser), ")") if parser.accept("reduce") else []
    state.attributes.update(steps=integer_array(steps), reductions=ArrayAttr(tuple(reductions)))
    scf.read_results(parser, state)
    state.regions["region"] = [parser.region([(counter, INDEX) for counter in counters])]
    parser.attr_dict(state)


def write_parallel(printer: Printer, op: Operation) -> None:
    printer.write(f" ({printer.names(op.body.arguments)})")
    for word, (side, extreme) in zip(("=", "to"), SIDES, strict=True):
        map = op.attribute(f"{side}BoundsMap", AffineMapAttr).value
        texts = iter(_inline_texts(printer, map, parallel_operands(op, side)))
        groups = [
            f"{extreme}({', '.join(islice(texts, size))})" if size > 1 else next(texts)
            for size in op.integers(f"{side}BoundsGroups")
        ]
        printer.write(f" {word} ({', '.join(groups)})")
    if set(steps := op.integers("steps")) - {1}:
        printer.write(f" step ({', '.join(str(step) for step in steps)})")
    if op.results:
        kinds = (f'"{ATOMIC_KINDS[kind]}"' for kind in op.integers("reductions"))
        printer.write(f" reduce ({', '.join(kinds)})")
    scf.write_results(printer, op)
    printer.region(op.regions[0], arguments=False, terminators=False)
    printer.attr_dict(op, [each.name for each in op.definition.properties])
