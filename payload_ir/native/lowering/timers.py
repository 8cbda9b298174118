"""Reading the clock after each top-level nest of an entry."""

from __future__ import annotations

from payload_ir.core.attributes import ArrayAttr, DictionaryAttr, TypeAttr
from payload_ir.core.definition import Trait
from payload_ir.core.ir import Operation, Value
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import I64, FunctionType, TensorType
from payload_ir.interfaces.arguments import function_type
from payload_ir.interfaces.costs import cost_of
from payload_ir.native.lowering.precompute import precomputed_ops

NOW = "timer.now"
"""An op that gives a time in nanoseconds. It has no record, so every rewrite leaves it where it is."""


def is_nest(op: Operation) -> bool:
    """Whether an op may take time of its own: it is more than a view, a constant or a scalar's arithmetic."""
    return bool(op.regions or op.has(Trait.CALL) or cost_of(op).extents)


def add_timers(rewriter: Rewriter, entry: Operation) -> list[Operation]:
    """Give the entry one more result: the time at its start, and at the end of each of the nests that this returns.

    Work on constants alone is no nest, since it is done when compiling. An entry of several blocks is one nest.
    """
    blocks = entry.regions[0].blocks

    def now() -> Value:
        return rewriter.value(NOW, (), I64)

    with rewriter.at_start(entry.body):
        times = [now()]
    nests = [entry]
    if len(blocks) == 1:
        folded = precomputed_ops(entry.body)
        nests = [op for op in entry.body if is_nest(op) and op not in folded]
        for nest in nests:
            with rewriter.after(nest):
                times.append(now())
    type = TensorType((len(nests) + 1,), I64)
    for leave in (block.terminator for block in blocks if block.terminator.has(Trait.RETURN)):
        with rewriter.before(leave):
            listed = rewriter.value("tensor.from_elements", [*times, now()] if blocks[1:] else times, type)
        rewriter.set_operands(leave, [*leave.operands, listed])
    old = function_type(entry)
    rewriter.set_attribute(entry, "function_type", TypeAttr(FunctionType(old.inputs, (*old.results, type))))
    if marks := entry.find("res_attrs", ArrayAttr):
        rewriter.set_attribute(entry, "res_attrs", ArrayAttr((*marks.items, DictionaryAttr(()))))
    return nests
