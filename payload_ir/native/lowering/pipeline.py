"""From a payload to loops over buffers, which the emitter can write: a list of passes from IR to IR."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import nullcontext
from itertools import groupby

from attrs import frozen

from payload_ir.core import symbols
from payload_ir.core.attributes import SymbolRefAttr
from payload_ir.core.clone import clone
from payload_ir.core.definition import DEFINITIONS
from payload_ir.core.ir import Operation
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import F32
from payload_ir.interfaces.loops import Loop, is_serial_loop
from payload_ir.interfaces.structured import is_structured
from payload_ir.native import targets
from payload_ir.native.lowering.equal_nests import equal_nests_shared
from payload_ir.native.lowering.large_vectors import spill_large_vectors
from payload_ir.native.lowering.next_tiles import prefetch_next_tiles
from payload_ir.native.lowering.overlapping_copies import stage_overlapping_copies
from payload_ir.native.lowering.passed_vectors import pass_large_vectors_as_tensors
from payload_ir.native.lowering.precompute import Evaluate, precompute
from payload_ir.native.lowering.shared_reductions import share_reductions
from payload_ir.native.lowering.store_hints import adapt_store_hints
from payload_ir.native.lowering.timers import NOW
from payload_ir.native.lowering.unrolling import unroll_small_loops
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
from payload_ir.rewrites.wrapping_maps import spell_out_wrapping_maps
from payload_ir.syntax.unsupported import cannot_run
from payload_ir.target import Target


@frozen
class Lowering:
    """What a pass works on. `evaluate` runs work on constants at compile time; without it, that waits for run time."""

    rewriter: Rewriter
    module: Operation
    entry: Operation
    target: Target
    evaluate: Evaluate | None


def _inline(job: Lowering) -> None:
    inline(job.rewriter, job.module)
    _drop_unused(job)


def _drop_unused(job: Lowering) -> None:
    """What the entry never reaches need not be runnable."""
    job.rewriter.set_attribute(job.entry, "sym_visibility", None)
    used, pending = {job.entry}, [job.entry]
    while pending:
        for op in pending.pop().walk():
            names = (item.name for item in op.attributes.values() if isinstance(item, SymbolRefAttr))
            for symbol in (symbols.lookup(op, name) for name in names):
                if symbol is not None and symbol not in used:
                    used.add(symbol)
                    pending.append(symbol)
    for op in reversed(job.module.body):
        if op not in used and not any(result.uses for result in op.results):
            job.rewriter.erase(op)


def _refuse_unknown_ops(job: Lowering) -> None:
    known = {*DEFINITIONS, NOW}
    if unknown := [(op.name, op.location) for op in job.module.walk() if op.name not in known]:
        raise cannot_run(unknown)


def _precompute(job: Lowering) -> None:
    if job.evaluate is not None:
        precompute(job.rewriter, job.entry, job.target, job.evaluate)


def _decompose(job: Lowering) -> None:
    for op in job.module.walk_post_order():
        if can_decompose(op) and not op.results:  # bufferization sees to those on tensors
            decompose(job.rewriter, op)


def _to_loops(job: Lowering) -> None:
    for op in filter(is_structured, job.module.walk_post_order()):
        convert_to_loops(job.rewriter, op)


def _count_in_index(job: Lowering) -> None:
    for op in filter(is_serial_loop, job.module.walk_post_order()):
        count_in_index(job.rewriter, Loop(op))


PASSES: Mapping[str, Callable[[Lowering], object]] = {
    "drop_unused": _drop_unused,
    "spell_out_wrapping_maps": lambda job: spell_out_wrapping_maps(job.rewriter, job.module),
    "lower_affine": lambda job: lower_affine(job.rewriter, job.module),
    "inline": _inline,
    "assert_sizes": lambda job: assert_sizes(job.rewriter, job.module),
    "canonicalize": lambda job: canonicalize(job.rewriter, job.module),
    "cse": lambda job: cse(job.rewriter, job.module),
    "refuse_unknown_ops": _refuse_unknown_ops,
    "precompute": _precompute,
    "decompose": _decompose,
    "stage_overlapping_copies": lambda job: stage_overlapping_copies(job.rewriter, job.module),
    "pass_large_vectors": lambda job: pass_large_vectors_as_tensors(job.rewriter, job.module, job.target.lanes(F32)),
    "bufferize": lambda job: bufferize(job.rewriter, job.module, entry=job.entry),
    "specialize_edges": lambda job: specialize_edges(job.rewriter, job.module),
    "spill_large_vectors": lambda job: spill_large_vectors(job.rewriter, job.module, job.target.lanes(F32)),
    "to_loops": _to_loops,
    "count_in_index": _count_in_index,
    "share_reductions": lambda job: share_reductions(job.rewriter, job.module),
    "unroll": lambda job: unroll_small_loops(job.rewriter, job.module, job.target),
    "prefetch_next_tiles": lambda job: prefetch_next_tiles(job.rewriter, job.module),
    "adapt_store_hints": lambda job: adapt_store_hints(job.rewriter, job.module, job.target),
}
_SLOW = ("assert_sizes", "canonicalize", "specialize_edges")
"""These see only one of any equal nests."""


def lower(
    function: Operation,
    target: Target,
    evaluate: Evaluate | None,
    watch: Callable[[str, Operation], object] = lambda name, module: None,
    last: str | None = None,
) -> Operation:
    """The function in a copy of its module, after the passes up to `last`. `watch` sees it after each change."""
    copies: dict[Operation, Operation] = {}
    assert function.parent is not None
    module = clone(function.parent, ops=copies)
    job = Lowering(Rewriter(), module, copies[function], target, evaluate)
    names = list(PASSES)
    for is_slow, run in groupby(names[: names.index(last) + 1] if last else names, _SLOW.__contains__):
        with equal_nests_shared(job.rewriter, job.entry) if is_slow else nullcontext():
            for name in run:
                edits = job.rewriter.edits
                PASSES[name](job)
                if job.rewriter.edits != edits:
                    watch(name, module)
    return job.entry


def isolate(function: Operation) -> Operation:
    """The function in a clean copy of its module that holds only what it uses, with calls inlined."""
    return lower(function, targets.host(), None, last="cse")
