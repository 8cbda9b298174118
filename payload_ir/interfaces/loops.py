"""`scf.for` and `scf.forall` behind one face."""

from __future__ import annotations

from collections.abc import Sequence

from attrs import frozen

from payload_ir.core.attributes import Attribute, IntegerAttr
from payload_ir.core.ir import Block, Operation, Value
from payload_ir.core.linear import Linear
from payload_ir.core.rewriter import Rewriter
from payload_ir.symbolic.constants import constant, integer_of
from payload_ir.symbolic.indices import Index, linear, merge_mixed, split_mixed

_FORALL_PARTS = ("LowerBound", "UpperBound", "Step")
PREDICATES = ("eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge")


def is_loop(op: Operation) -> bool:
    return op.name in ("scf.for", "scf.forall")


@frozen
class Range:
    """The values of one counter. Constants are numbers."""

    lower: Index
    upper: Index
    step: Index

    @property
    def trips(self) -> Linear:
        """How many values there are, if there are any: an empty range may give less than 0."""
        return (linear(self.upper) - linear(self.lower)).ceildiv(linear(self.step))


@frozen
class Loop:
    op: Operation

    @property
    def is_parallel(self) -> bool:
        return self.op.name == "scf.forall"

    @property
    def body(self) -> Block:
        return self.op.body

    @property
    def inits(self) -> tuple[Value, ...]:
        """The initial carried values, which are the last operands."""
        return self.op.operands[len(self.op.operands) - len(self.op.results) :]

    @property
    def counters(self) -> tuple[Value, ...]:
        return self.body.arguments[: len(self.body.arguments) - len(self.op.results)]

    @property
    def carried(self) -> tuple[Value, ...]:
        """The block arguments of `iter_args` or `shared_outs`."""
        return self.body.arguments[len(self.body.arguments) - len(self.op.results) :]

    @property
    def ranges(self) -> list[Range]:
        op = self.op
        columns: list[list[Index]] = [[value] for value in op.operands[:3]]
        if self.is_parallel:
            columns = [merge_mixed(op.integers(f"static{part}"), op.group(f"dynamic{part}")) for part in _FORALL_PARTS]
        return [Range(*map(_folded, bounds)) for bounds in zip(*columns, strict=True)]

    @property
    def parallel_inserts(self) -> Block:
        """The block of a parallel loop's `scf.forall.in_parallel`."""
        return self.body.terminator.body

    def set_ranges(self, rewriter: Rewriter, spans: Sequence[Range]) -> None:
        """Give the counters other values. New constants go at the insertion point."""
        if self.is_parallel:
            groups, attributes = forall_parts(spans)
            rewriter.set_operands(self.op, groups)
            for name, attribute in attributes.items():
                rewriter.set_attribute(self.op, name, attribute)
            return
        (span,) = spans
        for operand, bound in enumerate((span.lower, span.upper, span.step)):
            old = self.op.operands[operand]
            if bound != _folded(old):
                new = bound if isinstance(bound, Value) else constant(rewriter, bound, old.type)
                rewriter.set_operand(self.op, operand, new)

    def carry(self, rewriter: Rewriter, init: Value) -> tuple[Value, Value]:
        """Carry one more value, unchanged so far. Returns its block argument and its result."""
        if self.is_parallel:
            rewriter.set_operands(self.op, {"outputs": [*self.inits, init]})
        else:
            rewriter.set_operands(self.op, [*self.op.operands, init])
        argument = rewriter.add_argument(self.body, init.type)
        if not self.is_parallel:
            rewriter.set_operands(self.body.terminator, [*self.body.terminator.operands, argument])
        return argument, rewriter.add_result(self.op, init.type)


def _folded(index: Index) -> Index:
    number = integer_of(index)
    return index if number is None else number


def forall_parts(spans: Sequence[Range]) -> tuple[dict[str, Sequence[Value]], dict[str, Attribute]]:
    groups: dict[str, Sequence[Value]] = {}
    attributes: dict[str, Attribute] = {}
    columns = [s.lower for s in spans], [s.upper for s in spans], [s.step for s in spans]
    for part, column in zip(_FORALL_PARTS, columns, strict=True):
        attributes[f"static{part}"], groups[f"dynamic{part}"] = split_mixed(column)
    return groups, attributes


def predicate_of(comparison: Operation) -> str:
    return PREDICATES[comparison.attribute("predicate", IntegerAttr).value]
