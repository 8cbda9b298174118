"""Separate code for full tiles and edge tiles, so that each has constant sizes and needs no masks.

n = min(6, 1000 - i); f(n)   ->   if i == 996: f(4) else: f(6)
"""

from __future__ import annotations

from collections.abc import Sequence

from payload_ir.builders.loops import build_if, compare
from payload_ir.core.attributes import AffineMapAttr
from payload_ir.core.ir import Block, Operation, Value
from payload_ir.core.linear import Linear
from payload_ir.core.rewriter import Rewriter
from payload_ir.interfaces.loops import is_loop, loop_counted_by
from payload_ir.interfaces.transfers import READ, WRITE
from payload_ir.rewrites.cleanup.canonicalize import canonicalize
from payload_ir.symbolic.indices import as_value, linear

_ROUNDS = 6  # a round at most doubles the code of a nest
_MAX_COPIED_OPS = 3000


def specialize_edges(rewriter: Rewriter, module: Operation) -> None:
    """Each nest is taken alone, so that one with many kinds of edge does not have all the others cleaned up again."""
    blocks = [block for function in module.body for region in function.regions for block in region.blocks]
    for nest in [op for block in blocks for op in block if op.regions]:
        _specialize(rewriter, nest)


def _specialize(rewriter: Rewriter, root: Operation) -> None:
    """Version the loops that hold vector code, outermost first, since an outer size decides the inner ones."""
    settled: set[Operation] = set()
    for _ in range(_ROUNDS):
        edits = rewriter.edits
        pending = [block for region in root.regions for block in region.blocks]
        while pending:
            block = pending.pop()
            if not any(op not in settled and _version(rewriter, op, block, settled) for op in block):
                pending += [inner for op in block for region in op.regions for inner in region.blocks]
        if rewriter.edits == edits:
            return
        canonicalize(rewriter, root)


def _terms(size: Operation) -> list[Linear]:
    """What an `affine.min` takes the least of, constants first."""
    terms = size.attribute("map", AffineMapAttr).value.apply([linear(operand) for operand in size.operands])
    return sorted(terms, key=lambda term: bool(term.terms))


def _version(rewriter: Rewriter, size: Operation, block: Block, settled: set[Operation]) -> bool:
    """If `size` is `min(full, left)`, run the rest of its block in one of two copies."""
    if size.name != "affine.min" or not any(map(is_loop, size.ancestors())):
        return False
    settled.add(size)
    terms = _terms(size)
    if len(terms) < 2 or terms[0].terms or block.terminator.successors or any(block.terminator.captured()):
        return False
    if not any(weight < 0 for weight in terms[-1].terms.values()):  # a clamp, and not what is left of a range
        return False
    rest = [op for op in block.without_terminator() if size.is_before(op)]
    inside = [inner for op in rest for inner in op.walk()]
    if len(inside) > _MAX_COPIED_OPS or not any(op.name in (READ, WRITE) for op in inside):
        return False
    full = terms[0].constant
    # Halos and the like are the same minimum, shifted.
    alike: dict[Operation, int] = {}
    for op in inside:
        shifted = _terms(op) if op.name == "affine.min" else []
        if len(shifted) == len(terms) and not shifted[0].terms:
            shift = shifted[0].constant - full
            if all(a == b + shift for a, b in zip(shifted, terms, strict=True)):
                alike[op] = shift
    edge = _only_edge(terms)
    escaping = [v for op in rest for v in op.results if any(use.op is block.terminator for use in v.uses)]

    def copy(known: int | None) -> Sequence[Value]:
        values = {} if known is None else {size.result: as_value(rewriter, known)}
        copies: dict[Operation, Operation] = {}
        for op in rest:
            rewriter.clone(op, values, copies)
        settled.update(copy for op, copy in copies.items() if op in alike or op in settled)
        if known is not None:
            for op, shift in alike.items():
                values[op.result] = as_value(rewriter, known + shift)
                with rewriter.before(copies[op]):
                    rewriter.replace(copies[op], [as_value(rewriter, known + shift)])
        return [values[value] for value in escaping]

    with rewriter.before(block.terminator):
        is_full = compare(rewriter, "eq", size.result, full)
        results = build_if(rewriter, is_full, lambda: copy(full), lambda: copy(edge))
    for old, new in zip(escaping, results, strict=True):
        rewriter.replace_uses(old, new, lambda use: use.op is block.terminator)
    for op in reversed(rest):
        rewriter.erase(op)
    return True


def _only_edge(terms: Sequence[Linear]) -> int | None:
    """The size of the edge tile, if constants show that only a loop's last trip has one."""
    if len(terms) != 2 or len(terms[1].terms) != 1:
        return None
    ((counter, weight),) = terms[1].terms.items()
    loop = loop_counted_by(counter)
    if loop is None or weight >= 0 or not loop.counts_in_index:
        return None
    span = loop.ranges[loop.counters.index(counter)]
    last, step = linear(span.lower) + (span.trips - 1) * linear(span.step), linear(span.step)
    if last.terms or step.terms:
        return None
    edge = terms[1].constant + weight * last.constant
    return edge if edge - weight * step.constant >= terms[0].constant else None
