"""Declaring a transform op: its operands and results are handles, named in one string each."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from payload_ir.core.attributes import DYNAMIC, DictionaryAttr
from payload_ir.core.definition import Constraint, Trait
from payload_ir.core.ir import Operation
from payload_ir.core.types import I32, DialectType
from payload_ir.dialects import declare as d
from payload_ir.syntax.parser import Parser
from payload_ir.syntax.write_builtin import attribute_text

_HANDLE = Constraint(
    "a transform type", lambda type: isinstance(type, DialectType) and type.name.startswith("transform.")
)
LIST = d.array_of("a list", lambda item: True)
DICTIONARY = d.spelled(d.instance("a dictionary", DictionaryAttr), Parser.attribute, attribute_text, "{")
FAILURES = d.Kind(*d.numbered_enum(("", "propagate", "suppress"), I32)[:2])
CALL = "attr-dict `:` functional-type(operands, results)"
TO = "`to` $target attr-dict `:` type($target)"
ON = "$target attr-dict `:` type($target)"


def op(
    name: str,
    form: Any = f"$target {CALL}",
    operands: str = "target",
    results: str = "",
    properties: Mapping[str, d.Kind] | None = None,
    flags: str = "",
    booleans: str = "",
    **record: Any,
) -> None:
    kinds = {f"{n}?": kind for names, kind in ((flags, d.FLAG), (booleans, d.BOOLEAN)) for n in names.split()}
    record.setdefault("verify", _verify_sizes)
    d.op(
        f"transform.{name}",
        form,
        operands=dict.fromkeys(operands.split(), _HANDLE),
        results=dict.fromkeys(results.split(), _HANDLE),
        properties={**(properties or {}), **kinds},
        effects=lambda op: None,
        **record,
    )


def _verify_sizes(op: Operation) -> None:
    """Each operand of a group fills one gap in the group's list of constant sizes, if it has such a list."""
    for group in op.definition.operands:
        static = f"static_{group.name.removeprefix('dynamic_')}"
        if group.arity == "*" and any(each.name == static for each in op.definition.properties):
            gaps = op.integers(static).count(DYNAMIC)
            d.require(op, gaps == len(op.group(group.name)), f"has the wrong number of `{group.name}`")


def with_bodies(terminator: str) -> dict[str, Any]:
    """The record of an op whose regions are each one block, whose terminator the text may leave out."""

    def finish(op: Operation) -> None:
        for region in op.regions:
            d.terminate(region, terminator, op)

    def verify(op: Operation) -> None:
        d.require(op, op.regions, "needs at least one region")
        d.require(op, all(region.blocks for region in op.regions), "needs a block in each region")

    return {"finish": finish, "verify": verify, "traits": {Trait.SINGLE_BLOCK}}
