"""Reductions that loops spell out: a running value that is only ever combined with more terms."""

from __future__ import annotations

from collections.abc import Sequence

from attrs import frozen

from payload_ir.analysis.combiners import KINDS, may_regroup
from payload_ir.analysis.control_flow import inputs_to_operands, operands_to_inputs
from payload_ir.core.definition import Trait
from payload_ir.core.ir import Block, Operation, Use, Value
from payload_ir.interfaces.loops import Loop

_SUBTRACTIONS = ("arith.subf", "arith.subi")
_MAX_VALUES = 256


@frozen
class Reduction:
    """A value goes through some of `steps`, and nothing else sees it until `end`."""

    kind: str
    steps: tuple[Use, ...]
    """Where each combining op takes the running value."""
    end: Use
    values: frozenset[Value]
    """All that hold the running value, those that inner loops carry too."""

    @property
    def ops(self) -> list[Operation]:
        return [step.op for step in self.steps]

    @property
    def may_regroup(self) -> bool:
        return all(may_regroup(op, self.kind) for op in self.ops)


def _kind_at(use: Use) -> str | None:
    """To take a term away is to add its negative."""
    return "add" if use.op.name in _SUBTRACTIONS and use.position == 0 else KINDS.get(use.op.name)


def _merges(use: Use, home: Block) -> dict[Value, Sequence[Value]]:
    """The values that an operand is passed on to as it is, each with all that it may be instead."""
    op = use.op
    if op.name == "arith.select":
        return {op.result: [op.operand("true_value"), op.operand("false_value")]} if use.position else {}
    owner = op.parent if op.has(Trait.TERMINATOR) else op
    if owner is None or op is home.last or not owner.regions:
        return {}
    sources = inputs_to_operands(owner)
    return {input: [each.value for each in sources[input]] for input in operands_to_inputs(owner).get(use, ())}


def reduction_from(start: Value) -> Reduction | None:
    """How a value is combined with other terms, all in one way, perhaps under conditions or in inner loops."""
    running, steps, ends, merged = [start], list[Use](), list[Use](), dict[Value, Sequence[Value]]()
    for value in running:
        for use in value.uses:
            if _kind_at(use):
                steps.append(use)
                following = [use.op.result]
            elif merges := _merges(use, start.block):
                merged.update(merges)
                following = list(merges)
            else:
                ends.append(use)
                continue
            running += [each for each in following if each not in running]
        if len(ends) > 1 or len(running) > _MAX_VALUES:
            return None
    kinds, values = {_kind_at(step) for step in steps}, frozenset(running)
    is_closed = all(values.issuperset(sources) for sources in merged.values())
    if len(kinds) != 1 or not ends or not is_closed or len({step.op for step in steps}) < len(steps):
        return None
    return Reduction(kinds.pop() or "", tuple(steps), ends[0], values)


def carried_reduction(loop: Loop, position: int) -> Reduction | None:
    """How a loop accumulates into its carried value of that number."""
    found = reduction_from(loop.carried[position])
    return found if found and found.end == Use(loop.body.terminator, position) else None
