"""SSA values, ops, blocks and regions.

Methods that change them are for the Rewriter, and for the parser and `clone`, which build what nobody sees yet.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import NamedTuple, TypeVar

from payload_ir.core.attributes import Attribute, integers_of
from payload_ir.core.definition import DEFINITIONS, UNKNOWN_OP, Group, OpDefinition, Trait
from payload_ir.core.text import Printable
from payload_ir.core.types import ShapedType, Type
from payload_ir.support.errors import UNKNOWN, Location

A = TypeVar("A", bound=Attribute)
SEGMENT_SIZES = "operandSegmentSizes"
_ORDER_GAP = 1 << 20


class Use(NamedTuple):
    """Operand number `position` of `op`."""

    op: Operation
    position: int

    @property
    def value(self) -> Value:
        return self.op.operands[self.position]


class Value:
    """Result number `position` of an op, or that argument of a block."""

    __slots__ = ("name", "op", "owner", "position", "type", "uses")

    def __init__(self, type: Type, owner: Operation | Block, position: int, name: str | None = None) -> None:
        self.type = type
        self.owner = owner
        self.op = owner if isinstance(owner, Operation) else None
        """The op that defines this value; None for a block argument."""
        self.position = position
        self.name = name  # a hint for the printer
        self.uses: dict[Use, None] = {}  # an ordered set

    @property
    def block(self) -> Block:
        block = self.owner.block if isinstance(self.owner, Operation) else self.owner
        assert block is not None, "the value's op is in no block"
        return block

    @property
    def shaped(self) -> ShapedType:
        """The type, known to be a ranked tensor, memref or vector."""
        assert isinstance(self.type, ShapedType), self.type
        return self.type

    @property
    def users(self) -> list[Operation]:
        return [*{op: None for op, _ in self.uses}]

    def defined_by(self, *names: str) -> Operation | None:
        """The defining op, if it has one of these names."""
        return self.op if self.op is not None and self.op.name in names else None

    def __repr__(self) -> str:
        return f"<%{self.name or f'{id(self) % 0xFFFF:x}'}: {self.type}>"


class Operation(Printable):
    """`attributes` holds a known op's properties too. Only an unknown op keeps `properties` apart."""

    __slots__ = (
        "attributes", "block", "definition", "location", "name", "next", "operands", "order", "previous",
        "properties", "regions", "results", "successors",
    )  # fmt: skip

    def __init__(
        self,
        name: str,
        operands: Iterable[Value] = (),
        result_types: Iterable[Type] = (),
        attributes: dict[str, Attribute] | None = None,
        regions: Iterable[Region] = (),
        successors: Iterable[Block] = (),
        location: Location = UNKNOWN,
        properties: Attribute | None = None,
    ) -> None:
        self.name = name
        self.definition: OpDefinition = DEFINITIONS.get(name, UNKNOWN_OP)
        self.operands = tuple(operands)
        self.results = tuple([Value(type, self, i) for i, type in enumerate(result_types)])
        self.attributes = {} if attributes is None else attributes
        self.properties = properties
        self.regions = tuple(regions)
        self.successors = tuple(successors)
        self.location = location
        self.block: Block | None = None
        self.previous: Operation | None = None
        self.next: Operation | None = None
        self.order = 0
        for region in self.regions:
            region.op = self
        self.add_uses()

    @property
    def result(self) -> Value:
        (result,) = self.results
        return result

    @property
    def body(self) -> Block:
        """The entry block of the first region."""
        return self.regions[0].blocks[0]

    @property
    def parent(self) -> Operation | None:
        region = self.block.region if self.block else None
        return region.op if region else None

    def ancestors(self) -> Iterator[Operation]:
        """The ops around this one, innermost first."""
        op = self.parent
        while op is not None:
            yield op
            op = op.parent

    def contains(self, other: Operation | Value) -> bool:
        """Whether an op, or a value's definition, is inside this op's regions."""
        op = other.block.op if isinstance(other, Value) else other.parent
        while op is not None and op is not self:
            op = op.parent
        return op is self

    def ancestor_in(self, block: Block) -> Operation | None:
        """This op or the one around it that lies directly in `block`."""
        op: Operation | None = self
        while op is not None and op.block is not block:
            op = op.parent
        return op

    def is_before(self, other: Operation) -> bool:
        """For two ops of one block, in constant time."""
        assert self.block is other.block
        return self.order < other.order

    def has(self, trait: Trait) -> bool:
        return trait in self.definition.traits

    def find(self, name: str, kind: type[A]) -> A | None:
        """The attribute, or else its declared default, if it is of that kind."""
        found = self.attributes.get(name)
        if found is None:
            found = self.definition.defaults.get(name)
        return found if isinstance(found, kind) else None

    def attribute(self, name: str, kind: type[A]) -> A:
        found = self.find(name, kind)
        assert found is not None, f"{self.name} has no {kind.__name__} `{name}`"
        return found

    def integers(self, name: str) -> tuple[int, ...]:
        """A list of integers in any spelling; empty if it is absent."""
        found = self.attributes.get(name) or self.definition.defaults.get(name)
        return () if found is None else integers_of(found)

    def group_range(self, name: str) -> range:
        """The positions of a named operand group."""
        definition = self.definition
        sizes = integers_of(self.attributes[SEGMENT_SIZES]) if definition.segmented else len(self.operands)
        return operand_ranges(definition, sizes)[name]

    def group(self, name: str) -> tuple[Value, ...]:
        if (position := self.definition.positions.get(name)) is not None:
            return self.operands[position : position + 1]
        positions = self.group_range(name)
        return self.operands[positions.start : positions.stop]

    def operand(self, name: str) -> Value:
        position = self.definition.positions.get(name)
        if position is None:
            (position,) = self.group_range(name)
        return self.operands[position]

    @property
    def destinations(self) -> tuple[Value, ...]:
        """The operands that the op updates, if it is in destination-passing style."""
        return self.group(self.definition.destinations) if self.definition.destinations else ()

    def walk(self) -> Iterator[Operation]:
        """This op and all inside it, in pre-order. Take a list of it to rewrite as you go."""
        pending = [self]
        while pending:
            op = pending.pop()
            yield op
            if not op.regions:
                continue
            for region in op.regions[::-1]:
                for block in region.blocks[::-1]:
                    inner = block.last
                    while inner is not None:
                        pending.append(inner)
                        inner = inner.previous

    def form(self) -> Hashable:
        """Equal for ops of one name, shape, types and attributes, while they are unchanged. Most ops share theirs."""
        types = [id(value.type) for value in self.operands + self.results]
        counts = len(self.operands), len(self.regions), len(self.successors)
        return (self.name, counts, *types, *self.attributes, *map(id, self.attributes.values()))

    def walk_post_order(self) -> list[Operation]:
        """Inner ops before the op around them, and otherwise in program order."""
        found, pending = [], [self]
        while pending:
            op = pending.pop()
            found.append(op)
            for region in op.regions:
                for block in region.blocks:
                    pending.extend(block)
        return found[::-1]

    def captured(self) -> list[Value]:
        """Values from outside that this op's regions use."""
        inside = list(self.walk())[1:]
        blocks = {op.block for op in inside}
        return list(dict.fromkeys(v for op in inside for v in op.operands if v.block not in blocks))

    def add_uses(self) -> None:
        for position, value in enumerate(self.operands):
            value.uses[tuple.__new__(Use, (self, position))] = None  # as `Use(...)`, less a call in Python

    def drop_uses(self) -> None:
        for position, value in enumerate(self.operands):
            del value.uses[tuple.__new__(Use, (self, position))]

    def assign_operand(self, position: int, value: Value) -> None:
        use = Use(self, position)
        del self.operands[position].uses[use]
        self.operands = (*self.operands[:position], value, *self.operands[position + 1 :])
        value.uses[use] = None

    def assign_operands(self, operands: Iterable[Value]) -> None:
        self.drop_uses()
        self.operands = tuple(operands)
        self.add_uses()

    def __repr__(self) -> str:
        return f"<{self.name} at {self.location}>"


