"""Index arithmetic: `affine.apply`, `min` and `max`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from payload_ir.core.attributes import AffineMapAttr, Attribute, IntegerAttr
from payload_ir.core.ir import Operation, Value
from payload_ir.core.linear import Linear, Nonlinear
from payload_ir.core.types import INDEX
from payload_ir.dialects.declare import AFFINE_MAP, INDEX_TYPE, op, require
from payload_ir.symbolic.constants import integer_of
from payload_ir.syntax.parser import Parser, State
from payload_ir.syntax.printer import Printer


def _read(parser: Parser, state: State) -> None:
    attribute = state.attributes["map"] = parser.attribute()
    dims = parser.listed("(", parser.ref, ")")
    state.operands["mapOperands"] = dims + (parser.listed("[", parser.ref, "]") if parser.at("[") else [])
    if isinstance(attribute, AffineMapAttr) and attribute.value.dims != len(dims):
        raise parser.error(f"the map has {attribute.value.dims} dimensions, but {len(dims)} are given", state.position)
    parser.attr_dict(state)


def _write(printer: Printer, op: Operation) -> None:
    attribute = op.attribute("map", AffineMapAttr)
    dims, symbols = op.operands[: attribute.value.dims], op.operands[attribute.value.dims :]
    printer.write(f" {attribute}({printer.names(dims)})" + (f"[{printer.names(symbols)}]" if symbols else ""))
    printer.attr_dict(op, ["map"])


def _verify(op: Operation) -> None:
    map = op.attribute("map", AffineMapAttr).value
    require(
        op, len(op.operands) == map.dims + map.symbols, "needs one operand for each dimension and symbol of its map"
    )
    require(
        op, len(map.results) == 1 or (map.results and op.name != "affine.apply"), "has the wrong number of map results"
    )


def _results(op: Operation) -> list[Linear]:
    inputs = [Linear.atom(value) if (number := integer_of(value)) is None else number for value in op.operands]
    return op.attribute("map", AffineMapAttr).value.apply(inputs)


def _fold(pick: Callable[[list[int]], int], op: Operation) -> Sequence[Value | Attribute] | None:
    forms = _results(op)
    if len(set(forms)) == 1 and isinstance(atom := forms[0].as_atom, Value):
        return [atom]
    number = pick([form.constant for form in forms])
    return None if any(form.terms for form in forms) or number.bit_length() > 63 else [IntegerAttr(number, INDEX)]


def _may_divide_badly(form: Linear) -> bool:
    return any(
        (atom.kind != "*" and (atom.right.as_constant or 0) <= 0)
        or any(map(_may_divide_badly, (atom.left, atom.right)))
        for atom in form.terms
        if isinstance(atom, Nonlinear)
    )


def _may_trap(op: Operation) -> bool:
    is_linear = all(form.is_linear for form in op.attribute("map", AffineMapAttr).value.forms)
    return not is_linear and any(map(_may_divide_badly, _results(op)))


for _name, _pick in (("apply", min), ("min", min), ("max", max)):
    op(
        f"affine.{_name}",
        (_read, _write),
        operands={"mapOperands*": INDEX_TYPE},
        results={"result": INDEX_TYPE},
        properties={"map": AFFINE_MAP},
        verify=_verify,
        fold=partial(_fold, _pick),
        may_trap=_may_trap,
    )
