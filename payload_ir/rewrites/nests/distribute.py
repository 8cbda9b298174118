"""One loop for each group of a loop's statements that must stay together."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from payload_ir.analysis.effects import effects_of
from payload_ir.analysis.failures import can_fail
from payload_ir.builders.loops import build_like, carry_over_marks
from payload_ir.core.definition import Resource
from payload_ir.core.ir import Operation, Value
from payload_ir.core.rewriter import Rewriter
from payload_ir.interfaces.loops import Loop, is_serial_loop
from payload_ir.rewrites.loops.count_in_index import count_in_index
from payload_ir.rewrites.loops.split_loop import serial_loop
from payload_ir.rewrites.nests.perfect import dependences_of, name_of, only_reads
from payload_ir.support.errors import Refusal
from payload_ir.support.graphs import components

if TYPE_CHECKING:
    from payload_ir.analysis.loop_dependences import Dependence

Part = Operation | Value
"""An op of the loop's body, or a value that the loop carries."""


def distribute(rewriter: Rewriter, op: Operation) -> list[Operation]:
    """Returns the loops in the order in which they run. The handles of `op` hold them all."""
    loop = count_in_index(rewriter, serial_loop(op, "distribute"))
    dependences = dependences_of(loop.op)
    body = _Body(loop, [found for found in dependences.all() if found.first.is_in_memory or not found.first.array])
    groups = components(body.needs)
    if len(groups) < 2:
        raise body.refusal()
    copies: dict[Operation, list[Operation]] = {}
    parts = [body.with_sources(group) for group in groups]
    parts[-1] |= body.with_sources(op for op in body.repeatable.difference(*parts) if can_fail(op))  # though unused

    def numbers(statement: Operation) -> list[int]:
        """Of the loops that will run it."""
        return [number for number, each in enumerate(parts) if statement.ancestor_in(loop.body) in each]

    dependences.rely(rewriter, lambda found: all(a <= b for a in numbers(found.source) for b in numbers(found.sink)))
    with rewriter.before(loop.op):
        loops = [_loop_for(rewriter, loop, each, copies) for each in parts]
    for old, new in [*copies.items(), (loop.op, loops)]:
        rewriter.succeed(old, new)
    rewriter.erase(loop.op)
    return loops


def may_end_the_run(op: Operation) -> bool:
    """Such an op may guard any that comes after it."""
    effects = effects_of(op)
    return effects is None or any(effect.on is Resource.RUN for effect in effects)


class _Body:
    """The statements of a loop, and which must run no later than which."""

    def __init__(self, loop: Loop, dependences: Sequence[Dependence]) -> None:
        self.loop, ops = loop, loop.body.without_terminator()
        self.between = [(found, self._part(found.source), self._part(found.sink)) for found in dependences]
        dependent = {part for _, *parts in self.between for part in parts}
        self.repeatable: set[Operation] = set()
        """Ops that give the same wherever they run, so that each loop that needs one has its own copy."""
        for op in ops:
            if only_reads(op) and op not in dependent and self.repeatable.issuperset(self._sources(op)):
                self.repeatable.add(op)
        parts: list[Part] = [*(op for op in ops if op not in self.repeatable), *loop.carried]
        self.needs: dict[Part, list[Part]] = {part: [] for part in parts}
        guard = None
        for part in parts:
            self.needs[part] += [guard] if guard and isinstance(part, Operation) else []
            guard = part if isinstance(part, Operation) and may_end_the_run(part) else guard
            for source in self._sources(part):
                if source in self.needs:
                    self.needs[part].append(source)
                    self.needs[source].append(part)
        for _, source, sink in self.between:
            self.needs[sink].append(source)

    def _part(self, op: Operation) -> Operation:
        part = op.ancestor_in(self.loop.body)
        assert part is not None
        return part

    def _sources(self, part: Part) -> list[Part]:
        """What computes the values that it uses."""
        loop = self.loop
        values = (
            [loop.yielded[loop.carried.index(part)]] if isinstance(part, Value) else [*part.operands, *part.captured()]
        )
        return [value.op or value for value in values if value.block is loop.body and value is not loop.counter]

    def with_sources(self, group: Iterable[Part]) -> set[Part]:
        parts = list(group)
        found = set(parts)
        for part in parts:
            parts += [source for source in dict.fromkeys(self._sources(part)) if source not in found]
            found.update(parts[len(found) :])
        return found

    def refusal(self) -> Refusal:
        name = name_of(self.loop)
        for found, source, sink in self.between:
            if (
                sink.is_before(source)
                and source not in self.with_sources([sink])
                and sink not in self.with_sources([source])
            ):
                remedy = "statements that need each other's results from trip to trip stay in one loop"
                return found.refusal(f"the loop over `%{name}` cannot be distributed", remedy)
        inner = next(filter(is_serial_loop, self.loop.body), None)
        return Refusal(
            f"the loop over `%{name}` has nothing to distribute: its body is one statement",
            self.loop.op.location,
            help=f"`distribute({name_of(Loop(inner))})` first may make several" if inner else "leave this step out",
        )


def _loop_for(rewriter: Rewriter, loop: Loop, parts: set[Part], copies: dict[Operation, list[Operation]]) -> Operation:
    kept = [position for position, carried in enumerate(loop.carried) if carried in parts]
    new = build_like(rewriter, loop, loop.span, [loop.inits[position] for position in kept])
    new.counter.name = loop.counter.name
    carry_over_marks(rewriter, loop.op, new.op)
    values = dict(zip([loop.counter, *(loop.carried[position] for position in kept)], new.body.arguments, strict=True))
    made: dict[Operation, Operation] = {}
    with rewriter.before(new.body.terminator):
        for op in sorted((part for part in parts if isinstance(part, Operation)), key=lambda op: op.order):
            rewriter.clone(op, values, made)
    for old, copy in made.items():
        copies.setdefault(old, []).append(copy)
    new.set_yielded(rewriter, [values.get(loop.yielded[position], loop.yielded[position]) for position in kept])
    for position, result in zip(kept, new.results, strict=True):
        rewriter.replace_uses(loop.results[position], result)
    return new.op
