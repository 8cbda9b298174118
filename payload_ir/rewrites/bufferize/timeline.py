"""One function's ops in an order that they can run in, each with its time."""

from __future__ import annotations

import enum
from collections.abc import Iterator, Sequence

from payload_ir.analysis.control_flow import is_repetitive
from payload_ir.core.definition import Edge, Trait
from payload_ir.core.dominance import reverse_post_order
from payload_ir.core.ir import Block, Operation, Use, Value
from payload_ir.interfaces.loops import Loop, is_loop


class Moment(enum.Enum):
    ENTER = enum.auto()
    BLOCK = enum.auto()
    LEAVE = enum.auto()  # only for ops with regions


class Timeline:
    """A value is defined before it is used, and an op's span encloses all inside it. Nested functions are left out."""

    def __init__(self, unit: Operation) -> None:
        self.unit = unit
        self.events: list[tuple[Moment, Operation, Block]] = []
        """What happens, to which op, and the block that starts or that holds the op. The position is the time."""
        self.start: dict[Operation, int] = {}
        self.end: dict[Operation, int] = {}
        self.loops: dict[Block, tuple[Operation, ...]] = {}
        """The ops around a block that may run it more than once, outermost first."""
        self.fence: dict[Block, int] = {}
        """A block may write only into buffers claimed since this time: others may be shared with parallel
        iterations, or be needed along branches that times do not describe."""
        pending = _blocks(unit)
        while pending:
            event = moment, op, block = pending.pop()
            time = len(self.events)
            self.events.append(event)
            if moment is Moment.BLOCK:
                self._open(op, block, time)
                pending.extend((Moment.ENTER, inner, block) for inner in reversed(block))
            elif moment is Moment.LEAVE:
                self.end[op] = time
            else:
                self.start[op] = time
                if op.regions and not op.has(Trait.ISOLATED):
                    pending += [(Moment.LEAVE, op, block), *_blocks(op)]

    def _open(self, op: Operation, block: Block, time: int) -> None:
        assert block.region is not None
        outer = op.block if op is not self.unit else None
        loops, fence = (self.loops[outer], self.fence[outer]) if outer else ((), -1)
        if outer and not op.has(Trait.WRAPPER):
            unordered = op.definition.flow is None or (is_loop(op) and Loop(op).is_parallel)
            loops = (*loops, op) if unordered or is_repetitive(block.region) else loops
            fence = time if unordered else fence
        self.loops[block] = loops
        self.fence[block] = fence if block is block.region.blocks[0] else time

    def ops(self) -> Iterator[Operation]:
        return iter(self.start)


def _blocks(op: Operation) -> list[tuple[Moment, Operation, Block]]:
    """The events that start an op's blocks, last first."""
    events = []
    for region in op.regions:
        blocks = region.blocks
        if len(blocks) > 1:
            blocks = list(dict.fromkeys([*reverse_post_order(region), *blocks]))
        events += [(Moment.BLOCK, op, block) for block in blocks]
    return events[::-1]


def anchor(op: Operation) -> Operation:
    """The op before which code that prepares for `op` can go."""
    parent = op.parent
    return parent if parent is not None and parent.has(Trait.WRAPPER) else op


def all_edges(op: Operation) -> Sequence[Edge]:
    """With those that constants rule out, since types must agree along them too."""
    return op.definition.flow(op, prune=False) if op.definition.flow else ()


def is_branching(op: Operation) -> bool:
    """Whether the op runs one of its regions once, and gives what that yields."""
    edges = all_edges(op)
    once = all(edge.target is None or (edge.source is None and not edge.operands) for edge in edges)
    return op.name == "vector.mask" or (bool(edges) and once)


def handovers(op: Operation) -> list[tuple[Use, Value]]:
    """Each operand that a branch, or an op's region edges, pass on, with a value that receives it."""
    if op.name == "vector.mask":
        return [(Use(op.body.terminator, result.position), result) for result in op.results]
    passed = op.definition.successor_operands
    if passed is not None:
        edges = [(passed(op, number), block.arguments) for number, block in enumerate(op.successors)]
    else:
        edges = [(edge.operands, tuple(edge.inputs)) for edge in all_edges(op)]
    return [pair for operands, inputs in edges for pair in zip(operands, inputs, strict=True)]
