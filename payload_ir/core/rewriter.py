"""The one way to change IR: every edit is told to listeners and can be undone."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial

from payload_ir.core.attributes import Attribute, DenseArrayAttr
from payload_ir.core.clone import clone
from payload_ir.core.definition import DEFINITIONS, OpDefinition
from payload_ir.core.ir import SEGMENT_SIZES, Block, Operation, Region, Use, Value
from payload_ir.core.types import I32, Type
from payload_ir.support.errors import UNKNOWN, Location

Operands = Sequence[Value] | Mapping[str, Value | Sequence[Value]]
"""In order, or by group name; groups left out are empty."""


class Listener:
    """Hears of edits. A listener with state of its own restores it through `Rewriter.on_undo`."""

    def inserted(self, op: Operation) -> None:
        """`op`, with all inside it, was created, cloned or moved."""

    def modified(self, op: Operation) -> None:
        """Its operands, attributes, types or blocks changed."""

    def released(self, value: Value) -> None:
        """An op that stays no longer uses `value`."""

    def erasing(self, op: Operation) -> None:
        """`op` is about to go. Called for each op inside an erased one too."""

    def succeeded(self, op: Operation, successors: Sequence[Operation]) -> None:
        """Whoever held `op` should now hold `successors`, which may include it."""


class Rewriter:
    """New ops go at the insertion point, and take the location of the op that it was set by."""

    def __init__(self) -> None:
        self.listeners: list[Listener] = []
        self.edits = 0
        """Grows with each edit, so that a caller can tell whether anything changed."""
        self.location: Location = UNKNOWN
        self._block: Block | None = None
        self._before: Operation | None = None
        self._undo: list[Callable[[], object]] | None = None

    # Transactions and listeners

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Undo every edit made inside if an exception leaves. Transactions nest."""
        outer = self._undo
        log = self._undo = [] if outer is None else outer
        mark, edits = len(log), self.edits
        try:
            yield
        except BaseException:
            while len(log) > mark:
                log.pop()()
            self.edits = edits
            raise
        finally:
            self._undo = outer

    def on_undo(self, action: Callable[[], object]) -> None:
        if self._undo is not None:
            self._undo.append(action)

    @contextmanager
    def listening(self, listener: Listener) -> Iterator[None]:
        self.listeners.append(listener)
        try:
            yield
        finally:
            self.listeners.remove(listener)

    def succeed(self, op: Operation, successors: Sequence[Operation]) -> None:
        """Move the handles of `op` to `successors`. List `op` among them to keep it too."""
        for listener in self.listeners:
            listener.succeeded(op, successors)

    def _edited(self, undo: Callable[[], object], modified: Operation | None = None) -> None:
        self.edits += 1
        if self._undo is not None:
            self._undo.append(undo)
        if modified is not None:
            for listener in self.listeners:
                listener.modified(modified)

    # The insertion point. The op that it lies before must stay in place while it is used.

    def before(self, op: Operation) -> AbstractContextManager[None]:
        return _Placed(self, op.block, op, op)

    def after(self, op: Operation) -> AbstractContextManager[None]:
        return _Placed(self, op.block, op.next, op)

    def at_start(self, block: Block) -> AbstractContextManager[None]:
        return _Placed(self, block, block.first, block.op)

    def at_end(self, block: Block) -> AbstractContextManager[None]:
        return _Placed(self, block, None, block.op)

    def after_definition(self, value: Value) -> AbstractContextManager[None]:
        return self.after(value.op) if value.op else self.at_start(value.block)

    @property
    def block(self) -> Block:
        """The block of the insertion point."""
        assert self._block is not None, "there is no insertion point"
        return self._block

    # Ops

    def create(
        self,
        name: str,
        operands: Operands = (),
        result_types: Iterable[Type] = (),
        attributes: Mapping[str, Attribute] | None = None,
        regions: int = 0,
        successors: Iterable[Block] = (),
    ) -> Operation:
        """Insert a new op, with empty regions for `add_block` or `move_blocks` to fill."""
        named = dict(attributes or {})
        if isinstance(operands, Mapping):
            operands, sizes = _flatten(name, operands)
            if sizes:
                named[SEGMENT_SIZES] = sizes
        new_regions = [Region() for _ in range(regions)]
        return self.insert(Operation(name, operands, result_types, named, new_regions, successors, self.location))

    def value(self, name: str, operands: Operands, type: Type, **attributes: Attribute) -> Value:
        """The result of a new op that has just one."""
        return self.create(name, operands, [type], attributes).results[0]

    def insert(self, op: Operation) -> Operation:
        """Insert an op that was just built, and is in no block."""
        assert self._before is None or self._before.block is self._block, "the insertion point was erased or moved"
        self.block.link(op, self._before)
        self._edited(partial(_detach, op))
        for listener in self.listeners:
            listener.inserted(op)
        return op

    def clone(
        self, op: Operation, values: dict[Value, Value] | None = None, ops: dict[Operation, Operation] | None = None
    ) -> Operation:
        """Insert a deep copy: see `core.clone`. Handles do not follow unless `succeed` says so."""
        return self.insert(clone(op, values, ops))

    def move(self, op: Operation) -> None:
        """Move `op` to the insertion point."""
        block, following = op.block, op.next
        assert block is not None
        if op is self._before:
            self._before = following
            return
        _relink(op, self.block, self._before)
        self._edited(partial(_relink, op, block, following))
        for listener in self.listeners:
            listener.inserted(op)

    def erase(self, op: Operation) -> None:
        """Erase an op whose results are unused, with all inside it."""
        assert not any(result.uses for result in op.results), f"{op!r} is still used"
        self._discard(op)

    def _discard(self, op: Operation) -> None:
        block, following = op.block, op.next
        assert block is not None, f"{op!r} was erased already"
        if op is self._before:
            self._before = following
        for listener in self.listeners:
            for inner in op.walk():
                listener.erasing(inner)
        self._edited(partial(_attach, op, block, following))
        _detach(op)

    def replace(self, op: Operation, replacement: Operation | Sequence[Value]) -> None:
        """Give the uses of `op` to other values and erase it. If given an op, its handles go there too."""
        if isinstance(replacement, Operation):
            self.succeed(op, [replacement])
            replacement = replacement.results
        for old, new in zip(op.results, replacement, strict=True):
            self.replace_uses(old, new)
        self.erase(op)

    # Operands, attributes and types

    def replace_uses(self, old: Value, new: Value, where: Callable[[Use], bool] | None = None) -> None:
        if old is not new:
            for use in [use for use in old.uses if where is None or where(use)]:
                self.set_operand(use.op, use.position, new)

    def set_operand(self, op: Operation, position: int, value: Value) -> None:
        old = op.operands[position]
        op.assign_operand(position, value)
        self._edited(partial(op.assign_operand, position, old), op)
        for listener in self.listeners:
            listener.released(old)

    def set_operands(self, op: Operation, operands: Operands) -> None:
        """Replace all operands or, given groups by name, just those groups."""
        if isinstance(operands, Mapping):
            current = {group.name: op.group(group.name) for group in op.definition.operands}
            operands, sizes = _flatten(op.name, {**current, **operands})
            if sizes:
                self.set_attribute(op, SEGMENT_SIZES, sizes)
        old = op.operands
        op.assign_operands(operands)
        self._edited(partial(op.assign_operands, old), op)
        for listener in self.listeners:
            for value in old:
                listener.released(value)

    def set_attribute(self, op: Operation, name: str, attribute: Attribute | None) -> None:
        """Set an attribute, or remove it with None."""
        if op.attributes.get(name) != attribute:
            old = op.attributes
            op.attributes = {key: item for key, item in {**old, name: attribute}.items() if item is not None}
            self._edited(partial(setattr, op, "attributes", old), op)

    def set_definition(self, op: Operation, definition: OpDefinition) -> None:
        """Give an unknown op another record. Its text stays as it is."""
        self.on_undo(partial(setattr, op, "definition", op.definition))
        op.definition = definition

    def set_successors(self, op: Operation, successors: Iterable[Block]) -> None:
        old, op.successors = op.successors, tuple(successors)
        self._edited(partial(setattr, op, "successors", old), op)

    def set_type(self, value: Value, type: Type) -> None:
        old, value.type = value.type, type
        self._edited(partial(setattr, value, "type", old), value.op or value.block.op)
        for listener in self.listeners:
            for user in value.users:
                listener.modified(user)

    def add_result(self, op: Operation, type: Type, position: int | None = None) -> Value:
        """Give an op one more result in place, last by default. The op keeps its handles."""
        return self._add_value(op, type, position)

    def add_argument(self, block: Block, type: Type, position: int | None = None) -> Value:
        return self._add_value(block, type, position)

    def _add_value(self, owner: Operation | Block, type: Type, position: int | None) -> Value:
        values = list(_values(owner))
        value = Value(type, owner, 0)
        values.insert(len(values) if position is None else position, value)
        self._set_values(owner, values)
        return value

    def erase_values(self, values: Sequence[Value]) -> None:
        """Remove unused results of one op, or unused arguments of one block."""
        if values:
            assert not any(value.uses for value in values), "a value is still used"
            gone = set(values)
            self._set_values(values[0].owner, [value for value in _values(values[0].owner) if value not in gone])

    def _set_values(self, owner: Operation | Block, values: Sequence[Value]) -> None:
        old = _values(owner)
        _assign_values(owner, values)
        self._edited(partial(_assign_values, owner, old), owner if isinstance(owner, Operation) else owner.op)

    # Blocks

    def add_block(self, region: Region, argument_types: Iterable[Type] = ()) -> Block:
        block = Block(argument_types)
        region.append(block)
        self._edited(region.blocks.pop, region.op)
        return block

    def move_blocks(self, source: Region, target: Region) -> None:
        """Move all blocks of one region to the end of another."""
        moved = source.blocks
        self._set_blocks(source, [])
        self._set_blocks(target, [*target.blocks, *moved])

    def erase_blocks(self, blocks: Sequence[Block]) -> None:
        """Erase blocks of one region. Nothing outside them may use them or their values."""
        if blocks and (region := blocks[0].region):
            for block in blocks:
                for op in reversed(block):
                    self._discard(op)
            gone = set(blocks)
            self._set_blocks(region, [block for block in region.blocks if block not in gone])

    def _set_blocks(self, region: Region, blocks: Sequence[Block]) -> None:
        old = region.blocks
        region.assign_blocks(blocks)
        self._edited(partial(_restore_blocks, region, old), region.op)

    def inline_block(self, block: Block, arguments: Sequence[Value]) -> tuple[Value, ...]:
        """Move a block's ops to the insertion point. Its terminator is erased, and its operands returned."""
        for argument, value in zip(block.arguments, arguments, strict=True):
            self.replace_uses(argument, value)
        for op in block.without_terminator():
            self.move(op)
        yielded = block.terminator.operands
        self.erase(block.terminator)
        return yielded


