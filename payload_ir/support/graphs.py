"""Directed graphs."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from typing import TypeVar

from payload_ir.support.trampoline import Task, run

Node = TypeVar("Node", bound=Hashable)


def components(needs: Mapping[Node, Iterable[Node]]) -> list[list[Node]]:
    """Groups of nodes that need each other in a cycle, each after those that it needs (Tarjan)."""
    found: list[list[Node]] = []
    depth_of: dict[Node, int] = {}
    stack: list[Node] = []

    def visit(node: Node) -> Task[int]:
        lowest = depth = depth_of[node] = len(stack)
        stack.append(node)
        for needed in needs[node]:
            lowest = min(lowest, depth_of[needed] if needed in depth_of else (yield visit(needed)))
        if lowest == depth:
            found.append(stack[depth:])
            depth_of.update(dict.fromkeys(stack[depth:], len(needs)))
            del stack[depth:]
        return lowest

    for node in needs:
        if node not in depth_of:
            run(visit(node))
    return found
