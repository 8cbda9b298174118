"""Completing and verifying the regions of loops and branches, here and in the affine dialect."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from payload_ir.core.ir import Operation, Region, Value
from payload_ir.core.types import Type
from payload_ir.dialects.declare import require, terminate


def types_of(values: Sequence[Value]) -> list[Type]:
    return [value.type for value in values]


def ending(name: str) -> Callable[[Operation], None]:
    """A `finish` for an op whose text may leave out that terminator."""

    def finish(op: Operation) -> None:
        for region in op.regions:
            if region.blocks or region is op.regions[0]:
                terminate(region, name, op)

    return finish


def ends_with(op: Operation, region: Region, name: str, arguments: Sequence[Type] | None = ()) -> None:
    require(op, region.blocks and region.blocks[0].terminator.name == name, f"needs a region that ends with `{name}`")
    given = types_of(region.blocks[0].arguments)
    require(op, arguments is None or given == list(arguments), "has block arguments of the wrong number or type")


def inside(*parents: str) -> Callable[[Operation], None]:
    return lambda op: require(
        op, op.parent and op.parent.name in parents, f"must be directly inside `{'` or `'.join(parents)}`"
    )


def verify_serial_loop(op: Operation, counter: Type, inits: Sequence[Value], terminator: str) -> None:
    require(op, types_of(inits) == types_of(op.results), "needs a result of the same type for each carried value")
    ends_with(op, op.regions[0], terminator, [counter, *types_of(inits)])


def verify_branches(op: Operation, terminator: str) -> None:
    then, otherwise = op.regions
    for region in op.regions if op.results or otherwise.blocks else [then]:
        ends_with(op, region, terminator)
