"""Tells the analyses what an op that no dialect declares does to memory."""

from __future__ import annotations

from typing import Any

from payload_ir.core.definition import DEFINITIONS, UNKNOWN_OP, Effect, EffectKind, OpDefinition, Trait, always
from payload_ir.core.ir import Operation
from payload_ir.core.rewriter import Rewriter
from payload_ir.support.errors import Error

_TRAITS: frozenset[Any] = frozenset([Trait.RECURSIVE_EFFECTS])  # mypy cannot solve the field's converter for `Trait`
_PURE = OpDefinition(name=UNKNOWN_OP.name, traits=_TRAITS)
_RECORDS = {
    "none": _PURE,
    "read": OpDefinition(
        name=_PURE.name, traits=_TRAITS, effects=lambda op: [Effect(EffectKind.READ)], may_trap=always
    ),
}


def declare_effects(rewriter: Rewriter, root: Operation, name: str, effects: str) -> list[Operation]:
    """Returns the ops of that name. The ops in their regions keep their own effects."""
    if name in DEFINITIONS:
        raise Error(f"the effects of `{name}` are known already", help="declare only ops of other dialects")
    found = [op for op in root.walk() if op.name == name]
    for op in found:
        rewriter.set_definition(op, _RECORDS[effects])
        for end in (block.last for region in op.regions for block in region.blocks):
            if end is not None and end.definition is UNKNOWN_OP and not end.results and not end.regions:
                rewriter.set_definition(end, _PURE)  # the op's own way to yield
    return found
