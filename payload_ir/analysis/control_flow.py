"""Where control and values go between an op and its regions, derived from the edges that its record declares."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter

from payload_ir.core.definition import Edge
from payload_ir.core.ir import Block, Operation, Region, Use, Value


def edges_of(op: Operation) -> Sequence[Edge]:
    """Every edge that control may take between `op` and its regions. An op that declares none has none."""
    return op.definition.flow(op) if op.definition.flow else ()


def _regions_after(start: Region | None, edges: Sequence[Edge]) -> set[Region]:
    """The regions that can run after `start`, or after entry if it is None, before control leaves the op."""
    found: set[Region] = set()
    pending = [start]
    targets: dict[Region | None, list[Region]] = {}
    for edge in edges:
        if edge.target is not None:
            targets.setdefault(edge.source, []).append(edge.target)
    while pending:
        new = [target for target in targets.get(pending.pop(), ()) if target not in found]
        found.update(new)
        pending += new
    return found


def is_region_reachable(a: Region, b: Region) -> bool:
    """Whether region `b` can run after region `a` in one run of their op."""
    return a.op is not None and b in _regions_after(a, edges_of(a.op))


def is_repetitive(region: Region) -> bool:
    """Whether a region can run again after itself in one run of its op."""
    return is_region_reachable(region, region)


def has_loop(op: Operation) -> bool:
    """Whether one run of `op` can run some region of it twice."""
    edges = edges_of(op)
    entered = _regions_after(None, edges)
    order = TopologicalSorter[Region]()
    for edge in edges:
        if edge.source in entered and edge.source is not None and edge.target is not None:
            order.add(edge.target, edge.source)
    try:
        order.prepare()
    except CycleError:
        return True
    return False


def _regions_around(op: Operation) -> dict[Operation, Region]:
    around: dict[Operation, Region] = {}
    while op.block is not None and (region := op.block.region) is not None and region.op is not None:
        op = region.op
        around[op] = region
    return around


def are_mutually_exclusive(op_a: Operation, op_b: Operation) -> bool:
    """Whether one run of the innermost op around both runs at most one of them, like the arms of an `scf.if`."""
    around_b = _regions_around(op_b)
    for owner, a in _regions_around(op_a).items():
        if (b := around_b.get(owner)) is not None:
            is_declared = owner.definition.flow is not None
            return is_declared and a is not b and not is_region_reachable(a, b) and not is_region_reachable(b, a)
    return False


def operands_to_inputs(op: Operation) -> dict[Use, list[Value]]:
    """For each operand of `op` or of its terminators that is passed on, the block arguments and results it becomes."""
    found: dict[Use, dict[Value, None]] = {}
    for edge in edges_of(op):
        for operand, input in zip(edge.operands, edge.inputs, strict=True):
            found.setdefault(operand, {})[input] = None
    return {operand: list(inputs) for operand, inputs in found.items()}


def inputs_to_operands(op: Operation) -> dict[Value, list[Use]]:
    """The inverse of `operands_to_inputs`: for each block argument or result, the operands that it may come from."""
    return sources_along(edges_of(op))


def sources_along(edges: Iterable[Edge]) -> dict[Value, list[Use]]:
    found: dict[Value, list[Use]] = {}
    for edge in edges:
        for operand, input in zip(edge.operands, edge.inputs, strict=True):
            found.setdefault(input, []).append(operand)
    return found


def arrivals(owner: Operation | Block) -> list[dict[Value, Use]]:
    """For each edge or branch that sets an op's results or a block's arguments, the operand that each comes from."""
    if isinstance(owner, Operation):
        passed = [(edge.inputs, edge.operands) for edge in edges_of(owner) if edge.target is None]
    elif owner.region is None or owner.op is None:
        passed = []
    elif owner is owner.region.blocks[0]:
        passed = [(edge.inputs, edge.operands) for edge in edges_of(owner.op) if edge.target is owner.region]
    else:
        passed = [
            (owner.arguments, operands(end, number)) if (operands := end.definition.successor_operands) else ((), ())
            for end in (block.last for block in owner.region.blocks if block.last is not None)
            for number, successor in enumerate(end.successors)
            if successor is owner
        ]
    return [dict(zip(inputs, operands, strict=True)) for inputs, operands in passed]


def reachable_values(value: Value, limit: int | None = None) -> set[Value] | None:
    """The values that a result or block argument may hold, traced back along all the edges of its own op.

    A value that no edge defines gives itself. The answer is None if it would hold more than `limit` values.
    """
    owner = value.op or value.block.op
    return trace_back(value, inputs_to_operands(owner) if owner else {}, limit)


def trace_back(value: Value, sources: Mapping[Value, Sequence[Use]], limit: int | None = None) -> set[Value] | None:
    found: set[Value] = set()
    seen, pending = {value}, [value]
    while pending:
        value = pending.pop()
        if value not in sources:
            found.add(value)
            if limit is not None and len(found) > limit:
                return None
        for use in sources.get(value, ()):
            if use.value not in seen:
                seen.add(use.value)
                pending.append(use.value)
    return found
