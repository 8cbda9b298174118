"""Branches between blocks, and assertions."""

from __future__ import annotations

from collections.abc import Sequence

from payload_ir.core.attributes import DenseArrayAttr, DenseElementsAttr, dense, scalar
from payload_ir.core.definition import ANY, Effect, EffectKind, Resource, Trait, always
from payload_ir.core.ir import Operation, Use
from payload_ir.core.types import I32, IntegerType, VectorType
from payload_ir.dialects.declare import BOOL, STRING, Kind, dense_array, instance, op, require
from payload_ir.syntax.format import Directive
from payload_ir.syntax.parser import Parser, State
from payload_ir.syntax.printer import Printer
from payload_ir.syntax.write_builtin import types_text

_SEGMENTS = "case_operand_segments"


def verify_weights(op: Operation, name: str, count: int, what: str) -> None:
    if name in op.attributes:
        given = op.find(name, DenseArrayAttr)
        require(op, given and given.element == I32, f"needs an `array<i32>` as its `{name}`")
        weights = op.integers(name)
        require(op, len(weights) in (0, count), f"has {count} {what}, but {len(weights)} `{name}`")
        require(op, not weights or any(weights), f"cannot have `{name}` that are all zero")


def _passed(op: Operation, number: int) -> Sequence[Use]:
    """Each successor's operands are one group, but for the cases of a switch, which share the last."""
    groups = [group.name for group in op.definition.operands if group.arity == "*"]
    positions = op.group_range(groups[min(number, len(groups) - 1)])
    if op.name == "cf.switch" and number:
        sizes = op.integers(_SEGMENTS)
        positions = positions[sum(sizes[: number - 1]) :][: sizes[number - 1]]
    return [Use(op, position) for position in positions]


def _read_jump(parser: Parser, state: State, successor: str, operands: str) -> int:
    state.successors.setdefault(successor, []).append(parser.successor())
    if not parser.accept("("):
        return 0
    refs = parser.refs()
    state.operands.setdefault(operands, []).extend(refs)
    state.types.setdefault(operands, []).extend(parser.types() if parser.accept(":") else [])
    parser.expect(")")
    return len(refs)


def _jump_text(printer: Printer, op: Operation, number: int) -> str:
    values = [use.value for use in _passed(op, number)]
    passed = f"({printer.names(values)} : {types_text(value.type for value in values)})" if values else ""
    return printer.label(op.successors[number]) + passed


def _write_jump(printer: Printer, op: Operation, successor: str, _: str) -> None:
    printer.token(_jump_text(printer, op, [group.name for group in op.definition.successors].index(successor)))


def _read_switch(parser: Parser, state: State) -> None:
    flag, type = parser.argument()
    state.operands["flag"], state.types["flag"] = [flag], [type]
    if not isinstance(type, IntegerType):
        raise parser.error("`cf.switch` needs an integer to switch on", flag.position)
    parser.expect(",", "[", "default", ":")
    _read_jump(parser, state, "defaultDestination", "defaultOperands")
    values, sizes = [], []
    while parser.accept(","):
        values.append(scalar(parser.integer(), type))
        parser.expect(":")
        sizes.append(_read_jump(parser, state, "caseDestinations", "caseOperands"))
    parser.expect("]")
    if values:
        state.attributes["case_values"] = dense(VectorType((len(values),), type), values)
    state.attributes[_SEGMENTS] = DenseArrayAttr(tuple(sizes), I32)
    parser.attr_dict(state)


def _write_switch(printer: Printer, op: Operation) -> None:
    cases = enumerate(["default", *op.integers("case_values")])
    jumps = ", ".join(f"{case}: {_jump_text(printer, op, number)}" for number, case in cases)
    printer.write(f" {printer.name(op.operand('flag'))} : {op.operand('flag').type}, [{jumps}]")
    printer.attr_dict(op, ["case_values", _SEGMENTS])


def _verify_switch(op: Operation) -> None:
    verify_weights(op, "branch_weights", len(op.successors), "successors")
    values, sizes = op.find("case_values", DenseElementsAttr), op.integers(_SEGMENTS)
    require(op, values is None or values.type.element == op.operand("flag").type, "needs cases of its flag's type")
    require(
        op, (values.type.count if values else 0) == len(sizes) == len(op.successors) - 1, "needs a block for each case"
    )
    require(op, min(sizes, default=0) >= 0 and sum(sizes) == len(op.group("caseOperands")), "miscounts its operands")


def _write_weights(printer: Printer, op: Operation, name: str) -> None:
    if name in op.attributes:
        printer.write(f" weights({list(op.integers(name))})")


def _read_weights(parser: Parser, state: State, name: str) -> None:
    if parser.accept("weights"):
        parser.expect("(")
        state.attributes[name] = dense_array(I32).spelling.read(parser)
        parser.expect(")")


_CUSTOM = {"Jump": Directive(_read_jump, _write_jump), "Weights": Directive(_read_weights, _write_weights)}

op(
    "cf.assert",
    "$arg `,` $msg attr-dict",
    operands={"arg": BOOL},
    properties={"msg": STRING},
    effects=lambda op: [Effect(EffectKind.WRITE, on=Resource.RUN)],
    may_trap=always,
)
op(
    "cf.br",
    "custom<Jump>($dest, $destOperands) attr-dict",
    operands={"destOperands*": ANY},
    successors=["dest"],
    custom=_CUSTOM,
    traits={Trait.TERMINATOR},
    successor_operands=_passed,
)
op(
    "cf.cond_br",
    "$condition custom<Weights>($branch_weights) `,` custom<Jump>($trueDest, $trueDestOperands) `,`"
    "custom<Jump>($falseDest, $falseDestOperands) attr-dict",
    operands={"condition": BOOL, "trueDestOperands*": ANY, "falseDestOperands*": ANY},
    properties={"branch_weights?": dense_array(I32)},
    successors=["trueDest", "falseDest"],
    custom=_CUSTOM,
    traits={Trait.TERMINATOR},
    successor_operands=_passed,
    verify=lambda op: verify_weights(op, "branch_weights", 2, "successors"),
)
op(
    "cf.switch",
    (_read_switch, _write_switch),
    operands={"flag": instance("an integer", IntegerType), "defaultOperands*": ANY, "caseOperands*": ANY},
    properties={"case_values?": Kind(instance("a list of elements", DenseElementsAttr)), _SEGMENTS: dense_array(I32)},
    successors=["defaultDestination", "caseDestinations*"],
    traits={Trait.TERMINATOR},
    successor_operands=_passed,
    verify=_verify_switch,
)