class _Placed:
    """An insertion point, for a `with`. As a generator it would take several times as long."""

    __slots__ = ("_outer", "_place", "_rewriter")

    def __init__(self, rewriter: Rewriter, block: Block | None, before: Operation | None, origin: Operation | None):
        self._rewriter, self._place = rewriter, (block, before, origin.location if origin else rewriter.location)

    def __enter__(self) -> None:
        rewriter = self._rewriter
        self._outer = rewriter._block, rewriter._before, rewriter.location
        rewriter._block, rewriter._before, rewriter.location = self._place

    def __exit__(self, *_: object) -> None:
        self._rewriter._block, self._rewriter._before, self._rewriter.location = self._outer


def is_erased(op: Operation, root: Operation) -> bool:
    """Whether `op` is no longer `root` or inside it."""
    return op is not root and not root.contains(op)


def _flatten(name: str, groups: Mapping[str, Value | Sequence[Value]]) -> tuple[list[Value], DenseArrayAttr | None]:
    definition = DEFINITIONS[name]
    assert groups.keys() <= {group.name for group in definition.operands}, f"{name} lacks one of {list(groups)}"
    runs = [groups.get(group.name, ()) for group in definition.operands]
    lists = [[run] if isinstance(run, Value) else run for run in runs]
    sizes = DenseArrayAttr(tuple(map(len, lists)), I32) if definition.segmented else None
    return [value for run in lists for value in run], sizes


def _values(owner: Operation | Block) -> tuple[Value, ...]:
    return owner.results if isinstance(owner, Operation) else owner.arguments


def _assign_values(owner: Operation | Block, values: Sequence[Value]) -> None:
    if isinstance(owner, Operation):
        owner.results = tuple(values)
    else:
        owner.arguments = tuple(values)
    for position, value in enumerate(values):
        value.position = position


def _restore_blocks(region: Region, blocks: list[Block]) -> None:
    region.assign_blocks(blocks)
    region.blocks = blocks  # the very list, which an earlier `add_block` pops on undo


def _relink(op: Operation, block: Block, before: Operation | None) -> None:
    assert op.block is not None
    op.block.unlink(op)
    block.link(op, before)


def _detach(op: Operation) -> None:
    assert op.block is not None
    op.block.unlink(op)
    for inner in op.walk():
        inner.drop_uses()


def _attach(op: Operation, block: Block, before: Operation | None) -> None:
    block.link(op, before)
    for inner in op.walk():
        inner.add_uses()
