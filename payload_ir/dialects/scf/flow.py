"""The edges that control takes through each `scf` op. With `prune`, those that constants rule out are left out."""

from __future__ import annotations

from collections.abc import Sequence

from payload_ir.core.definition import Edge
from payload_ir.core.ir import Operation, Region, Use
from payload_ir.symbolic.constants import integer_of


def _uses(op: Operation, start: int = 0) -> list[Use]:
    return [Use(op, position) for position in range(start, len(op.operands))]


def _through(op: Operation, regions: Sequence[Region]) -> list[Edge]:
    """Exactly one of the regions runs, once. An empty one goes straight on."""
    edges = [
        Edge(None, region if region.blocks else None, (), () if region.blocks else op.results) for region in regions
    ]
    return edges + [
        Edge(region, None, _uses(block.terminator), op.results)
        for region in regions
        for block in region.blocks
        if block.terminator.name == "scf.yield"
    ]


def of_if(op: Operation, prune: bool = True) -> list[Edge]:
    known = integer_of(op.operands[0]) if prune else None
    return _through(op, op.regions if known is None else [op.regions[not known]])


def of_index_switch(op: Operation, prune: bool = True) -> list[Edge]:
    known, cases = integer_of(op.operands[0]) if prune else None, op.integers("cases")
    return _through(op, op.regions if known is None else [op.regions[cases.index(known) + 1 if known in cases else 0]])


def of_execute_region(op: Operation, prune: bool = True) -> list[Edge]:
    return _through(op, op.regions)


def _trips(op: Operation) -> int | None:
    lower, upper, step = map(integer_of, op.operands[:3])
    if op.operands[0] is op.operands[1]:
        return 0
    if lower is None or upper is None or step is None or step <= 0:
        return None
    return None if "unsignedCmp" in op.attributes and min(lower, upper) < 0 else max(0, -((lower - upper) // step))


def of_for(op: Operation, prune: bool = True) -> list[Edge]:
    body, inits, yielded, carried = op.regions[0], _uses(op, 3), _uses(op.body.terminator), op.body.arguments[1:]
    trips = _trips(op) if prune else None
    skip, enter = Edge(None, None, inits, op.results), Edge(None, body, inits, carried)
    again, leave = Edge(body, body, yielded, carried), Edge(body, None, yielded, op.results)
    if trips is None:
        return [enter, skip, again, leave]
    return [skip] if trips == 0 else [enter, leave] if trips == 1 else [enter, again, leave]


def of_while(op: Operation, prune: bool = True) -> list[Edge]:
    before, after = op.regions
    condition, body = op.body.terminator, after.blocks[0]
    edges = [Edge(None, before, _uses(op), op.body.arguments), Edge(before, None, _uses(condition, 1), op.results)]
    if prune and integer_of(condition.operands[0]) == 0:
        return edges
    onward = Edge(before, after, _uses(condition, 1), body.arguments)
    return [*edges, onward, Edge(after, before, _uses(body.terminator), op.body.arguments)]


def of_parallel_loop(op: Operation, prune: bool = True) -> list[Edge]:
    """No value flows whole along an edge: the results are put together from every iteration's parts."""
    body = op.regions[0]
    return [Edge(source, target, (), ()) for source in (None, body) for target in (body, None)]