def group_sizes(groups: Sequence[Group], total: int) -> list[int]:
    """How `total` values fall into groups; those of varying size share the rest equally."""
    varying = sum(group.arity != "1" for group in groups)
    each = (total - len(groups) + varying) // varying if varying else 0
    return [1 if group.arity == "1" else each for group in groups]


def _ranges(groups: Sequence[Group], sizes: int | Sequence[int]) -> Mapping[str, range]:
    ends = accumulate(group_sizes(groups, sizes) if isinstance(sizes, int) else sizes, initial=0)
    return {group.name: range(*pair) for group, pair in zip(groups, pairwise(ends), strict=True)}


@lru_cache(maxsize=4096)
def operand_ranges(definition: OpDefinition, sizes: int | tuple[int, ...]) -> Mapping[str, range]:
    """Where each group lies, given their sizes or their total."""
    return _ranges(definition.operands, sizes)


@lru_cache(maxsize=4096)
def result_ranges(definition: OpDefinition, total: int) -> Mapping[str, range]:
    return _ranges(definition.results, total)


class Block:
    """Arguments and a linked list of ops."""

    __slots__ = ("arguments", "first", "last", "region", "symbols")

    def __init__(self, argument_types: Iterable[Type] = ()) -> None:
        self.arguments = tuple([Value(type, self, i) for i, type in enumerate(argument_types)])
        self.first: Operation | None = None
        self.last: Operation | None = None
        self.region: Region | None = None
        self.symbols: dict[str, Operation] | None = None  # a cache, for `core.symbols`

    @property
    def op(self) -> Operation | None:
        """The op that holds this block."""
        return self.region.op if self.region else None

    @property
    def terminator(self) -> Operation:
        assert self.last is not None, "the block is empty"
        return self.last

    def __iter__(self) -> Iterator[Operation]:
        """The op just yielded may be erased or moved; take a list to do more."""
        op = self.first
        while op is not None:
            following = op.next
            yield op
            op = following

    def __reversed__(self) -> Iterator[Operation]:
        op = self.last
        while op is not None:
            preceding = op.previous
            yield op
            op = preceding

    def without_terminator(self) -> list[Operation]:
        return list(self)[:-1]

    def link(self, op: Operation, before: Operation | None = None) -> None:
        """Put a detached op before another, or at the end."""
        previous = self.last if before is None else before.previous
        op.block, op.previous, op.next = self, previous, before
        if previous is None:
            self.first = op
        else:
            previous.next = op
        if before is None:
            self.last = op
            op.order = previous.order + _ORDER_GAP if previous else 0
        else:
            before.previous = op
            _number(op, previous.order if previous else before.order - 2 * _ORDER_GAP)

    def unlink(self, op: Operation) -> None:
        if op.previous is None:
            self.first = op.next
        else:
            op.previous.next = op.next
        if op.next is None:
            self.last = op.previous
        else:
            op.next.previous = op.previous
        op.block = op.previous = op.next = None


def _number(op: Operation, floor: int) -> None:
    """Give `op` an order above `floor`, spreading out just enough followers to keep insertion cheap."""
    crowded, ceiling = [op], op.next
    while ceiling is not None and ceiling.order - floor <= len(crowded) ** 2:
        crowded.append(ceiling)
        ceiling = ceiling.next
    gap = _ORDER_GAP if ceiling is None else (ceiling.order - floor) // (len(crowded) + 1)
    for rank, moved in enumerate(crowded, 1):
        moved.order = floor + rank * gap


class Region:
    __slots__ = ("blocks", "op")

    def __init__(self, blocks: Iterable[Block] = ()) -> None:
        self.op: Operation | None = None
        self.blocks: list[Block] = []
        self.assign_blocks(blocks)

    def assign_blocks(self, blocks: Iterable[Block]) -> None:
        self.blocks = list(blocks)
        for block in self.blocks:
            block.region = self

    def append(self, block: Block) -> None:
        self.blocks.append(block)
        block.region = self
