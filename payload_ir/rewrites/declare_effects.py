"""Tells the analyses what an op that no dialect declares does to memory."""

from __future__ import annotations

from attrs import evolve

from payload_ir.core.definition import DEFINITIONS, UNKNOWN_OP, Effect, EffectKind, Trait, never, no_effects
from payload_ir.core.errors import Error
from payload_ir.core.ir import Operation
from payload_ir.core.rewriter import Rewriter

_PURE = evolve(UNKNOWN_OP, effects=no_effects, may_trap=never, traits=frozenset([Trait.RECURSIVE_EFFECTS]))
_RECORDS = {
    "none": _PURE,
    "read": evolve(UNKNOWN_OP, effects=lambda op: [Effect(EffectKind.READ)], traits=_PURE.traits),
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
