"""Every kind of counted loop behind one face. An op is one if its record has a `loop`."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple

from attrs import field, frozen

from payload_ir.core.definition import Edge
from payload_ir.core.ir import Block, Operation, Use, Value
from payload_ir.core.linear import Linear
from payload_ir.core.looping import Looping
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import INDEX, IndexType, IntegerType
from payload_ir.symbolic.constants import integer_of
from payload_ir.symbolic.indices import Index, linear

Bound = Index | Linear


def is_loop(op: Operation) -> bool:
    return op.definition.loop is not None


def is_serial_loop(op: Operation) -> bool:
    return op.definition.loop is not None and not op.definition.loop.is_parallel


def loop_counted_by(value: object) -> Loop | None:
    """The loop of which `value` is a counter."""
    op = value.owner.op if isinstance(value, Value) and isinstance(value.owner, Block) else None
    loop = Loop(op) if op is not None and is_loop(op) else None
    return loop if loop and value in loop.counters else None


class Range(NamedTuple):
    """The values of one counter. A loop gives constants as numbers, and a sum only where no value holds the bound."""

    lower: Bound
    upper: Bound
    step: Index = 1

    @property
    def trips(self) -> Linear:
        """How many values there are, if there are any: an empty range may give less than 0."""
        return (linear(self.upper) - linear(self.lower)).ceildiv(linear(self.step))

    @property
    def values(self) -> list[Value]:
        """Those that the bounds and the step are made of."""
        leaves = (leaf for bound in self for leaf in (bound.leaves() if isinstance(bound, Linear) else [bound]))
        return [leaf for leaf in leaves if isinstance(leaf, Value)]

    def renamed(self, values: dict[Value, Value]) -> Range:
        def rename(leaf: object) -> Linear:
            return Linear.atom(values.get(leaf, leaf) if isinstance(leaf, Value) else leaf)

        lower, upper = (
            bound.substitute(rename) if isinstance(bound, Linear) else _renamed(bound, values) for bound in self[:2]
        )
        return Range(lower, upper, _renamed(self.step, values))


def _renamed(index: Index, values: dict[Value, Value]) -> Index:
    return index if isinstance(index, int) else values.get(index, index)


@frozen
class Loop:
    op: Operation
    _record: Looping = field(init=False, eq=False, repr=False)

    @_record.default
    def _looping(self) -> Looping:
        assert self.op.definition.loop is not None, f"{self.op!r} is no loop"
        return self.op.definition.loop

    @property
    def is_parallel(self) -> bool:
        return self._record.is_parallel

    @property
    def is_unsigned(self) -> bool:
        """If so, `ranges` means what it says only where the bounds are not negative when read as signed."""
        return self._record.is_unsigned(self.op)

    @property
    def counts_in_index(self) -> bool:
        return not self.is_unsigned and all(counter.type == INDEX for counter in self.counters)

    @property
    def reduces(self) -> bool:
        """Whether it has results that it does not carry, but combines from a term of each trip."""
        return bool(self.op.results) and self._record.inits is None

    @property
    def body(self) -> Block:
        return self.op.regions[0].blocks[0]

    @property
    def results(self) -> tuple[Value, ...]:
        """The last state of each carried value."""
        return () if self._record.inits is None else self.op.results

    @property
    def inits(self) -> tuple[Value, ...]:
        """The first state of each carried value."""
        return () if self._record.inits is None else self.op.group(self._record.inits)

    @property
    def init_uses(self) -> list[Use]:
        return [Use(self.op, at) for at in self.op.group_range(self._record.inits)] if self._record.inits else []

    @property
    def bound_operands(self) -> tuple[Value, ...]:
        """The operands before the carried ones."""
        return self.op.operands[: len(self.op.operands) - len(self.inits)]

    @property
    def carried(self) -> tuple[Value, ...]:
        """The block arguments of `iter_args` or `shared_outs`."""
        count = len(self.results)
        return self.body.arguments[-count:] if count else ()

    @property
    def yielded(self) -> tuple[Value, ...]:
        """What a trip of a serial loop hands to the next."""
        return () if self.is_parallel else self.body.terminator.operands

    @property
    def counters(self) -> tuple[Value, ...]:
        return self.body.arguments[: -len(self.results) or None]

    @property
    def counter(self) -> Value:
        (counter,) = self.counters
        return counter

    @property
    def ranges(self) -> list[Range]:
        return [
            Range(_plainest(lower), _plainest(upper), _folded(step))
            for lower, upper, step in self._record.ranges(self.op)
        ]

    @property
    def span(self) -> Range:
        """The range of the only counter."""
        ((lower, upper, step),) = self._record.ranges(self.op)
        return Range(_plainest(lower), _plainest(upper), _folded(step))

    @property
    def known_values(self) -> range | None:
        """What the only counter goes through, signed or not as the loop has it, if constants say so."""
        return self.values_in(self.span)

    def values_in(self, span: Range) -> range | None:
        lower, upper, step = span
        if not (isinstance(lower, int) and isinstance(upper, int) and isinstance(step, int)):
            return None
        type = self.body.arguments[0].type
        assert isinstance(type, IntegerType | IndexType)
        least = 0 if self.is_unsigned else -(1 << type.width) // 2
        numbers = [(bound - least) % (1 << type.width) + least for bound in (lower, upper, step)]
        return range(*numbers) if numbers[-1] > 0 else None

    @property
    def parallel_inserts(self) -> Block:
        """Where the trips of a parallel loop that carries tensors write their parts."""
        return self.body.terminator.body

    def set_ranges(self, rewriter: Rewriter, spans: Sequence[Range]) -> None:
        """Give the counters other values. The ops that those need go at the insertion point."""
        plain = [(_plainest(lower), _plainest(upper), step) for lower, upper, step in spans]
        self._record.set_ranges(rewriter, self.op, plain)

    def set_inits(self, rewriter: Rewriter, inits: Sequence[Value]) -> None:
        assert self._record.inits is not None, f"{self.op!r} can carry nothing"
        rewriter.set_operands(self.op, {self._record.inits: inits})

    def set_yielded(self, rewriter: Rewriter, values: Sequence[Value]) -> None:
        rewriter.set_operands(self.body.terminator, values)

    def carry(self, rewriter: Rewriter, init: Value) -> tuple[Value, Value]:
        """Carry one more value, unchanged so far. Returns its block argument and its result."""
        self.set_inits(rewriter, [*self.inits, init])
        argument = rewriter.add_argument(self.body, init.type)
        if not self.is_parallel:
            self.set_yielded(rewriter, [*self.yielded, argument])
        return argument, rewriter.add_result(self.op, init.type)

    def stop_carrying(self, rewriter: Rewriter, positions: Collection[int]) -> None:
        """Drop these carried values. Nothing may use their results, and only the terminator their arguments."""

        def kept(values: Sequence[Value]) -> list[Value]:
            return [value for position, value in enumerate(values) if position not in positions]

        arguments, results = ([values[position] for position in positions] for values in (self.carried, self.results))
        self.set_inits(rewriter, kept(self.inits))
        if not self.is_parallel:
            self.set_yielded(rewriter, kept(self.yielded))
        rewriter.erase_values(arguments)
        rewriter.erase_values(results)


def _folded(index: Index) -> Index:
    number = integer_of(index)
    return index if number is None else number


def _plainest(bound: Bound) -> Bound:
    if not isinstance(bound, Linear):
        return _folded(bound)
    return bound.constant if not bound.terms else _folded(atom) if isinstance(atom := bound.as_atom, Value) else bound


def loop_edges(op: Operation, prune: bool = True) -> list[Edge]:
    """The `flow` of any loop. No value flows whole through a parallel one, whose trips each give a part."""
    loop, body = Loop(op), op.regions[0]
    if loop.is_parallel:
        return [Edge(source, target, (), ()) for source in (None, body) for target in (body, None)]
    end, inits, carried = loop.body.terminator, loop.init_uses, loop.carried
    yielded = [Use(end, at) for at in range(len(end.operands))]
    skip, enter = Edge(None, None, inits, op.results), Edge(None, body, inits, carried)
    again, leave = Edge(body, body, yielded, carried), Edge(body, None, yielded, op.results)
    span = loop.span if prune else None
    values = None if span is None else range(0) if span.lower == span.upper else loop.values_in(span)
    if values is None:
        return [enter, skip, again, leave]
    return [skip] if not values else [enter, again, leave] if values[1:] else [enter, leave]


def may_not_advance(op: Operation) -> bool:
    """The `may_trap` of any loop."""
    return any(not isinstance(span.step, int) or span.step <= 0 for span in Loop(op).ranges)
