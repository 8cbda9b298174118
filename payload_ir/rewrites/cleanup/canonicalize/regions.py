"""Rules for any op that declares how control flows through its regions. They know no op by name."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence

from payload_ir.analysis.control_flow import edges_of, sources_along, trace_back
from payload_ir.analysis.effects import is_pinned, is_pure
from payload_ir.analysis.failures import can_fail
from payload_ir.core.definition import Edge
from payload_ir.core.ir import Block, Operation, Region, Use, Value
from payload_ir.core.rewriter import Rewriter
from payload_ir.rewrites.cleanup.canonicalize.rules import drop_operands, rule
from payload_ir.rewrites.driver import Replacement


def _has_flow(op: Operation) -> bool:
    return op.definition.flow is not None


@rule(_has_flow)
def use_the_one_reachable_value(rewriter: Rewriter, op: Operation) -> None:
    sources = sources_along(edges_of(op))
    for input in sources:
        if input.uses and (found := trace_back(input, sources, limit=1)):
            (value,) = found
            if not op.contains(value):
                rewriter.replace_uses(input, value)


@rule(_has_flow)
def use_the_first_of_equal_inputs(rewriter: Rewriter, op: Operation) -> None:
    """Two inputs are equal if every edge gives them the same value."""
    received: dict[Value, list[Value]] = {}
    for edge in edges_of(op):
        for operand, input in zip(edge.operands, edge.inputs, strict=True):
            received.setdefault(input, []).append(operand.value)
    first: dict[Hashable, Value] = {}
    for input, values in received.items():
        rewriter.replace_uses(input, first.setdefault((input.owner, *values), input))


@rule(_has_flow)
def drop_dead_inputs(rewriter: Rewriter, op: Operation) -> None:
    """An input is dead if it only feeds dead inputs, perhaps through pure ops."""
    assert op.definition.flow is not None
    edges = op.definition.flow(op, prune=False)  # the text of an edge that is never taken must still agree
    sources, targets = sources_along(edges), dict[Use, list[Value]]()
    for input, operands in sources.items():
        for operand in operands:
            targets.setdefault(operand, []).append(input)
    dead: dict[Value, None] = {}
    doomed: set[Operation] = set()
    for input in sources:
        if input not in dead and (found := _all_that_it_feeds(op, input, sources, targets)):
            dead.update(dict.fromkeys(found[0]))
            doomed |= found[1]
    positions: dict[Operation, set[int]] = {}
    for operand in (operand for input in dead for operand in sources[input]):
        positions.setdefault(operand.op, set()).add(operand.position)
    for holder, dropped in positions.items():
        drop_operands(rewriter, holder, dropped)
    for inner in reversed([inner for inner in op.walk() if inner in doomed] if doomed else []):
        rewriter.erase(inner)
    for owner in dict.fromkeys(input.owner for input in dead):
        rewriter.erase_values([input for input in dead if input.owner is owner])


def _all_that_it_feeds(
    op: Operation, start: Value, sources: Mapping[Value, Sequence[Use]], targets: Mapping[Use, Sequence[Value]]
) -> tuple[list[Value], set[Operation]] | None:
    """The inputs and the ops that go if `start` goes; None if one of them is needed."""
    seen, pending, ops = {start: None}, [start], set()
    while pending:
        value = pending.pop()
        following = [input for operand in sources.get(value, ()) for input in targets[operand]]
        if any(input.op is op and input.uses for input in following):
            return None
        for use in value.uses:
            if use in targets:
                following += targets[use]
            elif use.op.parent is not op or is_pinned(use.op) or not is_pure(use.op) or can_fail(use.op):
                return None
            else:
                ops.add(use.op)
                following += use.op.results
        pending += [other for other in following if other not in seen]
        seen.update(dict.fromkeys(following))
    return [value for value in seen if value in sources], ops


def _only_path(op: Operation) -> list[Edge] | None:
    """The edges from entry to exit, if control has no choice and runs no region twice."""
    leaving: dict[Region | None, list[Edge]] = {}
    for edge in edges_of(op):
        leaving.setdefault(edge.source, []).append(edge)
    path: list[Edge] = []
    while not path or path[-1].target is not None:
        choices = leaving.pop(path[-1].target if path else None, [])
        if len(choices) != 1:
            return None
        path += choices
    return path


@rule(_has_flow)
def inline_what_runs_once(rewriter: Rewriter, op: Operation) -> Replacement:
    path = None if "no_inline" in op.attributes else _only_path(op)
    if path is None:
        return None
    blocks: list[Block] = [block for edge in path if edge.target for block in edge.target.blocks]
    given = {input for edge in path for input in edge.inputs}
    if len(blocks) != len(path) - 1 or any(a.uses and a not in given for block in blocks for a in block.arguments):
        return None
    available = op.operands
    for edge, block in zip(path, blocks, strict=False):
        values = {input: available[use.position] for use, input in zip(edge.operands, edge.inputs, strict=True)}
        available = rewriter.inline_block(block, [values.get(argument, argument) for argument in block.arguments])
    return [available[use.position] for use in path[-1].operands]
