"""Keys that are equal for ops that compute the same, up to commutativity and the names inside their regions."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence

from payload_ir.core.definition import Trait
from payload_ir.core.ir import Block, Operation, Value


def outline(op: Operation, numbers: Mapping[Value | Block, int] | None = None) -> Hashable:
    """All of an op but what its regions hold. Values and blocks in `numbers` count by their number."""
    operands = tuple([numbers.get(value, value) for value in op.operands]) if numbers else op.operands
    return (
        op.name,
        frozenset(operands) if len(operands) == 2 and op.has(Trait.COMMUTATIVE) else operands,
        frozenset(op.attributes.items()),
        op.properties,
        tuple([result.type for result in op.results]),
        tuple([numbers.get(block, block) for block in op.successors]) if numbers else op.successors,
        tuple([len(region.blocks) for region in op.regions]),
    )


def fingerprint(op: Operation, inputs: Sequence[Value] = ()) -> Hashable:
    """What an op's regions hold. Two ops are equivalent if both this and their outlines are equal.

    Values from outside that are among `inputs` count by their position there.
    """
    ops = list(op.walk())
    blocks = [block for inner in ops for region in inner.regions for block in region.blocks]
    local: list[Value | Block] = [*inputs, *blocks, *(argument for block in blocks for argument in block.arguments)]
    local += [result for inner in ops[1:] for result in inner.results]
    numbers = {item: number for number, item in enumerate(local)}
    return tuple(
        (tuple(argument.type for argument in block.arguments), *(outline(inner, numbers) for inner in block))
        for block in blocks
    )


def structure(op: Operation, inputs: Sequence[Value]) -> Hashable:
    """Equal for ops that do the same, each to its own `inputs`."""
    return outline(op, {value: number for number, value in enumerate(inputs)}), fingerprint(op, inputs)


def inputs_of(op: Operation) -> list[Value]:
    """The values that an op and its regions take from outside, each once. Equal ops list theirs in the same order."""
    return list(dict.fromkeys([*op.operands, *op.captured()]))


def equalities(items: Sequence[Hashable]) -> tuple[int, ...]:
    """Which of them are equal."""
    numbers: dict[Hashable, int] = {}
    return tuple(numbers.setdefault(item, len(numbers)) for item in items)
