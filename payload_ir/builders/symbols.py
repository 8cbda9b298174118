"""Building functions, globals and calls."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from payload_ir.core.attributes import Attribute, StringAttr, SymbolRefAttr
from payload_ir.core.ir import Operation, Value
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.symbols import name_of, table_of
from payload_ir.interfaces.arguments import function_type


def add_symbol(
    rewriter: Rewriter, user: Operation, kind: str, name: str, attributes: Mapping[str, Attribute], regions: int = 0
) -> Operation:
    """A private one, just before the function that holds `user`."""
    module = table_of(user)
    assert module is not None
    with rewriter.before(user.ancestor_in(module.body) or user):
        rewriter.location = user.location
        named = {"sym_name": StringAttr(name), "sym_visibility": StringAttr("private"), **attributes}
        return rewriter.create(kind, attributes=named, regions=regions)


def build_call(rewriter: Rewriter, function: Operation, arguments: Sequence[Value]) -> Operation:
    callee, type = SymbolRefAttr(name_of(function) or ""), function_type(function)
    return rewriter.create("func.call", arguments, type.results, {"callee": callee})
