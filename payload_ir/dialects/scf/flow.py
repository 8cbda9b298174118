"""The edges that control takes through each `scf` op but the counted loops.

With `prune`, those that constants rule out are left out.
"""

from __future__ import annotations

from collections.abc import Sequence

from payload_ir.core.definition import Edge
from payload_ir.core.ir import Operation, Region, Use
from payload_ir.symbolic.constants import integer_of


def _uses(op: Operation, start: int = 0) -> list[Use]:
    return [Use(op, position) for position in range(start, len(op.operands))]


def through(op: Operation, regions: Sequence[Region], terminator: str = "scf.yield") -> list[Edge]:
    """Exactly one of the regions runs, once. An empty one goes straight on."""
    edges = [
        Edge(None, region if region.blocks else None, (), () if region.blocks else op.results) for region in regions
    ]
    return edges + [
        Edge(region, None, _uses(block.terminator), op.results)
        for region in regions
        for block in region.blocks
        if block.terminator.name == terminator
    ]


def of_if(op: Operation, prune: bool = True) -> list[Edge]:
    known = integer_of(op.operand("condition")) if prune else None
    return through(op, op.regions if known is None else [op.regions[not known]])


def of_index_switch(op: Operation, prune: bool = True) -> list[Edge]:
    known, cases = integer_of(op.operand("arg")) if prune else None, op.integers("cases")
    return through(op, op.regions if known is None else [op.regions[cases.index(known) + 1 if known in cases else 0]])


def of_execute_region(op: Operation, prune: bool = True) -> list[Edge]:
    return through(op, op.regions)


def of_while(op: Operation, prune: bool = True) -> list[Edge]:
    before, after = op.regions
    condition, body = op.body.terminator, after.blocks[0]
    edges = [Edge(None, before, _uses(op), op.body.arguments), Edge(before, None, _uses(condition, 1), op.results)]
    if prune and integer_of(condition.operand("condition")) == 0:
        return edges
    onward = Edge(before, after, _uses(condition, 1), body.arguments)
    return [*edges, onward, Edge(after, before, _uses(body.terminator), op.body.arguments)]
