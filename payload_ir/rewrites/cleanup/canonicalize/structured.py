"""Rules that take from a `linalg.generic` the operands and results that it does not need."""

from __future__ import annotations

from collections.abc import Hashable
from functools import partial

from payload_ir.analysis.effects import is_dead, is_pure
from payload_ir.analysis.failures import can_fail
from payload_ir.core.definition import Indexing
from payload_ir.core.ir import Operation, Value
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import is_tensor
from payload_ir.interfaces.structured import Structured
from payload_ir.rewrites.algebra.generalize import set_indexing
from payload_ir.rewrites.cleanup.canonicalize.rules import drop_operands, edit_if_valid, rule
from payload_ir.rewrites.driver import Replacement


def _drop_operand(op: Operation, position: int, rewriter: Rewriter) -> None:
    view = Structured(op)
    if position >= len(view.inputs):
        result = op.results[position - len(view.inputs)]
        drop_operands(rewriter, op.body.terminator, [result.position])
        rewriter.erase_values([result])
        for inner in reversed(op.body):
            if is_dead(inner):
                rewriter.erase(inner)
    rewriter.erase_values([op.body.arguments[position]])
    drop_operands(rewriter, op, [position])
    set_indexing(rewriter, op, Indexing(view.maps[:position] + view.maps[position + 1 :], view.reductions))


def _gives_an_extent_alone(view: Structured, position: int) -> bool:
    """Whether some loop's extent would be lost, or no longer static, without this operand."""

    def known(skipped: int | None) -> set[tuple[int | None, bool]]:
        found = set()
        for number, (operand, map) in enumerate(zip(view.op.operands, view.maps, strict=True)):
            for dimension, loop in enumerate(map.positions if number != skipped else ()):
                found |= {(loop, False), (loop, operand.shaped.shape[dimension] is not None)}
        return {item for item in found if item[0] is not None}

    return known(None) != known(position)


@rule("linalg.generic")
def drop_a_needless_input(rewriter: Rewriter, op: Operation) -> None:
    view, first = Structured(op), dict[Hashable, Value]()
    for position, (operand, map, argument) in enumerate(zip(view.inputs, view.maps, op.body.arguments, strict=False)):
        rewriter.replace_uses(argument, first.setdefault((operand, map), argument))
        if not argument.uses and not _gives_an_extent_alone(view, position):
            edit_if_valid(rewriter, op, partial(_drop_operand, op, position))
            return


@rule("linalg.generic")
def drop_an_unused_result(rewriter: Rewriter, op: Operation) -> None:
    if len(op.results) < 2 or all(result.uses for result in op.results) or len(op.results) != len(op.destinations):
        return
    view = Structured(op)
    for result in (result for result in op.results if not result.uses):
        position = len(view.inputs) + result.position
        needed = {value for other, value in enumerate(view.yielded) if other != result.position}
        for inner in reversed(op.body.without_terminator()):
            if not needed.isdisjoint(inner.results) or not is_pure(inner) or can_fail(inner):
                needed.update(operand for nested in inner.walk() for operand in nested.operands)
        if op.body.arguments[position] not in needed and not _gives_an_extent_alone(view, position):
            edit_if_valid(rewriter, op, partial(_drop_operand, op, position))
            return


@rule("linalg.generic")
def drop_a_plain_copy(rewriter: Rewriter, op: Operation) -> Replacement:
    if op.body.first is not op.body.last or not all(is_tensor(operand.type) for operand in op.operands):
        return None
    view = Structured(op)
    if any(view.reductions) or not all(map.is_identity for map in view.maps):
        return None
    return (
        [op.operands[value.position] for value in view.yielded]
        if all(v.owner is op.body for v in view.yielded)
        else None
    )
