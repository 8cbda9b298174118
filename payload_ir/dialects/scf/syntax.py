"""The custom syntax of the `scf` ops."""

from __future__ import annotations

from collections.abc import Sequence

from payload_ir.core.attributes import UNIT, DenseArrayAttr
from payload_ir.core.ir import Block, Operation, Region, Value
from payload_ir.core.types import INDEX, FunctionType, Type
from payload_ir.dialects.declare import PAREN_INDICES
from payload_ir.dialects.scf.ranges import BOUNDS, MIXED_BOUNDS
from payload_ir.interfaces.loops import Loop
from payload_ir.syntax.parser import Argument, Parser, Ref, State
from payload_ir.syntax.printer import Printer
from payload_ir.syntax.write_builtin import types_text

_WORDS = dict(zip(("=", "to", "step"), BOUNDS, strict=True))


def read_assignments(parser: Parser, state: State, group: str) -> list[Ref]:
    """`(%argument = %init, ...)`: the inits go to the group, and the arguments are returned."""

    def pair() -> tuple[Ref, Ref]:
        argument = parser.ref()
        parser.expect("=")
        return argument, parser.ref()

    pairs = parser.listed("(", pair, ")") if parser.at("(") else []
    state.operands[group] = [init for _, init in pairs]
    return [argument for argument, _ in pairs]


def with_types(parser: Parser, state: State, refs: Sequence[Ref], types: Sequence[Type]) -> list[Argument]:
    if len(refs) != len(types):
        raise parser.error(f"this loop carries {len(refs)} values, but has {len(types)} types", state.position)
    return list(zip(refs, types, strict=True))


def read_results(parser: Parser, state: State) -> list[Type]:
    types = state.types["results"] = parser.result_types() if parser.accept("->") else []
    return types


def write_results(printer: Printer, op: Operation) -> None:
    if op.results:
        printer.write(f" -> ({types_text(result.type for result in op.results)})")


def write_assignments(printer: Printer, word: str, arguments: Sequence[Value], inits: Sequence[Value]) -> None:
    if inits:
        pairs = (f"{printer.name(a)} = {printer.name(init)}" for a, init in zip(arguments, inits, strict=True))
        printer.write(f" {word}({', '.join(pairs)})")


def read_for(parser: Parser, state: State) -> None:
    if parser.accept("unsigned"):
        state.attributes["unsignedCmp"] = UNIT
    counter = parser.ref()
    for word, group in _WORDS.items():
        parser.expect(word)
        state.operands[group] = [parser.ref()]
    carried = read_assignments(parser, state, "initArgs") if parser.accept("iter_args") else []
    types = state.types["initArgs"] = read_results(parser, state)
    type = parser.type() if parser.accept(":") else INDEX
    state.types.update((group, [type]) for group in BOUNDS)
    state.regions["region"] = [parser.region([(counter, type), *with_types(parser, state, carried, types)])]
    parser.attr_dict(state)


def write_for(printer: Printer, op: Operation) -> None:
    loop = Loop(op)
    names = map(printer.name, (loop.counter, *map(op.operand, BOUNDS)))
    printer.write(" unsigned" * loop.is_unsigned + " {} = {} to {} step {}".format(*names))
    write_assignments(printer, "iter_args", loop.carried, loop.inits)
    write_results(printer, op)
    printer.write("" if loop.counter.type == INDEX else f" : {loop.counter.type}")
    printer.region(op.regions[0], arguments=False, terminators=False)
    printer.attr_dict(op, ["unsignedCmp"])


def read_forall(parser: Parser, state: State) -> None:
    counters = parser.listed("(", parser.ref, ")")
    is_normal = parser.at("in")
    for word, groups, usual in zip(("=", "in" if is_normal else "to", "step"), MIXED_BOUNDS, (0, None, 1), strict=True):
        if is_normal and usual is not None:
            state.attributes[groups[1]] = DenseArrayAttr((usual,) * len(counters))
        else:
            parser.expect(word)
            PAREN_INDICES.read(parser, state, *groups)
    carried = read_assignments(parser, state, "outputs") if parser.accept("shared_outs") else []
    types = state.types["outputs"] = read_results(parser, state)
    arguments = [*((counter, INDEX) for counter in counters), *with_types(parser, state, carried, types)]
    state.regions["region"] = [parser.region(arguments)]
    parser.attr_dict(state)


def write_forall(printer: Printer, op: Operation) -> None:
    loop = Loop(op)
    printer.write(f" ({printer.names(loop.counters)})")
    is_normal = set(op.integers("staticLowerBound")) <= {0} and set(op.integers("staticStep")) <= {1}
    for word, groups in [("in", MIXED_BOUNDS[1])] if is_normal else zip(("=", "to", "step"), MIXED_BOUNDS, strict=True):
        printer.write(f" {word} ")
        PAREN_INDICES.write(printer, op, *groups)
    write_assignments(printer, "shared_outs", loop.carried, loop.inits)
    write_results(printer, op)
    printer.region(op.regions[0], arguments=False, terminators=loop.parallel_inserts.first is not None)
    printer.attr_dict(op, [static for _, static in MIXED_BOUNDS])


