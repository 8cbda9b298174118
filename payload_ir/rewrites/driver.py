"""Applies patterns until none matches, revisiting only the ops that an edit may affect.

A pattern is a function of a rewriter, set just before the op, and the op:

    PATTERNS = Patterns()

    @PATTERNS.on("arith.negf")
    def negate_twice(rewriter: Rewriter, op: Operation) -> Replacement:
        inner = op.operands[0].defined_by("arith.negf")
        return inner.operands[0] if inner else None

It returns what replaces the op, or None after editing in place or finding no match. It creates nothing unless it
matches. A replacement of a more or less static type is cast back, and the op's handles go to the op that replaces it.
A subscript or divisor that only the old op would have checked is asserted.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence

from payload_ir.analysis.effects import is_dead
from payload_ir.analysis.failures import can_fail, open_requirements
from payload_ir.core.attributes import Attribute
from payload_ir.core.definition import Trait
from payload_ir.core.ir import Operation, Value
from payload_ir.core.rewriter import Listener, Rewriter
from payload_ir.rewrites.assertions import assert_before
from payload_ir.rewrites.cleanup.constant_pool import ConstantPool, materialize
from payload_ir.rewrites.replacing import replace_with_cast

Replacement = Value | Sequence[Value] | None
Pattern = Callable[[Rewriter, Operation], Replacement]

_SWEEPS = 4  # a pattern may look further than the worklist follows an edit, so go over all ops again
_REWRITES_PER_OP = 100  # ends the run if patterns undo each other; the IR is valid between any two
_OPEN_BODIES = ("linalg.generic", "linalg.map", "linalg.reduce")


class Patterns:
    """Patterns by the name of the op that they start from, in the order that they are tried."""

    def __init__(self) -> None:
        self._by_name: dict[str, list[Pattern]] = {}
        self._by_test: list[tuple[Callable[[Operation], bool], Pattern]] = []
        self._found: dict[str, list[Pattern]] = {}

    @staticmethod
    def joined(parts: Iterable[Patterns]) -> Patterns:
        whole = Patterns()
        for part in parts:
            whole._by_test += part._by_test
            for name, patterns in part._by_name.items():
                whole._by_name.setdefault(name, []).extend(patterns)
        return whole

    def on(self, *kinds: str | Callable[[Operation], bool]) -> Callable[[Pattern], Pattern]:
        """Declare a pattern for ops of these names, or that pass a test of their record such as `is_structured`."""

        def declare(pattern: Pattern) -> Pattern:
            for kind in kinds:
                if isinstance(kind, str):
                    self._by_name.setdefault(kind, []).append(pattern)
                else:
                    self._by_test.append((kind, pattern))
            self._found.clear()
            return pattern

        return declare

    def of(self, op: Operation) -> list[Pattern]:
        if op.name not in self._found:
            general = [pattern for test, pattern in self._by_test if test(op)]
            self._found[op.name] = general + self._by_name.get(op.name, [])
        return self._found[op.name]


def has_fixed_body(op: Operation) -> bool:
    """Whether the ops in its region are part of what it is, as in a named linalg op, and must stay as they are."""
    return op.name == "vector.mask" or (op.definition.indexing is not None and op.name not in _OPEN_BODIES)


def editable_ops(root: Operation) -> Iterator[Operation]:
    """`root` and the ops inside it, in pre-order, but for fixed bodies."""
    pending = [root]
    while pending:
        op = pending.pop()
        yield op
        if op.regions and not has_fixed_body(op):
            for region in reversed(op.regions):
                for block in reversed(region.blocks):
                    pending.extend(reversed(block))


def apply_patterns(rewriter: Rewriter, root: Operation, patterns: Patterns, fold: bool = True) -> None:
    """Rewrite the ops inside `root`. With `fold`, also fold them, erase dead ones, and share constants."""
    driver = _Driver(rewriter, root, patterns, fold)
    with rewriter.listening(driver):
        for _ in range(_SWEEPS):
            if not driver.sweep():
                break


class _Driver(Listener):
    def __init__(self, rewriter: Rewriter, root: Operation, patterns: Patterns, fold: bool) -> None:
        self.rewriter, self.root, self.patterns, self.fold = rewriter, root, patterns, fold
        self.constants = ConstantPool(rewriter)
        self.alive: set[Operation] = set()
        self.waiting: set[Operation] = set()
        self.queue: deque[Operation] = deque()
        self.later: deque[Operation] = deque()
        """Ops with regions cost more to look at, so they are revisited once the rest has settled."""
        self.fresh: set[Operation] = set()

    def sweep(self) -> bool:
        """Visit every op, and those that edits affect. Returns whether any was rewritten."""
        self.queue = deque(editable_ops(self.root))
        self.queue.popleft()
        self.later.clear()
        self.alive, self.waiting = set(self.queue), set(self.queue)
        rewrites, limit = 0, _REWRITES_PER_OP * (len(self.queue) + 10)
        while (self.queue or self.later) and rewrites < limit:
            op = (self.queue or self.later).popleft()
            self.waiting.discard(op)
            if op in self.alive:
                rewrites += self._visit(op)
        return rewrites > 0

    def _visit(self, op: Operation) -> bool:
        rewriter, edits = self.rewriter, self.rewriter.edits
        if self.fold:
            if is_dead(op):
                rewriter.erase(op)
                return True
            if op.has(Trait.CONSTANT):
                self.constants.share(op)
                return False
            if op.definition.fold is not None and self._fold(op, op.definition.fold(op)):
                return True
        if patterns := self.patterns.of(op):
            self.fresh.clear()
            with rewriter.before(op):
                for pattern in patterns:
                    replacement = pattern(rewriter, op)
                    if replacement is not None:
                        self._keep_checks(op)
                        self._replace(op, [replacement] if isinstance(replacement, Value) else replacement)
                    if rewriter.edits != edits:
                        self._push([op])
                        return True
        return False

    def _keep_checks(self, op: Operation) -> None:
        """Of an op that a pattern replaces, unless the new ops make them."""
        requirements = [each for each in open_requirements(op) if each.predicate is not None]
        if requirements and not any(map(open_requirements, self.fresh)):
            assert_before(self.rewriter, op, requirements)

    def _fold(self, op: Operation, folded: Sequence[Value | Attribute] | None) -> bool:
        if folded is None or any(item in op.results for item in folded) or can_fail(op):
            return False
        self.fresh.clear()
        with self.rewriter.before(op):
            values = [
                item if isinstance(item, Value) else materialize(self.rewriter, item, result.type)
                for item, result in zip(folded, op.results, strict=True)
            ]
        self._replace(op, values)
        return True

    def _replace(self, op: Operation, values: Sequence[Value]) -> None:
        owners = dict.fromkeys(value.op for value in values)
        heirs = [owner for owner in owners if owner and (owner in self.fresh or owner.name == op.name)]
        for result, value in zip(op.results, values, strict=True):
            if value.op in self.fresh and value.name is None:
                value.name = result.name
        if heirs or any(result.type != value.type for result, value in zip(op.results, values, strict=True)):
            replace_with_cast(self.rewriter, op, values, heirs or [op])
        else:
            self.rewriter.replace(op, values)

    def _push(self, ops: Iterable[Operation | None]) -> None:
        for op in ops:
            if op is not None and op in self.alive and op not in self.waiting:
                self.waiting.add(op)
                (self.later if op.regions else self.queue).append(op)

    def inserted(self, op: Operation) -> None:
        parent = op.parent
        if op in self.alive:  # it only moved
            self._push([op])
        elif parent is None or not has_fixed_body(parent):
            ops = list(editable_ops(op))
            self.fresh.add(op)
            self.alive.update(ops)
            self._push(ops)

    def modified(self, op: Operation) -> None:
        if op not in self.waiting:
            arguments = op.body.arguments if op.regions and op.regions[0].blocks else ()
            self._push([op, *(use.op for value in (*op.results, *arguments) for use in value.uses)])
        if op.next is None:
            self._push([op.parent])

    def released(self, value: Value) -> None:
        self._push([value.owner if isinstance(value.owner, Operation) else value.owner.op])

    def erasing(self, op: Operation) -> None:
        self.alive.discard(op)
        self._push([op.parent])
        for operand in op.operands:
            self.released(operand)
