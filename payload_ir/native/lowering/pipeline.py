"""From any valid payload to loops over buffers, which the emitter can write."""

from __future__ import annotations

from payload_ir.core import symbols
from payload_ir.core.attributes import SymbolRefAttr
from payload_ir.core.clone import clone
from payload_ir.core.ir import Operation
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import F32
from payload_ir.interfaces.loops import Loop, is_serial_loop
from payload_ir.interfaces.structured import is_structured
from payload_ir.native.lowering.large_vectors import spill_large_vectors
from payload_ir.native.lowering.passed_vectors import pass_large_vectors_as_tensors
from payload_ir.rewrites.algebra.decompose import can_decompose, decompose
from payload_ir.rewrites.bufferize import bufferize
from payload_ir.rewrites.cleanup.canonicalize import canonicalize
from payload_ir.rewrites.cleanup.cse import cse
from payload_ir.rewrites.cleanup.inline import inline
from payload_ir.rewrites.loops.count_in_index import count_in_index
from payload_ir.rewrites.loops.lower_affine import lower_affine
from payload_ir.rewrites.loops.specialize_edges import specialize_edges
from payload_ir.rewrites.loops.to_loops import convert_to_loops
from payload_ir.rewrites.size_checks import assert_sizes
from payload_ir.target import Target


def isolate(entry: Operation) -> Operation:
    """The entry in a clean copy of its module that holds only what it uses, with calls inlined."""
    copies: dict[Operation, Operation] = {}
    assert entry.parent is not None
    module, rewriter = clone(entry.parent, ops=copies), Rewriter()
    entry = copies[entry]
    rewriter.set_attribute(entry, "sym_visibility", None)
    _drop_unused(rewriter, module, entry)
    lower_affine(rewriter, module)
    inline(rewriter, module)
    _drop_unused(rewriter, module, entry)
    assert_sizes(rewriter, module)
    canonicalize(rewriter, module)
    cse(rewriter, module)
    return entry


def _drop_unused(rewriter: Rewriter, module: Operation, entry: Operation) -> None:
    """What the entry never reaches need not be runnable."""
    used, pending = {entry}, [entry]
    while pending:
        for op in pending.pop().walk():
            names = (item.name for item in op.attributes.values() if isinstance(item, SymbolRefAttr))
            for symbol in (symbols.lookup(op, name) for name in names):
                if symbol is not None and symbol not in used:
                    used.add(symbol)
                    pending.append(symbol)
    for op in reversed(module.body):
        if op not in used and not any(result.uses for result in op.results):
            rewriter.erase(op)


def lower(entry: Operation, target: Target) -> None:
    """Rewrite an isolated entry and its callees in place."""
    module, rewriter = entry.parent, Rewriter()
    assert module is not None
    for op in module.walk_post_order():
        if can_decompose(op) and not op.results:  # bufferization sees to those on tensors
            decompose(rewriter, op)
    pass_large_vectors_as_tensors(rewriter, module, target.lanes(F32))
    bufferize(rewriter, module, entry=entry)
    specialize_edges(rewriter, module)
    spill_large_vectors(rewriter, module, target.lanes(F32))
    for op in module.walk_post_order():
        if is_structured(op):
            convert_to_loops(rewriter, op)
        elif is_serial_loop(op):
            count_in_index(rewriter, Loop(op))