def read_if(parser: Parser, state: State) -> None:
    state.operands["condition"] = [parser.ref()]
    read_branches(parser, state)


def read_branches(parser: Parser, state: State) -> None:
    read_results(parser, state)
    for group in ("thenRegion", "elseRegion"):
        if group == "thenRegion" or parser.accept("else"):
            state.regions[group] = [_with_block(parser.region())]
    parser.attr_dict(state)


def _with_block(region: Region) -> Region:
    return region if region.blocks else Region([Block()])


def write_if(printer: Printer, op: Operation) -> None:
    printer.token(printer.name(op.operand("condition")))
    write_results(printer, op)
    write_branches(printer, op)


def write_branches(printer: Printer, op: Operation, hidden: Sequence[str] = ()) -> None:
    for word, region in zip(("", " else"), op.regions, strict=True):
        if region.blocks:
            printer.write(word)
            printer.region(region, arguments=False, terminators=False)
    printer.attr_dict(op, hidden)


def read_while(parser: Parser, state: State) -> None:
    carried = read_assignments(parser, state, "inits")
    parser.expect(":")
    type = parser.function_type()
    state.types.update(inits=list(type.inputs), results=list(type.results))
    state.regions["before"] = [parser.region(with_types(parser, state, carried, type.inputs))]
    parser.expect("do")
    state.regions["after"] = [parser.region()]
    parser.attr_dict(state, keyword=True)


def write_while(printer: Printer, op: Operation) -> None:
    write_assignments(printer, "", op.body.arguments, op.operands)
    printer.write(f" : {FunctionType(*(tuple(v.type for v in values) for values in (op.operands, op.results)))}")
    printer.region(op.regions[0], arguments=False)
    printer.write(" do")
    printer.region(op.regions[1])
    printer.attr_dict(op, keyword=True)


def read_index_switch(parser: Parser, state: State) -> None:
    state.operands["arg"] = [parser.ref()]
    parser.attr_dict(state)
    state.types["results"] = parser.types() if parser.accept("->") else []
    cases, state.regions["caseRegions"] = [], []
    while parser.accept("case"):
        cases.append(parser.integer())
        state.regions["caseRegions"].append(_with_block(parser.region()))
    parser.expect("default")
    state.regions["defaultRegion"] = [_with_block(parser.region())]
    state.attributes["cases"] = DenseArrayAttr(tuple(cases))


def write_index_switch(printer: Printer, op: Operation) -> None:
    printer.token(printer.name(op.operand("arg")))
    printer.attr_dict(op, ["cases"])
    printer.write(f" -> {types_text(result.type for result in op.results)}" if op.results else "")
    labels = [*(f"case {case}" for case in op.integers("cases")), "default"]
    for label, region in zip(labels, [*op.regions[1:], op.regions[0]], strict=True):
        printer.newline()
        printer.write(label)
        printer.region(region)


def read_execute_region(parser: Parser, state: State) -> None:
    read_results(parser, state)
    if parser.accept("no_inline"):
        state.attributes["no_inline"] = UNIT
    state.regions["region"] = [parser.region()]
    parser.attr_dict(state)


def write_execute_region(printer: Printer, op: Operation) -> None:
    write_results(printer, op)
    printer.write(" no_inline" * ("no_inline" in op.attributes))
    printer.region(op.regions[0])
    printer.attr_dict(op, ["no_inline"])


def read_parallel(parser: Parser, state: State) -> None:
    counters = parser.listed("(", parser.ref, ")")
    for word, group in _WORDS.items():
        parser.expect(word)
        state.operands[group] = parser.listed("(", parser.ref, ")")
    state.operands["initVals"] = parser.listed("(", parser.ref, ")") if parser.accept("init") else []
    state.types["initVals"] = read_results(parser, state)
    state.regions["region"] = [parser.region([(counter, INDEX) for counter in counters])]
    parser.attr_dict(state)


def write_parallel(printer: Printer, op: Operation) -> None:
    printer.write(f" ({printer.names(op.body.arguments)})")
    for word, group in (*_WORDS.items(), ("init", "initVals")):
        printer.write(f" {word} ({printer.names(op.group(group))})" if op.group(group) else "")
    write_results(printer, op)
    printer.region(op.regions[0], arguments=False)
    printer.attr_dict(op)


def read_reduce(parser: Parser, state: State) -> None:
    if parser.accept("("):
        state.operands["operands"] = parser.refs()
        parser.expect(":")
        state.types["operands"] = parser.types()
        parser.expect(")")
        state.regions["reductions"] = parser.separated(parser.region)
    parser.attr_dict(state)


def write_reduce(printer: Printer, op: Operation) -> None:
    if op.operands:
        printer.write(f"({printer.names(op.operands)} : {types_text(value.type for value in op.operands)})")
    for number, region in enumerate(op.regions):
        printer.write("," if number else "")
        printer.region(region)
    printer.attr_dict(op)
