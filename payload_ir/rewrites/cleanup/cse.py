"""Common subexpression elimination, scoped by dominance.

One walk keeps the ops that are certain to have run, and the writes to each piece of memory. Both are rolled
back on leaving a region or a branch of the dominator tree.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple

from payload_ir.analysis.aliasing import Aliasing
from payload_ir.analysis.control_flow import edges_of
from payload_ir.analysis.effects import effects_of, is_pinned
from payload_ir.analysis.equivalence import fingerprint, outline
from payload_ir.analysis.places import boxes_are_apart
from payload_ir.core.definition import EffectKind
from payload_ir.core.dominance import immediate_dominators
from payload_ir.core.ir import Block, Operation, Region, Value
from payload_ir.core.memory import Access
from payload_ir.core.rewriter import Rewriter
from payload_ir.interfaces.accesses import access_of
from payload_ir.interfaces.loops import is_loop
from payload_ir.interfaces.structured import is_structured
from payload_ir.interfaces.subsets import box_reached
from payload_ir.rewrites.cleanup.constant_pool import may_be_isolated
from payload_ir.rewrites.cleanup.dce import dce
from payload_ir.rewrites.driver import has_fixed_body
from payload_ir.support import trampoline
from payload_ir.support.trampoline import Task

_LOOK_BACK = 32  # stores to other elements of its buffer that a load is seen past


def cse(rewriter: Rewriter, root: Operation) -> None:
    """Replace each op inside `root` by an equal earlier one, and each load by what was stored. Erase dead ops."""
    dce(rewriter, root)
    merger, edits = _Merger(rewriter), rewriter.edits
    trampoline.run(merger.inside(root, root, merger.aliasing.keys_written(effects_of(root))))
    if rewriter.edits != edits:
        dce(rewriter, root)


class _Write(NamedTuple):
    time: int
    store: Access | None  # None if it may be anywhere in that memory
    previous: _Write | None


class _Merger:
    def __init__(self, rewriter: Rewriter) -> None:
        self.rewriter = rewriter
        self.aliasing = Aliasing()
        self.clock = itertools.count(1)
        self.first: dict[Hashable, tuple[Operation, int]] = {}
        """By outline, for ops with regions. A fingerprint costs more, so it is taken only once two outlines agree."""
        self.known: dict[Hashable, tuple[Operation, int]] = {}
        self.held: dict[Hashable, tuple[Value, int]] = {}
        """What a part of a buffer was last seen to hold, and when."""
        self.writes: dict[Hashable, _Write] = {}
        self.journal: list[tuple[dict[Hashable, Any], Hashable, object]] = []
        self.fingerprints: dict[Operation, Hashable] = {}

    def _set(self, table: dict[Hashable, Any], key: Hashable, value: object) -> None:
        self.journal.append((table, key, table.get(key)))
        table[key] = value

    def _roll_back(self, mark: int) -> None:
        while len(self.journal) > mark:
            table, key, value = self.journal.pop()
            if value is None:
                del table[key]
            else:
                table[key] = value

    def _write(self, keys: Iterable[Hashable], store: Access | None = None) -> None:
        for key in keys:
            self._set(self.writes, key, _Write(next(self.clock), store, self.writes.get(key)))

    def _is_unchanged(self, read: Iterable[Hashable], since: int, load: Access | None = None) -> bool:
        for key in read:
            write, count = self.writes.get(key), 0
            while write is not None and write.time > since:
                if load is None or write.store is None or count == _LOOK_BACK or not self._misses(write.store, load):
                    return False
                write, count = write.previous, count + 1
        return True

    def _misses(self, store: Access, load: Access) -> bool:
        buffer = load.array.value
        is_apart = store.array.value is buffer and boxes_are_apart(box_reached(store), box_reached(load))
        return is_apart and not self.aliasing.may_repeat(buffer)

    def inside(self, op: Operation, scope: Operation, written: set[Hashable]) -> Task[None]:
        if has_fixed_body(op):
            return
        if not _runs_one_region_once(op):
            self._write(written)  # an earlier trip may have written it
        for region in op.regions:
            if region.blocks:
                yield self._tree(region.blocks[0], _Graph(region, self.aliasing), op if _starts_afresh(op) else scope)

    def _tree(self, block: Block, graph: _Graph, scope: Operation) -> Task[None]:
        """A block, and then those that it dominates."""
        mark = len(self.journal)
        self._write(graph.written_on_the_way_to(block))
        for op in block:
            effects = effects_of(op)
            written = self.aliasing.keys_written(effects) if effects != [] else set()
            if op.regions:
                yield self.inside(op, scope, written)
            access = access_of(op) if effects else None
            if access is not None and not (access.is_clipped or access.is_masked):
                self._access(access, scope, written)
            elif effects is None or (effects and any(effect.kind is not EffectKind.READ for effect in effects)):
                self._write(written)
            elif op.results and not is_pinned(op):
                self._merge(op, scope, {key for effect in effects for key in self.aliasing.keys_read(effect.buffer)})
        for child in graph.children.get(block, ()):
            yield self._tree(child, graph, scope)
        self._roll_back(mark)

    def _access(self, access: Access, scope: Operation, written: set[Hashable]) -> None:
        op, buffer = access.op, access.array.value
        key = scope, buffer, access.dims, access.value.type, *access.subscripts
        if access.stored is not None:
            self._write(written, access)
            if not access.dims or math.prod(access.sizes) == 1 or not self.aliasing.may_repeat(buffer):
                self._set(self.held, key, (access.stored.value, next(self.clock)))
        elif (held := self.held.get(key)) and self._is_unchanged(self.aliasing.keys_read(buffer), held[1], access):
            self.rewriter.succeed(op, [held[0].op] if held[0].op else [])
            self.rewriter.replace(op, [held[0]])
        else:
            self._set(self.held, key, (op.result, next(self.clock)))

    def _merge(self, op: Operation, scope: Operation, read: set[Hashable]) -> None:
        key: Hashable = scope, outline(op)
        first = self.first.get(key)
        if op.regions and first is None:
            self._set(self.first, key, (op, next(self.clock)))
            return
        if first is not None:
            key = key, self._fingerprint(op)
            first = first if self._fingerprint(first[0]) == self._fingerprint(op) else None
        earlier, time = self.known.get(key) or first or (None, 0)
        if earlier is not None and self._is_unchanged(read, time):
            self.rewriter.replace(op, earlier)
        else:
            self._set(self.known, key, (op, next(self.clock)))

    def _fingerprint(self, op: Operation) -> Hashable:
        if op not in self.fingerprints:
            self.fingerprints[op] = fingerprint(op)
        return self.fingerprints[op]


def _starts_afresh(op: Operation) -> bool:
    """Whether no op inside may give way to one outside. `linalg.index` counts for the nearest structured op."""
    return may_be_isolated(op) or (is_structured(op) and any(map(is_structured, op.ancestors())))


def _runs_one_region_once(op: Operation) -> bool:
    edges = () if is_loop(op) else edges_of(op)
    return bool(edges) and all(edge.source is None or edge.target is None for edge in edges)


class _Graph:
    """The blocks of a region."""

    def __init__(self, region: Region, aliasing: Aliasing) -> None:
        self.aliasing = aliasing
        self.dominator = immediate_dominators(region) if len(region.blocks) > 1 else {}
        self.children: dict[Block, list[Block]] = {}
        for block, parent in self.dominator.items():
            self.children.setdefault(parent, []).append(block)
        self.predecessors: dict[Block, list[Block]] = {}
        for block in region.blocks:
            for successor in block.last.successors if block.last else ():
                self.predecessors.setdefault(successor, []).append(block)
        self._written: dict[Block, set[Hashable]] = {}

    def written_on_the_way_to(self, block: Block) -> set[Hashable]:
        """What may be written between the end of the block's dominator and its start."""
        keys: set[Hashable] = set()
        seen, pending = {self.dominator.get(block)}, [block]
        while pending:
            for earlier in self.predecessors.get(pending.pop(), ()):
                if earlier not in seen:
                    seen.add(earlier)
                    pending.append(earlier)
                    if earlier not in self._written:
                        self._written[earlier] = {
                            k for op in earlier for k in self.aliasing.keys_written(effects_of(op))
                        }
                    keys |= self._written[earlier]
        return keys
