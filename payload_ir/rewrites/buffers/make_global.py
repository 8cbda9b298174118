"""Keeping a temporary buffer in a global."""

from __future__ import annotations

from payload_ir.analysis.call_graph import CallGraph
from payload_ir.builders.symbols import add_symbol
from payload_ir.core.attributes import UNIT, Attribute, SymbolRefAttr, TypeAttr
from payload_ir.core.definition import Trait
from payload_ir.core.ir import Operation
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.symbols import unused_name
from payload_ir.interfaces.loops import Loop, is_loop
from payload_ir.rewrites.buffers.allocations import private_uses
from payload_ir.rewrites.nests.perfect import dependences_of
from payload_ir.support.errors import Note, Refusal


def make_global(rewriter: Rewriter, op: Operation) -> Operation:
    """Returns the global. The op's handles go to what fetches it."""
    uses = private_uses(op, "make a global of")
    if op.operands:
        raise Refusal("a global needs sizes that are numbers", op.location, help="`bound_sizes` may give it those")
    _check_calls(op)
    name = unused_name(op, op.result.name or "buffer")
    attributes: dict[str, Attribute] = {"type": TypeAttr(op.result.type), "initial_value": UNIT}
    attributes |= {key: item for key, item in op.attributes.items() if key == "alignment"}
    symbol = add_symbol(rewriter, op, "memref.global", name, attributes)
    for free in uses.frees:
        rewriter.erase(free)
    with rewriter.before(op):
        fetch = rewriter.create("memref.get_global", (), [op.result.type], {"name": SymbolRefAttr(name)})
    rewriter.replace(op, fetch)
    touching = {outer for use in uses.touches for outer in (use.op, *use.op.ancestors())}
    for loop in filter(_is_parallel, fetch.ancestors()):
        dependences, own = dependences_of(loop), len(Loop(loop).counters)
        for found in dependences.all():
            is_ours = {found.source, found.sink} <= touching
            if is_ours and found.distance[:own] != [(0, 0)] * own:
                raise found.refusal("the trips of a parallel loop cannot share one global", "keep it on the stack")
    return symbol


def _is_parallel(op: Operation) -> bool:
    return is_loop(op) and Loop(op).is_parallel


def _check_calls(op: Operation) -> None:
    """Two runs of its function must never be under way at once."""
    graph = CallGraph([op, *op.ancestors()][-1])
    callers = [outer for outer in op.ancestors() if outer.has(Trait.FUNCTION)]
    for function in callers:
        if function in graph.passed_around:
            raise Refusal("the function of this buffer may be called from anywhere", op.location)
        for call in graph.calls_to[function]:
            if callers[0].contains(call) or any(map(_is_parallel, call.ancestors())):
                note = Note(call.location, "this call is recursive, or in a parallel loop")
                raise Refusal("several calls may need this buffer at once", op.location, [note], "keep it on the stack")
            callers += [outer for outer in call.ancestors() if outer.has(Trait.FUNCTION) and outer not in callers]
