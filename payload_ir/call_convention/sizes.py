"""The dynamic sizes of a function's arguments that its ops need to be equal."""

from __future__ import annotations

from payload_ir.call_convention.parameters import Agreement, Axis
from payload_ir.core.ir import Operation, Value
from payload_ir.core.types import ShapedType
from payload_ir.interfaces.shapes import size_asked, trace_size
from payload_ir.interfaces.structured import Structured, is_structured


def agreements(function: Operation) -> list[Agreement]:
    """What the structured ops that every call runs demand. The engines check the rest as they go."""
    body = function.body
    if all(argument.type.is_static for argument in body.arguments if isinstance(argument.type, ShapedType)):
        return []
    found: dict[tuple[Axis, Axis | int], Agreement] = {}
    origins: dict[tuple[Value, int], Axis | int | None] = {}
    for op in filter(is_structured, body):
        loops: dict[int, list[Axis | int]] = {}
        sources = [
            (operand, dimension, loop)
            for operand, map in zip(op.operands, Structured(op).maps, strict=True)
            if isinstance(operand.type, ShapedType)
            for dimension, loop in enumerate(map.positions)
            if loop is not None
        ]
        for operand, dimension, loop in sources:
            if (operand, dimension) not in origins:
                origins[operand, dimension] = _origin(function, operand, dimension)
            if (origin := origins[operand, dimension]) is not None:
                loops.setdefault(loop, []).append(origin)
        for result, init in zip(op.results, op.destinations, strict=False):  # so a long chain is traced once
            for dimension in range(init.shaped.rank):
                if (init, dimension) in origins:
                    origins[result, dimension] = origins[init, dimension]
        for sizes in loops.values():
            first = min(sizes, key=lambda size: (1, *size) if isinstance(size, Axis) else (0,))
            for size in sizes:
                if isinstance(size, Axis) and size != first:
                    found.setdefault((size, first), Agreement(size, first, op.name, op.location))
    return list(found.values())


def _origin(function: Operation, value: Value, dimension: int) -> Axis | int | None:
    """A size as a number or an axis of an argument, if it is either."""
    while True:
        found = trace_size(value, dimension)
        if isinstance(found, int):
            return found
        if isinstance(found, tuple):
            return Axis(found[0].position, found[1]) if found[0].owner is function.body else None
        if (asked := size_asked(found)) is None:
            return None
        value, dimension = asked
